"""Generalised zero-shot recognition.

1. Train on `train`, and calibrate on `validation`, which has seen and unseen classes.
2. Train again on both, keep the calibration, and score on `test`.
3. If the recipe refits, train once more on everything for the export.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping

import numpy as np

from input_pipelines.for_fitting import dataset_of, labels_of
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet
from keras_attr.core.cross_validation import Evaluation
from keras_attr.core.model import FittedState
from keras_attr.core.report import add_suspects
from keras_attr.evaluation.expected import HeldOut
from keras_attr.heads.novelty import Anchors, familiarity
from keras_attr.kinds.classes.report import add_review
from keras_attr.kinds.classes.stacking import GzslScores
from keras_attr.kinds.classes.validation import (
    OutOfFoldPredictions,
    ValidationSet,
    calibrate,
    gzsl_scores_of,
    predictions_for,
)
from keras_attr.kinds.zero_shot.alignment import align
from keras_attr.kinds.zero_shot.fit import DescribedClasses, NameMixer, expected_h
from keras_attr.kinds.zero_shot.report import (
    add_gzsl_scores,
    add_limits,
    unphotographed,
    warn_if_penalty_ruins,
)
from keras_attr.layers import SemanticHead
from keras_attr.metrics import class_average_accuracy, keypoint_error
from keras_attr.reporting.findings import Findings
from keras_attr.rows import few_of_each, thinned
from train.experiment.data import Data, class_table
from train.experiment.outcome import Outcome
from train.experiment.reader import Reader
from train.papers.context import TrainingContext
from train.papers.ldva.gzsl.mixture import add_mixture
from train.papers.ldva.inference import Encoded, Inference
from train.papers.ldva.last_stage import train_last_stage
from train.papers.ldva.scoring import add_parts, add_spread
from train.papers.ldva.training import LdvaTraining
from train.papers.settings import ZeroShotRecipe

_KEYPOINT_FIT_IMAGES = 2000
# Reading an image takes three times as long as encoding it, and these choose two numbers.
_MOST_READ_IMAGES = 1000


@dataclasses.dataclass(frozen=True)
class _Trained:
    inference: Inference
    classes: DescribedClasses
    anchors: Anchors


def run(context: TrainingContext[ZeroShotRecipe], data: Data) -> Outcome:
    images, recipe = data.target, context.recipe
    backbone, inputs = None, None
    if recipe.last_stage_epochs:
        # The validation classes stay unseen, since they choose the penalty.
        rows = images.rows(TRAIN)
        classes = _described(images, recipe, rows)
        new_head = functools.partial(_new_head, recipe, classes)
        labels = classes.among_seen(images.labels)
        backbone, inputs = train_last_stage(context, images, new_head, rows, labels)
    training = LdvaTraining(context, images, inputs)
    every_class = np.arange(len(images.classes))
    reader = Reader(context) if recipe.words else None
    mixer = NameMixer(reader.of_described(images) if reader else None)
    validation = _held_out_classes(training, recipe, mixer)

    rows = images.rows(TRAIN, VALIDATION)
    trained = _fit(training, recipe, "train", rows)
    with context.timed("score"):
        test_rows = images.rows(TEST)
        encoded = trained.inference.encode(test_rows)
        test = mixer.mix(
            _validation_set(trained, encoded, images.labels[test_rows], every_class), test_rows
        )
        calibration = calibrate(
            [validation], recipe.scale, penalty_tolerance=recipe.penalty_tolerance
        )
        predictions = predictions_for([test], calibration)
        gzsl_scores = gzsl_scores_of([validation])
        findings = _findings(trained, encoded, test, predictions) if predictions else Findings()
        findings.details["validation"] = (
            gzsl_scores.scores(calibration.seen_penalty) if gzsl_scores else {}
        )

    if recipe.refit:
        rows = np.arange(len(images))
        trained = _fit(training, recipe, "refit", rows)
    classes = trained.classes
    few = few_of_each(rows, images.labels)
    few = thinned(few, _MOST_READ_IMAGES // 4) if recipe.words else few
    trained_images = _validation_set(
        trained, trained.inference.encode(few), images.labels[few], every_class
    )
    warn_if_penalty_ruins(findings, mixer.mix(trained_images, few), calibration.seen_penalty)
    inference = trained.inference
    head = classes.head(trained.anchors, calibration, images.labels[rows])
    with context.timed("train"):
        places = classes.places(inference.maps, rows, images.labels, context.seed("places"))
    head = dataclasses.replace(head, places=places)
    embedder, head = mixer.finish(inference.embedder(), head)
    state = FittedState(embedder, head, inference.support(images, rows))
    if predictions:
        held_out = HeldOut(test_rows, images.groups[test_rows])
        # A published split's unseen classes are those that matter. A folder's are stand-ins.
        others = len(unphotographed(labels_of(images))) or (
            predictions.unseen_classes if images.is_folder else 0
        )
        findings.expected = expected_h(predictions, held_out, len(images.classes), others)
        evaluation = Evaluation(predictions, held_out, findings.expected)
        add_review(
            findings, dataset_of(images), evaluation, images.classes, inference.summaries, state
        )
    if images.is_folder:
        add_suspects(
            findings, dataset_of(images), {"summary": inference.summaries(np.arange(len(images)))}
        )
    add_limits(findings, dataset_of(images), head)
    second = reader.second if reader else None
    backbone = backbone or inference.model.backbone
    return context.outcome(backbone, state, findings, images.levels, second)


def _fit(
    training: LdvaTraining,
    recipe: ZeroShotRecipe,
    stage: str,
    rows: np.ndarray,
    validate: Callable[[Inference], Mapping[str, float]] | None = None,
) -> _Trained:
    images = training.images
    classes = _described(images, recipe, rows)
    seen_vectors = classes.vectors[classes.seen]
    new_head = functools.partial(_new_head, recipe, classes)
    among_seen = classes.among_seen(images.labels)
    inference = training.fit(stage, new_head, rows, among_seen, validate)
    head = inference.model.head
    assert isinstance(head, SemanticHead)
    with training.context.timed(stage):
        if recipe.align:
            codes, weight = inference.encode(rows).code, recipe.align_weight
            emphasis = _align(head, codes, among_seen[rows], seen_vectors, weight)
            classes = classes.emphasised(emphasis)
        few = few_of_each(rows, images.labels)
        anchors = Anchors.of_classes(inference.summaries(few), images.labels[few], images.classes)
    return _Trained(inference, classes, anchors)


def _described(images: ImageSet, recipe: ZeroShotRecipe, rows: np.ndarray) -> DescribedClasses:
    table, labels = class_table(images), images.labels[rows]
    return DescribedClasses.fit(table, labels, recipe.class_vectors, recipe.hubness)


def _new_head(recipe: ZeroShotRecipe, classes: DescribedClasses) -> SemanticHead:
    margin = recipe.margin if recipe.loss == "hinge" else None
    seen_vectors = classes.vectors[classes.seen]
    head = SemanticHead(seen_vectors, recipe.hidden_units, margin, scale=recipe.scale)
    head.projection[-1].kernel_initializer.scale *= recipe.start_scale**2  # A variance.
    return head


def _align(
    head: SemanticHead, codes: np.ndarray, labels: np.ndarray, vectors: np.ndarray, weight: float
) -> np.ndarray:
    """Changes the head's last layer, and gives the emphasis that class vectors then need."""
    *hidden_layers, last = head.projection
    for hidden in hidden_layers:
        codes = np.asarray(hidden(codes))
    found = align(codes, labels, vectors, last.get_weights(), weight)
    last.set_weights([found.kernel, found.bias])
    return found.emphasis


def _validation_set(
    trained: _Trained, encoded: Encoded, labels: np.ndarray, rivals: np.ndarray
) -> ValidationSet:
    """Among the classes `rivals` alone, which are numbered anew."""
    seen = trained.classes.seen[rivals]
    return ValidationSet(
        trained.classes.table(rivals),
        encoded.embedding,
        np.searchsorted(rivals, labels),
        familiarity(encoded.summary, trained.anchors.vectors),
        seen=seen,
        stand_ins=~seen,
    )


def _held_out_classes(
    training: LdvaTraining, recipe: ZeroShotRecipe, mixer: NameMixer
) -> ValidationSet:
    """The test classes take no part, not even as rivals."""
    images = training.images
    train = images.rows(TRAIN)
    validation = images.rows(VALIDATION)
    present = images.classes_in(images.rows(TRAIN, VALIDATION))
    unaligned = _described(images, recipe, train)
    labels = np.searchsorted(present, images.labels[validation])

    def validate(inference: Inference) -> dict[str, float]:
        embeddings = inference.encode(validation).embedding
        gzsl_scores = GzslScores.of(
            unaligned.table(present), embeddings, labels, unaligned.seen[present]
        )
        return gzsl_scores.scores(gzsl_scores.best_penalty())

    trained = _fit(training, recipe, "calibrate", train, validate)
    rows = thinned(validation, _MOST_READ_IMAGES) if recipe.words else validation
    validation_set = _validation_set(
        trained, trained.inference.encode(rows), images.labels[rows], present
    )
    return mixer.choose([validation_set], [rows], present)[0]


def _findings(
    trained: _Trained, encoded: Encoded, test: ValidationSet, predictions: OutOfFoldPredictions
) -> Findings:
    assert predictions.gzsl_scores
    images = trained.inference.images
    findings = Findings()
    rows = images.rows(TEST)
    unseen = ~predictions.gzsl_scores.is_seen
    add_gzsl_scores(findings, predictions, images.classes)
    if unseen.any():
        held_out = np.isin(np.arange(len(images.classes)), test.labels[unseen])
        guesses = test.table.best(test.embeddings[unseen], held_out)[0]
        findings.metrics["zsl"] = class_average_accuracy(test.labels[unseen], guesses)
    if unseen.any() and images.keypoints is not None and encoded.centroids.size:
        fit = thinned(images.rows(TRAIN, VALIDATION), _KEYPOINT_FIT_IMAGES)
        findings.metrics["keypoint_error"] = keypoint_error(
            trained.inference.encode(fit).centroids,
            images.keypoints[fit],
            encoded.centroids[unseen],
            images.keypoints[rows[unseen]],
        )
    shown = np.flatnonzero(unseen) if unseen.any() else np.arange(len(rows))
    add_parts(findings, trained.inference, encoded, "Parts on test images", rows[shown])
    of_shown = encoded.take(shown)
    add_mixture(findings, trained.inference, trained.classes, rows[shown], of_shown)
    add_spread(findings, of_shown, test.labels[shown])
    return findings
