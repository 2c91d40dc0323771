"""Raises the score of patches that look like a known defect, and names its kind.

Only an image's few worst patches are compared, so this takes hardly any time. As in `embedding`,
a call runs in NumPy or in a graph.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from keras_attr._types import Ops, Tensor
from keras_attr.heads import grids
from keras_attr.heads.embedding import softmax
from keras_attr.heads.structure import stored_as
from keras_attr.rows import unit_rows

WORST_PATCHES, SUSPECTS, EXAMPLES_A_DEFECT = 3, 16, 4
_GAIN, _SHARPNESS = 1.5, 20.0
_MOST_SHARE = 0.99  # So that a kind's probability stays below that of a defect.


@stored_as("Suspects")
class Suspects(NamedTuple):
    """Each image's worst patches: `features` `[N, S, F]` and `heat` `[N, S]`, the worst first.

    The features say what a patch shows, and how it differs from the nearest good one.
    """

    features: Tensor
    heat: Tensor

    @classmethod
    def of(cls, points: Tensor, nearest: Tensor, heat: Tensor, ops: Ops = np) -> "Suspects":
        """From points `[N, P, D]` and their heat `[N, P]`, which is 0 off the part."""
        heat, places = grids.largest(heat, min(SUSPECTS, heat.shape[1]), ops)
        points, nearest = (grids.gathered(values, places, ops) for values in (points, nearest))
        halves = [unit_rows(points, ops), unit_rows(points - nearest, ops)]
        is_on_part = grids.cast(heat > 0, "float32", ops)[..., None]
        return cls(ops.concatenate(halves, axis=2) * is_on_part * 0.5**0.5, heat)

    def take(self, rows: np.ndarray) -> "Suspects":
        return Suspects(self.features[rows], self.heat[rows])

    def joined(self, *more: "Suspects") -> "Suspects":
        return Suspects(*map(np.concatenate, zip(self, *more, strict=True)))


@stored_as("KnownDefects")
@dataclasses.dataclass(frozen=True)
class KnownDefects:
    """The first of the `defects` is blank, so that no array is empty.

    Attributes:
        good, defects: each image's suspects. A good one's were found without its own group.
        good_groups, groups: of those images. −1 marks a good one that was taught.
        examples: `[defects, EXAMPLES_A_DEFECT, F]`, the patches that show each defect.
        kinds: `[defects, 1 + names]`, one-hot. The first column is for a defect without a name.
        scale: `[1]`, which brings the raised scores to the units of the plain ones.
        least_likeness: `[1]`, to a kind's examples, below which a defect does not get its name.
    """

    good: Suspects
    good_groups: Tensor
    defects: Suspects
    groups: Tensor
    examples: Tensor
    kinds: Tensor
    scale: Tensor
    least_likeness: Tensor

    def __call__(self, suspects: Suspects, ops: Ops = np) -> tuple[Tensor, Tensor]:
        """Each image's raised score, and a weight for each kind, of which the first is 1."""
        to_defects = likeness(suspects.features, self.examples, ops)
        to_good = ops.max(likeness(suspects.features, self.good.features, ops), axis=2)
        score = self.scale * raised(suspects.heat, ops.max(to_defects, axis=2), to_good, ops)

        first = self.kinds[0]  # The blank defect has no name.
        by_kind = ops.max((1 + to_defects[:, :EXAMPLES_A_DEFECT, :, None]) * self.kinds, axis=2)
        to_beat = ops.maximum(ops.mean(to_good[:, :EXAMPLES_A_DEFECT], axis=1), self.least_likeness)
        by_kind = ops.maximum(ops.mean(by_kind, axis=1), (1 + to_beat[:, None]) * first)
        shares = softmax(_SHARPNESS * by_kind, ops)
        return score, ops.maximum(_MOST_SHARE * shares, first)


def likeness(features: Tensor, others: Tensor, ops: Ops = np) -> Tensor:
    """`[N, S, images]`: each patch's cosine with the most alike of each other image's."""
    count, each, width = (ops.shape(others)[axis] for axis in range(3))
    cosines = ops.tensordot(features, ops.transpose(ops.reshape(others, (-1, width))), 1)
    return ops.max(ops.reshape(cosines, (-1, features.shape[1], count, each)), axis=3)


def raised(heat: Tensor, to_defects: Tensor, to_good: Tensor, ops: Ops = np) -> Tensor:
    return worst_of(heat * ops.exp(_GAIN * (to_defects - to_good)), ops)


def worst_of(heat: Tensor, ops: Ops = np) -> Tensor:
    return ops.mean(ops.sort(heat, axis=1)[:, -WORST_PATCHES:], axis=1)
