"""How far off a model of numbers is."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from keras_attr.evaluation.expected import Expected, HeldOut
from keras_attr.evaluation.gate import Losses, Metric
from keras_attr.kinds.numbers.head import errors
from keras_attr.names import rounded
from keras_attr.rows import numbered

_Z = 1.96
_MOST_GRADES = 12


class MeanError(Metric):
    """A loss is an absolute error, in the unit of the user's numbers."""

    def score(self, loss: float) -> float:
        return loss

    def loss_range(self, losses: np.ndarray) -> float:
        return 2 * float(losses.mean())

    def tolerated_rise(self, loss: float) -> float:
        return 0.15 * loss

    def formatted(self, score: float) -> str:
        return rounded(score)

    def signed(self, difference: float) -> str:
        return f"{difference:+.3g}"

    def in_words(self, score: float) -> str:
        return f"is off by {rounded(score)} on average"


@dataclasses.dataclass(frozen=True)
class NumberPredictions:
    """One entry an image. `guesses` are those of a model that never looks at the image."""

    numbers: np.ndarray
    value: np.ndarray
    low: np.ndarray
    high: np.ndarray
    unknown: np.ndarray
    period: float
    guesses: np.ndarray | None = None

    @property
    def errors(self) -> np.ndarray:
        return errors(self.numbers, self.value, self.period)

    def losses(self, names: Sequence[str]) -> Losses:
        return Losses(np.arange(len(self.value)), np.full(len(self.value), names[0]), self.errors)

    def verdicts(self) -> None:
        return None

    def metrics(self) -> dict[str, float]:
        # Float32 puts an end that is 0 a little beside it.
        reach = (self.high - self.low) / 2 * (1 + 1e-4)
        holds = errors(self.numbers, (self.low + self.high) / 2, self.period) <= reach
        metrics = {
            "mae": float(self.errors.mean()),
            "interval_holds": float(100 * holds.mean()),
            "interval_width": float(np.mean(self.high - self.low)),
            "flagged_unknown": float(100 * self.unknown.mean()),
        }
        grades = np.unique(self.numbers)
        are_few = 2 < len(grades) <= _MOST_GRADES and np.ptp(grades) <= _MOST_GRADES
        if are_few and not (grades % 1).any():
            steps = errors(self.numbers, self.value.round(), self.period)
            metrics["within_one_step"] = float(100 * np.mean(steps <= 1))
        return metrics


class ExpectedError(Expected):
    """`value` is the mean absolute error, so less is better."""

    @classmethod
    def of(cls, predictions: NumberPredictions, held_out: HeldOut) -> "ExpectedError":
        assert predictions.guesses is not None
        found, metrics = predictions.errors, predictions.metrics()
        trivial = errors(predictions.numbers, predictions.guesses, predictions.period)
        # Errors are skewed, so the interval is even on a logarithmic scale.
        factor = math.exp(_Z * _standard_error(found, held_out) / (metrics["mae"] + 1e-12))
        lead = trivial - found
        return cls(
            "mae",
            metrics["mae"],
            metrics["mae"] / factor,
            metrics["mae"] * factor,
            len(found),
            held_out.method,
            float(trivial.mean()),
            lead_low=float(lead.mean() - _Z * _standard_error(lead, held_out)),
            remark=f"Each answer comes with a range, which is {metrics['interval_width']:.3g} wide "
            f"on average. The true number lay within it for {metrics['interval_holds']:.0f}% of "
            "those images.",
        )

    def sentence(self) -> str:
        plain = (
            "" if self.plain is None else f"A plain linear model is off by {_short(self.plain)}. "
        )
        return (
            f"Expect the answer for a new image to be off by {_short(self.value)} on average. "
            f"{self.likely(_short)} {plain}A guess that ignores the image is off by "
            f"{_short(self.trivial)}. {self.remark}"
        )

    def is_better_than(self, other: Expected) -> bool:
        return self.value < other.value

    @property
    def is_no_better_than_trivial(self) -> bool:
        # A wide interval alone, from a few images with small errors, is no sign of failure.
        return (self.lead_low or 0) <= 0 and self.value > self.trivial / 2

    def warning(self, cause: str = "") -> str | None:
        if not self.is_no_better_than_trivial:
            return None
        cause = cause or "the numbers do not follow from the images, are mixed up, or are too few"
        return (
            f"DO NOT RELY ON THIS MODEL. It is off by {_short(self.value)} on average, which is "
            f"not clearly better than a guess that ignores the image ({_short(self.trivial)}). "
            f"The likely cause is that {cause}."
        )


def _short(value: float) -> str:
    return rounded(float(f"{value:.3g}"))


def _standard_error(values: np.ndarray, held_out: HeldOut) -> float:
    """Returns the standard error of the mean, clustered by group."""
    by_group = np.bincount(numbered(held_out.groups), values - values.mean())
    correction = len(by_group) / max(len(by_group) - 1, 1) / held_out.worth
    return float(np.sqrt(correction * np.square(by_group).sum()) / len(values))
