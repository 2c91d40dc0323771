"""The score above which an image is a defect, from good images' held-out scores alone."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.errors import UsageError
from keras_attr.evaluation.expected import Expected
from keras_attr.names import counted

USUAL_FALSE_ALARMS = 5.0
# The logarithms of good scores deviate by about this much, and that counts as this many images.
_USUAL_SPREAD, _ITS_WORTH = 0.2, 2
_ODD_FROM = 3.5  # In deviations, as the median of the absolute ones estimates them.
# A fixed camera may vary far less than the copies do, and must still show small flaws.
_MOST_MARGIN = 1.3
_UNMODELLED_MARGIN = 1.05  # For what the copies do not show, such as another batch of parts.
_ENOUGH_ALARMS = 3  # With this many expected among the good images, their own tail is the guide.


@dataclasses.dataclass(frozen=True)
class Threshold:
    """The score above which an image is a defect, and how sure its rate of alarms is.

    Attributes:
        false_alarms: the percentage of new good images that it is meant to flag.
        low, high: where that percentage likely lies, given how few `images` set it.
        odd: the places of the good images that score far above the others.
    """

    value: float
    false_alarms: float
    low: float
    high: float
    images: int
    odd: list[int]

    @classmethod
    def fit(
        cls, scores: np.ndarray, groups: int, false_alarms: float, varied: Sequence[float] = ()
    ) -> "Threshold":
        """Twenty scores show no 95th percentile, and their highest is at the mercy of one odd
        image. So it is read from a bell curve through the logarithms of all but the odd ones.

        Images of one sitting differ less than later ones will. So the curve also goes through the
        scores of `varied` copies, which count less as the images' own tail takes over.
        """
        logs, share = np.log(scores.astype(float) + 1e-6), false_alarms / 100
        deviation = 1.4826 * np.median(abs(logs - np.median(logs)))
        is_odd = logs - np.median(logs) > _ODD_FROM * max(deviation, _USUAL_SPREAD / 2)
        usual = logs[~is_odd]
        count = max(len(usual) * groups / len(logs), 1)
        alone = _tail(usual, count, share)
        with_copies = _tail(np.append(usual, np.log(np.add(varied, 1e-6))), count, share)
        by_curve = np.clip(with_copies, alone, alone + math.log(_MOST_MARGIN))
        by_curve += math.log(_UNMODELLED_MARGIN) if len(varied) else 0
        counted_tail = np.quantile(logs, min((1 - share) * (1 + 1 / groups), 1))
        by_count = float(np.clip(groups * share / _ENOUGH_ALARMS * 2 - 1, 0, 1))
        value = by_count * counted_tail + (1 - by_count) * by_curve
        low, high = _likely_rates(share, groups)
        return cls(
            math.exp(value), false_alarms, low, high, groups, np.flatnonzero(is_odd).tolist()
        )

    def numbered_as(self, rows: np.ndarray) -> "Threshold":
        return dataclasses.replace(self, odd=rows[self.odd].tolist())

    def sentence(self) -> str:
        if self.images < 3:
            return (
                f"With {counted(self.images, 'good image')}, the threshold is a guess, and the "
                "rate of false alarms is unknown. It needs about 20 good images."
            )
        share = self.false_alarms / 100
        sentence = (
            f"Expect about {self.false_alarms:g}% of new good images to be flagged as defective. "
            f"The true figure is likely {self.low:.1f}% to {self.high:.1f}%, as measured on "
            f"{self.images:,} good images."
        )
        more = math.ceil(_ENOUGH_ALARMS / share) - self.images
        if more <= 0:
            return sentence
        high = _likely_rates(share, self.images + more)[1]
        return f"{sentence} With {more:,} more, the upper end would fall to about {high:.0f}%."


class GoodScores(NamedTuple):
    """The held-out scores of good images and of `varied` copies, which give any threshold."""

    scores: list[float]
    varied: list[float]
    groups: int

    def threshold(self, false_alarms: float) -> Threshold:
        return Threshold.fit(np.array(self.scores), self.groups, false_alarms, self.varied)


def check_false_alarms(percent: float) -> None:
    if not 0 < percent <= 50:
        raise UsageError(f"False alarms are a percentage above 0, up to 50. Received: {percent}")


def _tail(logs: np.ndarray, count: float, share: float) -> float:
    """Above this lies that share of new values, if these are worth `count` independent ones."""
    import scipy.special  # Slow to import.

    freedom = count - 1 + _ITS_WORTH
    spread = np.sqrt((count * logs.var() + _ITS_WORTH * _USUAL_SPREAD**2) / freedom)
    reach = scipy.special.stdtrit(freedom, 1 - share) * np.sqrt(1 + 1 / count)
    return float(logs.mean() + reach * spread)


def _likely_rates(share: float, images: int) -> tuple[float, float]:
    """The 90% range of the rate above a threshold that has that share of these images above it."""
    import scipy.special  # Slow to import.

    above = share * (images + 1)
    low, high = 100 * scipy.special.betaincinv(above, images + 1 - above, [0.05, 0.95])
    return float(low), float(high)


class ExpectedAlarms(Expected):
    """The percentage of good images that are flagged. `remark` is the threshold's sentence."""

    @classmethod
    def of(cls, threshold: Threshold) -> "ExpectedAlarms":
        rates = threshold.false_alarms, threshold.low, threshold.high
        return cls(
            "false_alarms",
            *rates,
            threshold.images,
            "leaving one out",
            0.0,
            remark=threshold.sentence(),
        )

    def sentence(self) -> str:
        return self.remark

    def warning(self, cause: str = "") -> None:
        return None
