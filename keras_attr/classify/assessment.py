"""Calibrates a classifier on some held-out images, and scores it on others."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_attr.classify import confidence
from keras_attr.classify.calibration import Calibration
from keras_attr.classify.exam import Exam
from keras_attr.classify.familiarity import fit_threshold
from keras_attr.classify.stacking import Contest
from keras_attr.metrics.accuracy import class_average_accuracy
from keras_attr.metrics.confidence import expected_calibration_error


@dataclasses.dataclass(frozen=True)
class Marks:
    """How a calibrated model answered, one entry an image."""

    labels: np.ndarray
    predictions: np.ndarray
    probabilities: np.ndarray  # Of the predictions.
    unknown: np.ndarray
    contest: Contest | None  # For zero-shot.

    @property
    def accuracy(self) -> float:
        return float(100 * np.mean(self.labels == self.predictions))

    @property
    def class_average(self) -> float:
        return class_average_accuracy(self.labels, self.predictions)

    def confidence_metrics(self) -> dict[str, float]:
        right = self.labels == self.predictions
        return {
            "calibration_error": expected_calibration_error(self.probabilities, right),
            "flagged_unknown": float(100 * self.unknown.mean()),
        }


@dataclasses.dataclass(frozen=True)
class Assessment:
    calibration: Calibration
    marks: Marks | None  # None without test images.


def assess(validation: Sequence[Exam], test: Sequence[Exam], training_scale: float) -> Assessment:
    """Several exams are the folds of a cross-validation. `test` has no part in the calibration."""
    calibration = calibrate(validation, training_scale)
    return Assessment(calibration, mark(test, calibration))


def calibrate(exams: Sequence[Exam], training_scale: float) -> Calibration:
    """Without labelled images, the scale stays what it was in training."""
    threshold = fit_threshold(np.concatenate([np.zeros(0), *(exam.familiarity for exam in exams)]))
    exams = [exam for exam in exams if len(exam.labels)]
    if not exams:
        return Calibration(training_scale, unknown_below=threshold)
    contest = contest_of(exams)
    penalty = contest.best_penalty() if contest else 0.0
    exams = [exam.penalised(penalty) for exam in exams]
    return Calibration(
        scale=confidence.fit_scale(*confidence.sample_of_scores(exams)),
        seen_penalty=penalty,
        unknown_below=threshold,
        example_bias=confidence.fit_example_bias(exams),
    )


def mark(exams: Sequence[Exam], calibration: Calibration) -> Marks | None:
    exams = [exam for exam in exams if len(exam.labels)]
    if not exams:
        return None
    predictions, probabilities = [], []
    for exam in exams:
        for scores in exam.penalised(calibration.seen_penalty).table.chunks(exam.embeddings):
            behind_best = scores - scores.max(axis=1, keepdims=True)
            predictions.append(scores.argmax(axis=1))
            probabilities.append(1 / np.exp(calibration.scale * behind_best).sum(axis=1))
    threshold = -np.inf if calibration.unknown_below is None else calibration.unknown_below
    return Marks(
        labels=np.concatenate([exam.labels for exam in exams]),
        predictions=np.concatenate(predictions),
        probabilities=np.concatenate(probabilities),
        unknown=np.concatenate([exam.familiarity for exam in exams]) < threshold,
        contest=contest_of(exams),
    )


def contest_of(exams: Sequence[Exam]) -> Contest | None:
    """Seen against unseen classes, if these are zero-shot exams."""
    contests = [
        Contest.of(exam.table, exam.embeddings, exam.labels, exam.seen)
        for exam in exams
        if exam.seen is not None
    ]
    return Contest.joined(contests) if contests else None
