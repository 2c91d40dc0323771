"""Few-shot recognition.

1. Train the encoder with cross-entropy on the classes of `train`.
2. Encode every image once.
3. On `validation`, choose the summary's share of the score, and calibrate.
4. Score episodes on `test`, and then all classes at once, as they will be served.
5. Export the mean embedding of every class, after a refit if the recipe asks for one.
"""

import dataclasses
import logging
from typing import Any

import numpy as np

from input_pipelines import splits
from input_pipelines.episodes import EpisodeSource
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet
from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.familiarity import Familiarity
from keras_attr.errors import InputError
from keras_attr.layers import NearestMeanHead
from keras_attr.metrics import class_average_accuracy, confidence
from keras_attr.metrics.episodes import confidence_interval, episode_accuracies
from keras_attr.rows import unit_rows
from keras_attr.serving.manifest import Manifest
from train.engine.mapper import Arrays
from train.experiment.data import Data, open_target
from train.experiment.job import Job
from train.experiment.outcome import Outcome, class_details
from train.experiment.request import Request
from train.tasks.ldva.classifiers import new_classifier, pretrained_backbone
from train.tasks.ldva.training import Reader, Workshop, part_quality

_LOG = logging.getLogger(__name__)
_VALIDATION_EPISODES = 300

# By name, such as "5way_1shot": the support rows and the query rows.
Episodes = dict[str, tuple[np.ndarray, np.ndarray]]


def load(request: Request) -> Data:
    recipe: Any = request.settings
    images = open_target(request)
    by_class = recipe.hold_out == "classes"
    if not request.splits and by_class != bool(len(splits.novel_classes(images, TEST))):
        images = splits.cleared(images)
        images = splits.by_class(images, request.seed) if by_class else images
    if images.rows("").size or not images.rows(VALIDATION).size:
        images = splits.with_validation(images, request.seed)
    if len(images.classes_in(images.rows(TRAIN))) < 2:
        raise InputError(f"Few-shot training needs two classes, and {images.name} gives fewer.")
    data = Data(images)
    if not recipe.shrink_episodes:
        source = _episode_source(data.target, TEST)
        source.require(max(recipe.ways), max(recipe.shots), recipe.queries)
    return data


def run(job: Job, data: Data) -> Outcome:
    images, recipe = data.target, job.recipe
    workshop, everything = Workshop(job, images), np.arange(len(data.target))
    trial_episodes = _episodes(job, images, VALIDATION, _VALIDATION_EPISODES)
    rows = images.rows(TRAIN, *[VALIDATION] * recipe.train_on_validation)
    reader = _fit(workshop, "train", rows, trial_episodes)

    with job.timed("score"):
        read = reader(everything)

        def validated(share: float) -> tuple[float, float]:
            embeddings = _embed(recipe, images, read, rows, share)[1]
            scores = list(_means(embeddings, trial_episodes, recipe.distance).values())
            # Among equals, lean on the backbone, which has seen more than these classes.
            return float(np.mean(scores or [0])), share

        validation_score, share = max(map(validated, recipe.summary_shares))
        head, read["embedding"] = _embed(recipe, images, read, rows, share)
        calibration = _calibrate(images, read, recipe)
        findings = _score(job, reader, read, calibration)
    findings["details"] |= {"summary_share": share, "validation": {"episodes": validation_score}}

    if recipe.refit:
        reader = _fit(workshop, "refit", everything, {})
        read = reader(everything)
        head, read["embedding"] = _embed(recipe, images, read, everything, share)
    means = ClassTable.of_means(read["embedding"], images.labels, head.metric)
    head.class_means.assign(means.vectors)
    anchors = Familiarity.of(read["summary"], images.labels).anchors
    manifest = Manifest(
        "fsl", head.class_names or [], recipe.image_size, metric=head.metric, **calibration
    )
    return Outcome(reader.portable(head), manifest, images.digests, anchors=anchors, **findings)


def _fit(workshop: Workshop, stage: str, rows: np.ndarray, episodes: Episodes) -> Reader:
    images, recipe = workshop.images, workshop.job.recipe
    base = images.classes_in(rows)
    labels = np.searchsorted(base, images.labels)

    def validate(reader: Reader) -> dict[str, float]:
        used = np.unique(np.concatenate([r.ravel() for pair in episodes.values() for r in pair]))
        among_used = {
            n: tuple(np.searchsorted(used, r) for r in pair) for n, pair in episodes.items()
        }
        code = reader(used)["code"]
        return _means(
            unit_rows(code) if recipe.distance == "cosine" else code, among_used, recipe.distance
        )

    return workshop.fit(
        stage,
        lambda: new_classifier(recipe, len(base)),
        rows,
        labels,
        validate if episodes else None,
        pretrained_backbone(workshop, stage, rows, labels) if recipe.pretrain_epochs else None,
    )


def _embed(
    recipe: Any, images: ImageSet, read: Arrays, trained_on: np.ndarray, share: float
) -> tuple[NearestMeanHead, np.ndarray]:
    names = [images.classes[label] for label in np.unique(images.labels)]
    head = NearestMeanHead(len(names), recipe.distance, share, class_names=names)
    head.build({name: read[name].shape for name in ("code", "summary")})
    if recipe.whiten:
        known = {name: read[name][trained_on] for name in ("code", "summary")}
        head.adapt(known, images.labels[trained_on])
    return head, np.asarray(head.embed(read))


def _episode_source(images: ImageSet, split: str) -> EpisodeSource:
    """New classes if the split has them; else its images, asked against earlier splits' images."""
    novel = splits.novel_classes(images, split)
    if len(novel):
        return EpisodeSource.of_novel_classes(images, images.rows(split), novel)
    return EpisodeSource.of_known_classes(images, _earlier(images, split), images.rows(split))


def _earlier(images: ImageSet, split: str) -> np.ndarray:
    return images.rows(TRAIN, VALIDATION) if split == TEST else images.rows(TRAIN)


def _episodes(job: Job, images: ImageSet, split: str, count: int) -> Episodes:
    source, recipe, episodes = _episode_source(images, split), job.recipe, {}
    for asked in ((ways, shots, recipe.queries) for ways in recipe.ways for shots in recipe.shots):
        if size := source.shrink(*asked):
            if size != asked and split == TEST:
                _LOG.info("Episodes shrink to fit the data: %d ways, %d shots, %d queries.", *size)
            name = f"{size[0]}way_{size[1]}shot"
            episodes[name] = source.sample(*size, count, job.rng(split, name))
    return episodes


def _means(embeddings: np.ndarray, episodes: dict[str, Any], metric: str) -> dict[str, float]:
    return {
        name: float(episode_accuracies(embeddings, support, queries, metric).mean())
        for name, (support, queries) in episodes.items()
    }


@dataclasses.dataclass(frozen=True)
class _Deployment:
    """All classes at once. Of a new class's groups, every other one is its support."""

    classes: np.ndarray
    table: ClassTable
    familiarity: Familiarity
    queries: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, images: ImageSet, split: str, read: Arrays, metric: str) -> "_Deployment":
        rows = images.rows(split)
        shown = np.zeros(len(rows), bool)
        for label in splits.novel_classes(images, split):
            own = images.labels[rows] == label
            shown[own] = np.unique(images.groups[rows[own]], return_inverse=True)[1] % 2 == 0
        support, queries = np.concatenate([_earlier(images, split), rows[shown]]), rows[~shown]
        classes, taught = images.classes_in(support), images.labels[support]
        return cls(
            classes,
            ClassTable.of_means(read["embedding"][support], taught, metric),
            Familiarity.of(read["summary"][support], taught),
            queries,
            np.searchsorted(classes, images.labels[queries]),
        )


def _calibrate(images: ImageSet, read: Arrays, recipe: Any) -> dict[str, Any]:
    trial = _Deployment.of(images, VALIDATION, read, recipe.distance)
    if not len(trial.queries):
        return {"scale": recipe.scale, "unknown_below": None}
    return {
        "scale": confidence.fit_scale(trial.table, read["embedding"][trial.queries], trial.labels),
        "unknown_below": trial.familiarity.fit_threshold(read["summary"][trial.queries]),
    }


def _score(job: Job, reader: Reader, read: Arrays, calibration: dict[str, Any]) -> dict[str, Any]:
    images, recipe, embeddings = reader.workshop.images, job.recipe, read["embedding"]
    metrics, details, figures, notes = dict[str, float](), dict[str, Any](), {}, []
    episodes = _episodes(job, images, TEST, recipe.episodes)
    for name, (support, queries) in episodes.items():
        accuracies = episode_accuracies(embeddings, support, queries, recipe.distance)
        metrics |= {name: float(accuracies.mean()), f"{name}_ci95": confidence_interval(accuracies)}
    if not episodes:
        notes.append("Episodes are left out: fewer than two classes have test images.")
    elif not len(splits.novel_classes(images, TEST)):
        notes.append("Episodes ask about held-out images of classes that were trained on.")
    if not recipe.fine_tune:
        details["baseline"] = _means(unit_rows(read["summary"]), episodes, "cosine")

    served = _Deployment.of(images, TEST, read, recipe.distance)
    if len(served.labels):
        asked = embeddings[served.queries]
        predictions = served.table.best(asked)[0]
        metrics["all_classes"] = class_average_accuracy(served.labels, predictions)
        metrics["calibration_error"] = confidence.calibration_error(
            served.table, asked, served.labels, calibration["scale"]
        )
        familiarity = Familiarity(served.familiarity.anchors, calibration["unknown_below"])
        metrics["flagged_unknown"] = familiarity.percent_flagged(read["summary"][served.queries])
        names = [images.classes[label] for label in served.classes]
        details |= class_details(names, served.labels, predictions)
        figures["Parts on test images"] = reader.overlays(images.rows(TEST))
    else:
        notes.append("Scores are left out: every class is too small to spare test images.")
    metrics |= part_quality(read)
    return {"metrics": metrics, "details": details, "pictures": figures, "notes": notes}
