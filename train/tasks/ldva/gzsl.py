"""Generalised zero-shot recognition.

1. Train on `train`, and calibrate on `validation`, which has seen and unseen classes.
2. Train again on both, keep the calibration, and score on `test`.
3. If the recipe refits, train once more on everything for the export.
"""

import dataclasses
import logging
from typing import Any

import numpy as np

from input_pipelines import batches, splits
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet
from keras_attr.classify.alignment import align
from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.class_vectors import ClassVectorTransform
from keras_attr.classify.familiarity import Familiarity
from keras_attr.classify.stacking import Contest
from keras_attr.layers import SemanticHead
from keras_attr.metrics import class_average_accuracy, confidence, keypoint_error
from keras_attr.serving.manifest import Manifest
from train.experiment.data import Data, open_target
from train.experiment.job import Job
from train.experiment.outcome import Outcome, class_details
from train.experiment.request import Request
from train.reporting import pictures
from train.tasks.ldva.training import Reader, Workshop, part_quality

_LOG = logging.getLogger(__name__)
_KEYPOINT_FIT_IMAGES = 2000


def load(request: Request) -> Data:
    images = open_target(request)
    if request.attributes and not request.splits and not len(splits.novel_classes(images, TEST)):
        # A plain classification set, whose own split holds out no class.
        images = splits.cleared(images)
    data = Data(splits.for_zero_shot(images, request.seed))
    recipe: Any = request.settings
    for known in ((TRAIN,), (TRAIN, VALIDATION)):
        # Applying it shows a table's faults before any training.
        classes = _Classes.fit(data.listed, data.listed.rows(*known), recipe.class_vectors)
    _LOG.info("Class vectors: %s.", classes.transform.describe())
    return data


def run(job: Job, data: Data) -> Outcome:
    images = data.target
    workshop = Workshop(job, images)
    calibration, validation_scores = _calibrate(workshop)

    rows = images.rows(TRAIN, VALIDATION)
    reader, classes = _fit(workshop, "train", rows)
    with job.timed("score"):
        familiarity = _familiarity(reader, rows, calibration["unknown_below"])
        findings = _score(reader, classes, calibration, familiarity)
    findings["details"]["validation"] = validation_scores

    if job.recipe.refit:
        rows = np.arange(len(images))
        reader, classes = _fit(workshop, "refit", rows)
        familiarity = _familiarity(reader, rows)
    manifest = Manifest(
        "gzsl",
        list(images.classes),
        job.recipe.image_size,
        seen=[images.classes[label] for label in np.flatnonzero(classes.seen)],
        attribute_names=classes.transform.attribute_names,
        class_vector_transform=dataclasses.asdict(classes.transform),
        **calibration,
    )
    trained: Any = reader.model.head
    head = trained.with_classes(classes.vectors, images.classes, -np.array(manifest.penalties()))
    return Outcome(
        reader.portable(head),
        manifest,
        images.digests[rows],
        anchors=familiarity.anchors,
        **findings,
    )


@dataclasses.dataclass(frozen=True)
class _Classes:
    """Every class's vector, under a transform that only the seen classes shaped."""

    seen: np.ndarray
    transform: ClassVectorTransform
    vectors: np.ndarray

    @classmethod
    def fit(cls, images: ImageSet, rows: np.ndarray, kind: str) -> "_Classes":
        table = images.class_attributes or {}
        seen = np.isin(np.arange(len(images.classes)), images.labels[rows])
        names = [images.classes[label] for label in np.flatnonzero(seen)]
        transform = ClassVectorTransform.fit({name: table[name] for name in names}, kind)
        return cls.under(transform, images, seen)

    @classmethod
    def under(
        cls, transform: ClassVectorTransform, images: ImageSet, seen: np.ndarray
    ) -> "_Classes":
        table = images.class_attributes or {}
        return cls(seen, transform, transform({name: table[name] for name in images.classes}))

    def table(self, among: np.ndarray | slice = slice(None)) -> ClassTable:
        return ClassTable(self.vectors[among], np.zeros(len(self.vectors[among]), np.float32))


def _fit(
    workshop: Workshop, stage: str, rows: np.ndarray, validate: Any = None
) -> tuple[Reader, _Classes]:
    recipe = workshop.job.recipe
    classes = _Classes.fit(workshop.images, rows, recipe.class_vectors)
    margin = recipe.margin if recipe.loss == "hinge" else None

    def new_head() -> SemanticHead:
        vectors = classes.vectors[classes.seen]
        return SemanticHead(vectors, recipe.hidden_units, margin, scale=recipe.scale)

    among_seen = (np.cumsum(classes.seen) - 1)[workshop.images.labels]
    reader = workshop.fit(stage, new_head, rows, among_seen, validate)
    if recipe.align:
        with workshop.job.timed(stage):
            classes = _aligned(reader, classes, rows, among_seen[rows])
    return reader, classes


def _aligned(reader: Reader, classes: _Classes, rows: np.ndarray, labels: np.ndarray) -> _Classes:
    """Changes the reader's head to suit the classes that it gives."""
    head: Any = reader.model.head
    images, codes = reader.workshop.images, reader(rows)["code"]
    for hidden in head.projection[:-1]:
        codes = np.asarray(hidden(codes))
    found = align(codes, labels, classes.vectors[classes.seen], head.projection[-1].get_weights())
    head.projection[-1].set_weights([found.kernel, found.bias])
    transform = dataclasses.replace(classes.transform, emphasis=found.emphasis.round(6).tolist())
    return _Classes.under(transform, images, classes.seen)


def _calibrate(workshop: Workshop) -> tuple[dict[str, Any], dict[str, float]]:
    """The test classes take no part, not even as rivals."""
    images = workshop.images
    train, validation = images.rows(TRAIN), images.rows(VALIDATION)
    classes = _Classes.fit(images, train, workshop.job.recipe.class_vectors)
    present = images.classes_in(images.rows(TRAIN, VALIDATION))
    table, seen = classes.table(present), classes.seen[present]
    labels = np.searchsorted(present, images.labels[validation])

    def validate(reader: Reader) -> dict[str, float]:
        contest = Contest.of(table, reader(validation)["embedding"], labels, seen)
        return contest.scores(contest.best_penalty())

    reader, classes = _fit(workshop, "calibrate", train, validate)
    table, read = classes.table(present), reader(validation)
    embeddings = read["embedding"]
    contest = Contest.of(table, embeddings, labels, seen)
    penalty = contest.best_penalty()
    penalised = table.shifted(-penalty * seen)
    calibration = {
        "seen_penalty": penalty,
        "scale": confidence.fit_scale(penalised, embeddings, labels),
        "unknown_below": _familiarity(reader, train).fit_threshold(read["summary"]),
        "example_bias": confidence.fit_example_bias(penalised, embeddings, labels, ~seen),
    }
    return calibration, contest.scores(penalty)


def _familiarity(reader: Reader, rows: np.ndarray, threshold: float | None = None) -> Familiarity:
    labels = reader.workshop.images.labels
    rows = batches.few_of_each(rows, labels)
    return Familiarity.of(reader(rows)["summary"], labels[rows], threshold)


def _score(
    reader: Reader, classes: _Classes, calibration: dict[str, Any], familiarity: Familiarity
) -> dict[str, Any]:
    images, penalty = reader.workshop.images, calibration["seen_penalty"]
    test, table = images.rows(TEST), classes.table()
    metrics, details, figures, notes = {}, {}, {}, []
    if len(test):
        read, labels = reader(test), images.labels[test]
        embeddings, unseen = read["embedding"], ~classes.seen[labels]
        contest = Contest.of(table, embeddings, labels, classes.seen)
        metrics = contest.scores(penalty)
        metrics |= {f"{name}_uncalibrated": score for name, score in contest.scores(0).items()}
        if unseen.any():
            held_out = np.isin(np.arange(len(classes.seen)), labels[unseen])
            guesses = table.best(embeddings[unseen], held_out)[0]
            metrics["zsl"] = class_average_accuracy(labels[unseen], guesses)
            details["zsl_classes"] = [images.classes[at] for at in np.flatnonzero(held_out)]
        if unseen.any() and images.keypoints is not None:
            fit = batches.thinned(images.rows(TRAIN, VALIDATION), _KEYPOINT_FIT_IMAGES)
            metrics["keypoint_error"] = keypoint_error(
                reader(fit)["centroids"],
                images.keypoints[fit],
                read["centroids"][unseen],
                images.keypoints[test[unseen]],
            )
        predictions = contest.predictions(penalty)
        penalised = table.shifted(-penalty * classes.seen)
        metrics |= part_quality(read) | {
            "calibration_error": confidence.calibration_error(
                penalised, embeddings, labels, calibration["scale"]
            ),
            "flagged_unknown": familiarity.percent_flagged(read["summary"]),
        }
        details |= class_details(images.classes, labels, predictions)
        if "h" in metrics:
            curve = [contest.scores(candidate) for candidate in contest.candidates()]
            figures["Seen against unseen accuracy, as the penalty varies"] = pictures.trade_off(
                curve, metrics
            )
        figures["Parts on test images"] = reader.overlays(test[unseen] if unseen.any() else test)
    if "h" not in metrics:
        notes.append("H is left out: the test split lacks seen or unseen classes.")
    if images.is_folder:
        notes.append("These scores are an estimate, from photographed classes that were held out.")
    if unphotographed := sorted(set(range(len(images.classes))) - set(images.labels)):
        details["not_measured"] = [images.classes[label] for label in unphotographed]
        notes.append(f"{len(unphotographed)} classes have no photographs and are not measured.")
    metrics["seen_penalty"] = penalty
    return {"metrics": metrics, "details": details, "pictures": figures, "notes": notes}
