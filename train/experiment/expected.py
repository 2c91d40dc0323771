"""The one figure that a run leads with."""

import dataclasses

_IN_WORDS = {
    "class_average": "{value:.0f}% of new images to get the right class, averaged over classes",
    "h": "H {value:.0f} on new images, the harmonic mean of the accuracy on classes with and "
    "without training images",
    "f1": "an F-measure of {value:.0f} on new images, averaged over tags",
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

    def sentence(self) -> str:
        plain = "" if self.plain is None else f"a plain linear model gets {self.plain:.0f} and "
        return (
            f"Expect {_IN_WORDS[self.metric].format(value=self.value)} (likely {self.low:.0f} to "
            f"{self.high:.0f}, from {self.images:,} images by {self.method}); "
            f"{plain}ignoring the image gets {self.trivial:.0f}."
        )

    @property
    def is_no_better_than_trivial(self) -> bool:
        # A wide interval alone, as from a few images that were all right, is no sign of failure.
        least_lead = self.low - self.trivial if self.lead_low is None else self.lead_low
        return least_lead <= 0 and self.value < (self.trivial + 100) / 2
