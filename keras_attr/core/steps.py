"""What a fit may add to its recipe, such as a second backbone, and whether that is worth it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from keras_attr.evaluation.expected import Expected
from keras_attr.evaluation.gate import Change, Metric, Record

if TYPE_CHECKING:
    from keras_attr.core.dataset import Dataset

_Predictions = TypeVar("_Predictions")

_LEAST_GAIN = 0.05  # Of the loss. Less is not worth a slower model.
_FULL_SCORE, _SURELY_HIGH = 99.0, 93.0
_Z = 1.96


class Step(NamedTuple):
    """One addition to a recipe.

    Attributes:
        name: completes "It tried …".
        apply: from a data set and a `FitRecipe`, to the recipe with the step. It gives None if the
            step does not suit them, and may raise `NoNetwork`.
        trust: the step is kept unless its gain is this many standard errors short. Few images
            cannot show a usual gain, so the benefit of the doubt goes to what usually helps.
        cost: a sentence on what it costs once it is kept.
        encodes_again: so a large set tries it on a sample first.
        is_required: it is kept whatever it scores.
    """

    name: str
    apply: "Callable[[Dataset, Any], Any]"
    trust: float
    cost: str
    encodes_again: bool = False
    is_required: bool = False

    def is_worth_it(self, without: Record, with_it: Record, metric: Metric) -> bool:
        change = Change.between(without, with_it, metric)
        if self.is_required or not change:
            return True
        gain = change.difference * np.sign(metric.score(0) - metric.score(1))
        standard_error = (change.high - change.low) / (2 * _Z)
        loss = abs(change.before - metric.score(0))
        return bool(gain + self.trust * standard_error > _LEAST_GAIN * loss)


@dataclasses.dataclass(frozen=True)
class StepResult:
    """`before` and `after` are cross-validated scores, on a sample of `trial_images` if given."""

    name: str
    kept: bool
    before: float | None
    after: float | None
    cost: str
    trial_images: int | None = None

    def sentence(self) -> str:
        if self.before is None or self.after is None:
            return f"It added {self.name}, with too few images to measure the gain. {self.cost}"
        sample = f" on {self.trial_images} of the images" if self.trial_images else ""
        verdict = f"It is kept. {self.cost}" if self.kept else "It is left out."
        return (
            f"It tried {self.name}{sample}, which took the cross-validated score from "
            f"{self.before:.3g} to {self.after:.3g}. {verdict}"
        )


def leaves_room(expected: Expected | None) -> bool:
    """An error can always fall, and a percentage is full only if enough images say so."""
    if expected is None or expected.metric == "mae":
        return True
    return expected.value < _FULL_SCORE or expected.low < _SURELY_HIGH


def picked_by_row(options: Sequence[_Predictions], choices: np.ndarray) -> _Predictions:
    """Merges dataclasses whose arrays have a row an image. `choices` index `options`."""
    first: Any = options[0]
    rows = np.arange(len(choices))
    arrays = {
        name: np.stack([getattr(option, name) for option in options])[choices, rows]
        for name, value in vars(first).items()
        if isinstance(value, np.ndarray)
    }
    merged: _Predictions = dataclasses.replace(first, **arrays)
    return merged
