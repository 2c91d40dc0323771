"""The one figure that a run leads with, and its 95% interval, which counts groups of images."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from keras_attr.metrics.accuracy import class_weights
from keras_attr.names import counted
from keras_attr.rows import numbered

_Z = 1.96
# Cross-validation's folds share their training images, so its scores are not independent, and an
# interval that took them to be would be too narrow. Each counts for this much of an image.
CROSS_VALIDATED = 0.5
Interval = tuple[float, float]
_IN_WORDS = {
    "class_average": "{value:.0f}% of new images to get the right class, averaged over classes",
    "column_average": "{value:.0f}% of the answers for new images to be right, averaged over "
    "columns and their values",
    "h": "H {value:.0f} on new images. H is the harmonic mean of two accuracies: on classes with "
    "training images, and on classes without",
    "f1": "an F-measure of {value:.0f} on new images, averaged over tags. It is 100 if no tag is "
    "missed and none is false",
}


@dataclasses.dataclass(frozen=True)
class Expected:
    """What to expect on new images like the run's own, with its 95% interval.

    Attributes:
        images: how many were scored.
        method: how they were held out, in words.
        trivial: the score of a model that never looks at the image.
        plain: that of a plain linear model on the same backbone, scored in the same way.
        lead_low: the interval's low end for the lead over `trivial`, where that rises and falls
            with the sample too. Otherwise it is `low` − `trivial`.
        remark: sentences on what the score hides.
    """

    metric: str
    value: float
    low: float
    high: float
    images: int
    method: str
    trivial: float
    plain: float | None = None
    lead_low: float | None = None
    remark: str = ""

    def sentence(self) -> str:
        number = ("{:.0f}" if self.metric in ("h", "f1") else "{:.0f}%").format
        plain = "" if self.plain is None else f"A plain linear model gets {number(self.plain)}. "
        return (
            f"Expect {_IN_WORDS[self.metric].format(value=self.value)}. {self.likely(number)} "
            f"{plain}A guess that ignores the image gets {number(self.trivial)}. {self.remark}"
        ).rstrip()

    def likely(self, number: Callable[[float], str]) -> str:
        """A sentence on the interval, whose ends `number` words."""
        return (
            f"The true figure is likely {number(self.low)} to {number(self.high)}, as measured on "
            f"{counted(self.images, 'image')} by {self.method}."
        )

    def is_better_than(self, other: "Expected") -> bool:
        return self.value > other.value

    @property
    def is_no_better_than_trivial(self) -> bool:
        # A wide interval alone, as from a few images that were all right, is no sign of failure.
        least_lead = self.low - self.trivial if self.lead_low is None else self.lead_low
        return least_lead <= 0 and self.value < (self.trivial + 100) / 2

    def warning(self, cause: str = "") -> str | None:
        """Why not to rely on the model, if its score could be chance."""
        if not self.is_no_better_than_trivial:
            return None
        if self.plain is not None and self.plain > self.high:
            cause = "a plain linear model does better, so these settings train badly"
        elif self.metric == "h":
            cause = "the attributes say too little of how classes look, or too few are photographed"
        cause = cause or "the labels do not follow from the images, are mixed up, or are too few"
        # A low H can hide photographed classes that work well.
        scope = " FOR CLASSES WITHOUT PHOTOGRAPHS" if self.metric == "h" else ""
        return (
            f"DO NOT RELY ON THIS MODEL{scope}. It scores {self.value:.0f}, which is not clearly "
            f"better than a guess that ignores the image ({self.trivial:.0f}). "
            f"The likely cause is that {cause}."
        )


class HeldOut(NamedTuple):
    """The `rows` that were scored, and the group of each."""

    rows: np.ndarray
    groups: np.ndarray
    folds: int = 0  # Of a cross-validation; 0 for a test split.

    @property
    def method(self) -> str:
        return f"{self.folds}-fold cross-validation" if self.folds else "a test split"

    @property
    def worth(self) -> float:
        return CROSS_VALIDATED if self.folds else 1.0

    @property
    def worth_an_image(self) -> float:
        """How many independent images each one counts for, given the groups and folds."""
        return self.worth * len(set(self.groups.tolist())) / len(self.groups)


def wilson(percent: float, images: float) -> Interval:
    """Returns Wilson's 95% interval, which stays wide when a few images are all right."""
    share, pull = percent / 100, _Z**2 / images
    centre = (share + pull / 2) / (1 + pull)
    spread = _Z * np.sqrt(max(share * (1 - share), 0) / images + pull / (4 * images)) / (1 + pull)
    # Rounded, so that a perfect score lies within its own interval.
    low, high = np.clip(100 * np.array([centre - spread, centre + spread]), 0, 100).round(6)
    return float(low), float(high)


def effective_images(labels: np.ndarray, groups: np.ndarray) -> float:
    """How many independent images a class average is worth. A group counts as one."""
    weights = np.bincount(numbered(groups), class_weights(labels))
    return float(1 / np.square(weights).sum())
