"""Generalised zero-shot recognition.

1. Train on `train`, and calibrate on `validation`, which has seen and unseen classes.
2. Train again on both, keep the calibration, and score on `test`.
3. If the recipe refits, train once more on everything for the export.
"""

import dataclasses
from collections.abc import Callable, Mapping

import numpy as np

from input_pipelines import batches
from input_pipelines.image_set import TEST, TRAIN, VALIDATION
from keras_attr.classify.alignment import align
from keras_attr.classify.assessment import Assessment, assess, contest_of
from keras_attr.classify.exam import Exam
from keras_attr.classify.familiarity import anchors_of, familiarity
from keras_attr.classify.stacking import Contest
from keras_attr.layers import SemanticHead
from keras_attr.metrics import class_average_accuracy, keypoint_error
from train.experiment.context import RunContext
from train.experiment.data import Data
from train.experiment.outcome import Findings, Outcome
from train.recipes.fields import ZeroShotRecipe
from train.tasks.ldva.finishing import Finish, classifier_of
from train.tasks.ldva.gzsl.classes import DescribedClasses
from train.tasks.ldva.gzsl.findings import add_contest, add_limits, warn_if_penalty_ruins
from train.tasks.ldva.gzsl.prototypes import add_prototypes
from train.tasks.ldva.gzsl.words import NameMixer
from train.tasks.ldva.inference import Encoded, Inference
from train.tasks.ldva.review import HeldOut, add_review
from train.tasks.ldva.scoring import add_marks, add_parts, add_spread
from train.tasks.ldva.training import LdvaTraining
from train.tasks.remembering import remember
from train.tasks.suspects import add_suspects

_KEYPOINT_FIT_IMAGES = 2000
# Reading an image takes three times as long as encoding it, and these choose two numbers.
_MOST_READ_IMAGES = 1000


@dataclasses.dataclass(frozen=True)
class _Trained:
    inference: Inference
    head: SemanticHead
    classes: DescribedClasses
    anchors: np.ndarray


def run(context: RunContext[ZeroShotRecipe], data: Data) -> Outcome:
    images, recipe = data.target, context.recipe
    training, every_class = LdvaTraining(context, images), np.arange(len(images.classes))
    mixer = NameMixer(context, images)
    validation = _validation_exam(training, recipe, mixer)

    rows = images.rows(TRAIN, VALIDATION)
    trained = _fit(training, recipe, "train", rows)
    with context.timed("score"):
        test_rows = images.rows(TEST)
        encoded = trained.inference.encode(test_rows)
        test = mixer.mix(_exam(trained, encoded, images.labels[test_rows], every_class), test_rows)
        assessment = assess([validation], [test], recipe.scale, recipe.penalty_tolerance)
        findings = _findings(trained, encoded, test, assessment)
        calibration, contest = assessment.calibration, contest_of([validation])
        findings.details["validation"] = contest.scores(calibration.seen_penalty) if contest else {}

    if recipe.refit:
        rows = np.arange(len(images))
        trained = _fit(training, recipe, "refit", rows)
    classes, few = trained.classes, batches.few_of_each(rows, images.labels)
    few = batches.thinned(few, _MOST_READ_IMAGES // 4) if recipe.words else few
    own_images = _exam(trained, trained.inference.encode(few), images.labels[few], every_class)
    warn_if_penalty_ruins(findings, mixer.mix(own_images, few), calibration.seen_penalty)
    record = remember(images, rows, trained.inference.summaries, recipe.kept_examples)
    if assessment.marks:
        held_out = HeldOut(images, test_rows, assessment.marks, images.classes)
        add_review(findings, held_out, trained.inference.summaries, record)
    if images.is_folder:
        add_suspects(findings, images, trained.inference.summaries(np.arange(len(images))))
    finish = Finish(
        trained.head.with_classes(classes.vectors, images.classes),
        calibration,
        trained.anchors,
        seen=[images.classes[label] for label in np.flatnonzero(classes.seen)],
        transform=classes.transform,
    )
    classifier = classifier_of(context, trained.inference.model, mixer.finish(finish, findings))
    return Outcome(classifier, record, findings)


def _fit(
    training: LdvaTraining,
    recipe: ZeroShotRecipe,
    stage: str,
    rows: np.ndarray,
    validate: Callable[[Inference], Mapping[str, float]] | None = None,
) -> _Trained:
    images = training.images
    classes = DescribedClasses.fit(images, rows, recipe.class_vectors)
    seen_vectors = classes.vectors[classes.seen]
    margin = recipe.margin if recipe.loss == "hinge" else None

    def new_head() -> SemanticHead:
        head = SemanticHead(seen_vectors, recipe.hidden_units, margin, scale=recipe.scale)
        head.projection[-1].kernel_initializer.scale *= recipe.start_scale**2  # A variance.
        return head

    among_seen = (np.cumsum(classes.seen) - 1)[images.labels]
    inference = training.fit(stage, new_head, rows, among_seen, validate)
    head = inference.model.head
    assert isinstance(head, SemanticHead)
    with training.context.timed(stage):
        if recipe.align:
            emphasis = _align(head, inference.encode(rows).code, among_seen[rows], seen_vectors)
            transform = dataclasses.replace(classes.transform, emphasis=emphasis.round(6).tolist())
            classes = DescribedClasses.under(transform, images, classes.seen)
        few = batches.few_of_each(rows, images.labels)
        anchors = anchors_of(inference.encode(few).summary, images.labels[few])
    return _Trained(inference, head, classes, anchors)


def _align(
    head: SemanticHead, codes: np.ndarray, labels: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """Changes the head's last layer, and gives the emphasis that class vectors then need."""
    *hidden_layers, last = head.projection
    for hidden in hidden_layers:
        codes = np.asarray(hidden(codes))
    found = align(codes, labels, vectors, last.get_weights())
    last.set_weights([found.kernel, found.bias])
    return found.emphasis


def _exam(trained: _Trained, encoded: Encoded, labels: np.ndarray, rivals: np.ndarray) -> Exam:
    """Among the classes `rivals` alone, which are numbered anew."""
    seen = trained.classes.seen[rivals]
    return Exam(
        trained.classes.table(rivals),
        encoded.embedding,
        np.searchsorted(rivals, labels),
        familiarity(encoded.summary, trained.anchors),
        seen=seen,
        stand_ins=~seen,
    )


def _validation_exam(training: LdvaTraining, recipe: ZeroShotRecipe, mixer: NameMixer) -> Exam:
    """The test classes take no part, not even as rivals."""
    images = training.images
    train, validation = images.rows(TRAIN), images.rows(VALIDATION)
    present = images.classes_in(images.rows(TRAIN, VALIDATION))
    unaligned = DescribedClasses.fit(images, train, recipe.class_vectors)
    labels = np.searchsorted(present, images.labels[validation])

    def validate(inference: Inference) -> dict[str, float]:
        embeddings = inference.encode(validation).embedding
        contest = Contest.of(unaligned.table(present), embeddings, labels, unaligned.seen[present])
        return contest.scores(contest.best_penalty())

    trained = _fit(training, recipe, "calibrate", train, validate)
    rows = batches.thinned(validation, _MOST_READ_IMAGES) if recipe.words else validation
    exam = _exam(trained, trained.inference.encode(rows), images.labels[rows], present)
    return mixer.choose([exam], [rows], present)[0]


def _findings(trained: _Trained, encoded: Encoded, test: Exam, assessment: Assessment) -> Findings:
    images, penalty = trained.inference.images, assessment.calibration.seen_penalty
    findings, marks = Findings(), assessment.marks
    if marks and marks.contest:
        rows, unseen = images.rows(TEST), ~marks.contest.is_seen
        add_contest(findings, HeldOut(images, rows, marks, images.classes))
        if unseen.any():
            held_out = np.isin(np.arange(len(images.classes)), test.labels[unseen])
            guesses = test.table.best(test.embeddings[unseen], held_out)[0]
            findings.metrics["zsl"] = class_average_accuracy(test.labels[unseen], guesses)
        if unseen.any() and images.keypoints is not None and encoded.centroids.size:
            fit = batches.thinned(images.rows(TRAIN, VALIDATION), _KEYPOINT_FIT_IMAGES)
            findings.metrics["keypoint_error"] = keypoint_error(
                trained.inference.encode(fit).centroids,
                images.keypoints[fit],
                encoded.centroids[unseen],
                images.keypoints[rows[unseen]],
            )
        shown = np.flatnonzero(unseen) if unseen.any() else np.arange(len(rows))
        add_parts(findings, trained.inference, encoded, "Parts on test images", rows[shown])
        of_shown = encoded.take(shown)
        add_prototypes(findings, trained.inference, trained.classes, rows[shown], of_shown)
        add_spread(findings, of_shown, test.labels[shown])
        add_marks(findings, marks, images.classes)
    add_limits(findings, images)
    findings.metrics["seen_penalty"] = penalty
    return findings
