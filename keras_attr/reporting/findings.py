"""What a run measured."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_attr.evaluation.expected import Expected, wilson
from keras_attr.evaluation.gate import Record
from keras_attr.gallery import Example
from keras_attr.reporting.atlas import Prototype

_CONFUSIONS = 20
_SCORES = (
    "validation",
    "classes",
    "per_class",
    "confusions",
    "learning_curve",
    "mistakes",
    "needs_images",
    "columns",
    "answered_against_right",
)


@dataclasses.dataclass(frozen=True)
class Mistake:
    """A held-out image that got the wrong answer, and the training images most like it."""

    image: Example
    predicted: str
    probability: float | None  # Of the wrong answer, if answers have one.
    nearest: list[Example]


@dataclasses.dataclass(frozen=True)
class SuspectLabel:
    name: str
    label: str
    suggested: str
    thumbnail: bytes


@dataclasses.dataclass(frozen=True)
class Shown:
    """An image with a model's answer, what that rests on in words, and a picture of where."""

    name: str
    answer: str
    reason: str
    picture: np.ndarray


@dataclasses.dataclass(frozen=True)
class Confusion:
    """`counts[i, j]` images of class `truths[i]` were taken for `guesses[j]`."""

    truths: list[str]
    guesses: list[str]
    counts: np.ndarray


@dataclasses.dataclass
class Findings:
    """What a run measured, for `results.json`, the report and TensorBoard."""

    metrics: dict[str, float] = dataclasses.field(default_factory=dict)
    details: dict[str, Any] = dataclasses.field(default_factory=dict)  # More keys of the results.
    pictures: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)  # By caption.
    notes: list[str] = dataclasses.field(default_factory=list)
    expected: Expected | None = None
    warnings: list[str] = dataclasses.field(default_factory=list)  # Reasons not to use the model.
    mistakes: list[Mistake] = dataclasses.field(default_factory=list)
    suspects: list[SuspectLabel] = dataclasses.field(default_factory=list)
    confusion: Confusion | None = None
    headline: str = ""  # Where there is nothing to expect in the usual form.
    galleries: dict[str, list[Shown]] = dataclasses.field(default_factory=dict)  # By caption.
    legend: str = ""  # Of the galleries.
    evidence: list[Shown] = dataclasses.field(default_factory=list)
    atlas: list[list[Prototype]] = dataclasses.field(default_factory=list)  # By part.

    record: Record | None = None  # For the gate, of a model that was trained by gradient.

    def withhold_scores(self, reason: str) -> None:
        self.metrics, self.expected, self.confusion, self.mistakes = {}, None, None, []
        self.details = {key: value for key, value in self.details.items() if key not in _SCORES}
        self.headline = ""
        self.notes.append(reason)


def class_details(
    names: Sequence[str], labels: np.ndarray, predictions: np.ndarray, worth: float = 1.0
) -> dict[str, Any]:
    """Each class's count, recall, misses and false alarms, and the commonest mistakes.

    Each of the last three is a percentage, or `None` if it was not measured. `worth` is how many
    independent images each one counts for in their intervals.
    """
    counts = np.bincount(labels, minlength=len(names))
    hits = np.bincount(labels[labels == predictions], minlength=len(names))
    wrong = labels != predictions
    alarms = np.bincount(predictions[wrong], minlength=len(names))
    mistakes = collections.Counter(zip(labels[wrong], predictions[wrong], strict=True))
    return {
        "classes": [
            {
                "name": name,
                "count": int(count),
                "recall": float(100 * hit / count) if count else None,
                "misses": rate(count - hit, count, worth),
                "false_alarms": rate(alarm, len(labels) - count, worth),
            }
            for name, count, hit, alarm in zip(names, counts, hits, alarms, strict=True)
        ],
        "confusions": [
            {"truth": names[truth], "predicted": names[predicted], "count": count}
            for (truth, predicted), count in mistakes.most_common(_CONFUSIONS)
        ],
    }


def rate(count: int, among: int, worth: float = 1.0) -> dict[str, float] | None:
    """Returns `count` out of `among` in percent, with its 95% interval."""
    if not among:
        return None
    low, high = wilson(value := float(100 * count / among), worth * among)
    return {"count": int(count), "value": value, "low": low, "high": high}
