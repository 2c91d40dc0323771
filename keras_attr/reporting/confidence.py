"""Words a probability for people, and claims no more than a model's held-out images can show."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from keras_attr.evaluation.expected import wilson


class Confidence(NamedTuple):
    """Percentages outside `least` to `most` are shown as "under 9%" or "over 91%".

    Even if all 40 held-out images were right, that would show only that a model is right more
    than 91% of the time. The pages follow the same rule, in `serve.words.js`.
    """

    held_out: int
    least: int
    most: int

    @classmethod
    def of(cls, run: Mapping[str, Any]) -> "Confidence":
        """From a run's results, or from the part of them that its model keeps."""
        held_out = (run.get("expected") or {}).get("images", 0)
        most = max(math.floor(wilson(100, held_out)[0]), 50) if held_out else 50
        return cls(held_out, min(100 - most, 10), most)

    def in_words(self, probability: float) -> str:
        percent = 100 * probability
        if percent > self.most:
            return f"over {self.most}%"
        return f"under {self.least}%" if percent < self.least else f"{percent:.0f}%"
