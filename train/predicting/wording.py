"""An answer in words, for the terminal and for drawings."""

from typing import NamedTuple

from keras_attr.answers import Prediction
from keras_attr.core.kind import Kind
from keras_attr.reporting.confidence import Confidence


class Wording(NamedTuple):
    kind: Kind
    confidence: Confidence

    def in_full(self, prediction: Prediction) -> list[str]:
        ranked = [f"{chance:>9}  {label}" for label, chance in self._ranked(prediction)]
        return [*self.kind.describe(prediction), *ranked]

    def caption(self, prediction: Prediction) -> list[str]:
        """The answer without its runners-up, and without the guesses for an unknown image."""
        if prediction.unknown:
            return self.kind.describe(prediction)
        best = self._ranked(prediction)[: len(prediction.answers or ()) or 1]
        return self.kind.describe(prediction) or [
            f"{label}, {chance} sure" for label, chance in best
        ]

    def _ranked(self, prediction: Prediction) -> list[tuple[str, str]]:
        ranked = self.kind.ranked(prediction)
        return [(label, self.confidence.in_words(probability)) for label, probability in ranked]
