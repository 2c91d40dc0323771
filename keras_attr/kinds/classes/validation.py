"""Calibrates a classifier on some held-out images, and records its answers for others."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from keras_attr.evaluation.expected import Expected, HeldOut, effective_images, wilson
from keras_attr.evaluation.gate import Losses
from keras_attr.evaluation.policy import Verdicts
from keras_attr.heads.calibration import Calibration
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.embedding import softmax
from keras_attr.heads.novelty import fit_threshold
from keras_attr.kinds.classes.stacking import GzslScores
from keras_attr.metrics.accuracy import class_average_accuracy
from keras_attr.metrics.confidence import expected_calibration_error

_SEEN_KEPT = 0.85
_UNEQUAL = 2  # The largest class over the smallest.
_POOR_PRECISION, _OVERCOUNTED = 75.0, 1.25
_MOST_CELLS = 2**22
_SHOTS = (1, 2, 5, 10)


@dataclasses.dataclass(frozen=True)
class ValidationSet:
    """Labelled images that had no part in making `table` or in making their own embeddings.

    Attributes:
        labels: rows of `table`.
        familiarity: best cosines with the model's anchors, of held-out images that ought to count
            as known. They are usually these images, and need no labels.
        seen: for zero-shot, which classes were trained on.
        stand_ins: classes that can play ones taught from examples, where those need a bias.
        text_width: how many of the last columns are for words, which teaching leaves as they are.
        costs: of missing each class, if they differ.
        offsets: `[N, classes]`, added to the scores.
    """

    table: ClassTable
    embeddings: np.ndarray
    labels: np.ndarray
    familiarity: np.ndarray
    seen: np.ndarray | None = None
    stand_ins: np.ndarray | None = None
    text_width: int = 0
    costs: np.ndarray | None = None
    offsets: np.ndarray | None = None

    def scores(self, stride: int = 1) -> Iterator[np.ndarray]:
        """Yields the scores of every `stride`th image, a bounded number at a time."""
        done = 0
        for chunk in self.table.chunks(self.embeddings[::stride]):
            rows = slice(done, done := done + len(chunk))
            yield chunk if self.offsets is None else chunk + self.offsets[::stride][rows]

    def answers(self) -> np.ndarray:
        return np.concatenate(
            [np.zeros(0, int), *(chunk.argmax(axis=1) for chunk in self.scores())]
        )

    def penalised(self, penalty: float) -> "ValidationSet":
        if self.seen is None:
            return self
        return dataclasses.replace(self, table=self.table.shifted(-penalty * self.seen))


@dataclasses.dataclass(frozen=True)
class OutOfFoldPredictions:
    """How a calibrated model answered, one entry an image."""

    labels: np.ndarray
    predicted: np.ndarray
    probabilities: np.ndarray  # Of the predicted classes.
    unknown: np.ndarray
    gzsl_scores: GzslScores | None  # For zero-shot.
    familiarity: np.ndarray

    @classmethod
    def joined(cls, folds: Sequence["OutOfFoldPredictions"]) -> "OutOfFoldPredictions":
        gzsl_folds = [fold.gzsl_scores for fold in folds if fold.gzsl_scores]
        return cls(
            np.concatenate([fold.labels for fold in folds]),
            np.concatenate([fold.predicted for fold in folds]),
            np.concatenate([fold.probabilities for fold in folds]),
            np.concatenate([fold.unknown for fold in folds]),
            GzslScores.joined(gzsl_folds) if gzsl_folds else None,
            np.concatenate([fold.familiarity for fold in folds]),
        )

    @property
    def accuracy(self) -> float:
        return float(100 * np.mean(self.labels == self.predicted))

    @property
    def class_average(self) -> float:
        return class_average_accuracy(self.labels, self.predicted)

    @property
    def zero_shot_scores(self) -> dict[str, float]:
        return self.gzsl_scores.scores_of(self.predicted) if self.gzsl_scores else {}

    @property
    def unseen_classes(self) -> int:
        return len(np.unique(self.labels[~self.gzsl_scores.is_seen])) if self.gzsl_scores else 0

    def verdicts(self) -> tuple[Verdicts, np.ndarray]:
        right = self.labels == self.predicted
        verdicts = Verdicts(self.probabilities, right, self.unknown, self.familiarity)
        return verdicts, np.arange(len(right))

    def losses(self, names: Sequence[str]) -> Losses:
        wrong = self.labels != self.predicted
        return Losses(np.arange(len(wrong)), np.array(names)[self.labels], wrong)

    def confidence_metrics(self) -> dict[str, float]:
        right = self.labels == self.predicted
        return {
            "calibration_error": expected_calibration_error(self.probabilities, right),
            "flagged_unknown": float(100 * self.unknown.mean()),
        }


def predict_out_of_fold(
    validation_sets: Sequence[ValidationSet], training_scale: float
) -> tuple[Calibration, OutOfFoldPredictions | None]:
    """Returns a calibration from all folds, and predictions calibrated on the other folds."""
    predictions = []
    for validation_set in validation_sets:
        others = [other for other in validation_sets if other is not validation_set]
        others = [dataclasses.replace(other, stand_ins=None) for other in others]
        calibration = calibrate(others, training_scale, cautious=True)
        predictions.append(predictions_for([validation_set], calibration))
    scored = [fold for fold in predictions if fold]
    joined = OutOfFoldPredictions.joined(scored) if scored else None
    return calibrate(validation_sets, training_scale, cautious=True), joined


def calibrate(
    validation_sets: Sequence[ValidationSet],
    training_scale: float,
    cautious: bool = False,
    penalty_tolerance: float = 0.0,
) -> Calibration:
    """Fits the scale, penalty and threshold. Without labels, the scale is `training_scale`.

    `cautious` is for zero-shot on a few classes, where the held-out ones are a poor guide. The
    penalty then spares the seen classes, and the unknown threshold spares the unseen ones.
    """
    familiar = np.concatenate([np.zeros(0), *(fold.familiarity for fold in validation_sets)])
    validation_sets = [fold for fold in validation_sets if len(fold.labels)]
    if not validation_sets:
        return Calibration(training_scale, unknown_below=fit_threshold(familiar))
    gzsl_scores, seen_kept = gzsl_scores_of(validation_sets), _SEEN_KEPT if cautious else 0.0
    penalty = gzsl_scores.best_penalty(seen_kept, penalty_tolerance) if gzsl_scores else 0.0
    if gzsl_scores and cautious and not gzsl_scores.is_seen.all():
        familiar = familiar[~gzsl_scores.is_seen]
    validation_sets = [fold.penalised(penalty) for fold in validation_sets]
    return Calibration(
        scale=fit_scale(*sample_of_scores(validation_sets)),
        seen_penalty=penalty,
        unknown_below=fit_threshold(familiar),
        example_bias=fit_example_bias(validation_sets),
    )


def predictions_for(
    validation_sets: Sequence[ValidationSet], calibration: Calibration
) -> OutOfFoldPredictions | None:
    validation_sets = [fold for fold in validation_sets if len(fold.labels)]
    if not validation_sets:
        return None
    predictions, probabilities = [], []
    for fold in validation_sets:
        for scores in fold.penalised(calibration.seen_penalty).scores():
            odds = softmax(calibration.scale * scores)
            priorities = scores if fold.costs is None else odds * fold.costs
            predictions.append(priorities.argmax(axis=1))
            probabilities.append(odds[np.arange(len(odds)), predictions[-1]])
    familiar = np.concatenate([fold.familiarity for fold in validation_sets])
    return OutOfFoldPredictions(
        labels=np.concatenate([fold.labels for fold in validation_sets]),
        predicted=np.concatenate(predictions),
        probabilities=np.concatenate(probabilities),
        unknown=familiar < calibration.least_familiarity,
        familiarity=familiar,
        gzsl_scores=gzsl_scores_of(validation_sets),
    )


def gzsl_scores_of(validation_sets: Sequence[ValidationSet]) -> GzslScores | None:
    """Returns the seen and unseen scores, or None unless the sets are zero-shot."""
    gzsl_folds = [
        GzslScores.of(fold.table, fold.embeddings, fold.labels, fold.seen)
        for fold in validation_sets
        if fold.seen is not None
    ]
    return GzslScores.joined(gzsl_folds) if gzsl_folds else None


def fit_scale(scores: np.ndarray, labels: np.ndarray) -> float:
    """The inverse temperature under which the labels are likeliest."""
    truth = scores[np.arange(len(scores)), labels]
    # Platt's smoothing: a few images, all right, are no ground for certainty.
    doubt = 1 / (len(scores) + 2)
    expected = np.mean((1 - doubt) * truth + doubt * scores.mean(axis=1))
    unit = 1 / (float(scores.std(axis=1).mean()) + 1e-9)

    # The likelihood is greatest where the mean score under the probabilities is the expected one.
    low, high = unit * np.exp([-5.0, 5.0])
    while high > 1.001 * low:
        scale = float(np.sqrt(low * high))
        is_too_sure = np.mean(np.sum(softmax(scale * scores) * scores, axis=1)) > expected
        low, high = (low, scale) if is_too_sure else (scale, high)
    return float(low)


def log_losses(validation_sets: Sequence[ValidationSet]) -> np.ndarray:
    """Returns each set's share of the class-average log loss, under the scale that suits all."""
    scale = fit_scale(*sample_of_scores(validation_sets))
    counts = np.bincount(np.concatenate([fold.labels for fold in validation_sets]))
    losses = []
    for fold in validation_sets:
        odds = np.concatenate([softmax(scale * scores) for scores in fold.scores()])
        of_truth = odds[np.arange(len(odds)), fold.labels]
        losses.append(-np.sum(np.log(of_truth + 1e-6) / counts[fold.labels]))
    return np.array(losses)


def sample_of_scores(validation_sets: Sequence[ValidationSet]) -> tuple[np.ndarray, np.ndarray]:
    """Scores and labels of as many of the images as fit in a bounded array."""
    cells = sum(len(fold.labels) * len(fold.table.vectors) for fold in validation_sets)
    stride = -(-cells // _MOST_CELLS)
    scores = [chunk for fold in validation_sets for chunk in fold.scores(stride)]
    labels = [fold.labels[::stride] for fold in validation_sets]
    return np.concatenate(scores), np.concatenate(labels)


def fit_example_bias(validation_sets: Sequence[ValidationSet]) -> tuple[tuple[int, float], ...]:
    """By number of examples, the bias that lets a class taught from them compete fairly.

    An image lies closer to other images than to a class vector. So each fold's stand-ins are
    taught from a few of its images, and the bias maximises H on the rest.
    """
    gzsl_folds = collections.defaultdict(list)
    for shots in _SHOTS:
        for validation_set in validation_sets:
            if gzsl_scores := _taught_against_others(validation_set, shots):
                gzsl_folds[shots].append(gzsl_scores)
    return tuple(
        (shots, -GzslScores.joined(folds).best_penalty()) for shots, folds in gzsl_folds.items()
    )


def _taught_against_others(validation_set: ValidationSet, shots: int) -> GzslScores | None:
    table, labels, stand_ins = validation_set.table, validation_set.labels, validation_set.stand_ins
    if stand_ins is None or stand_ins[labels].all():
        return None
    taught = stand_ins & (np.bincount(labels, minlength=len(stand_ins)) > shots)
    if not taught.any():
        return None
    order = np.argsort(labels, kind="stable")
    rank = np.empty(len(labels), int)
    rank[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    examples = taught[labels] & (rank < shots)
    scored = np.where(taught[labels], ~examples, ~stand_ins[labels])
    vectors = table.vectors.copy()
    visual = slice(vectors.shape[1] - validation_set.text_width)
    means = ClassTable.of_means(
        validation_set.embeddings[examples, visual], labels[examples], table.metric
    )
    vectors[taught, visual] = means.vectors
    trial = ClassTable(vectors, np.where(taught, 0, table.bias), table.metric)
    return GzslScores.of(trial, validation_set.embeddings[scored], labels[scored], taught)


def expected_accuracy(
    predictions: OutOfFoldPredictions,
    held_out: HeldOut,
    plain: float | None = None,
    names: Sequence[str] = (),
) -> Expected:
    images = held_out.worth * effective_images(predictions.labels, held_out.groups)
    return Expected(
        "class_average",
        predictions.class_average,
        *wilson(predictions.class_average, images),
        images=len(held_out.rows),
        method=held_out.method,
        trivial=100 / len(np.unique(predictions.labels)),
        plain=plain,
        remark=_on_unequal_classes(predictions, names),
    )


def imprecise_classes(predictions: OutOfFoldPredictions) -> dict[int, float]:
    """The precision of each class that is answered far more often than it is right, worst first."""
    found = {}
    for label in np.unique(predictions.labels).tolist():
        truths = predictions.labels[predictions.predicted == label]
        is_overcounted = len(truths) >= _OVERCOUNTED * np.sum(predictions.labels == label)
        if is_overcounted and (precision := 100 * np.mean(truths == label)) < _POOR_PRECISION:
            found[label] = float(precision)
    return dict(sorted(found.items(), key=lambda item: item[1]))


def _on_unequal_classes(predictions: OutOfFoldPredictions, names: Sequence[str]) -> str:
    """Returns a remark on unequal classes, whose average hides a large class's mistakes."""
    sizes = np.unique(predictions.labels, return_counts=True)[1]
    if sizes.max() < _UNEQUAL * sizes.min():
        return ""
    sentences = [
        f"The classes differ in size, and {predictions.accuracy:.0f}% of all images were right."
    ]
    for label, precision in list(imprecise_classes(predictions).items())[: 3 if names else 0]:
        sentences.append(
            f"Only {precision:.0f}% of the images that it calls {names[label]} really are, so it "
            "counts too many of them."
        )
    return " ".join(sentences)
