"""The head that finds defects: a patch is as bad as it is far from every good patch.

As in `embedding`, a call runs in NumPy or in a graph.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from keras_attr._types import Answer, Ops, Tensor
from keras_attr.answers import Explanation, Outputs
from keras_attr.core.head import HeadMetadata
from keras_attr.evaluation.policy import Policy
from keras_attr.heads.embedding import Dense, Views, sigmoid
from keras_attr.heads.novelty import Anchors, NoveltyScorer
from keras_attr.heads.structure import stored_as
from keras_attr.kinds.defects.known import KnownDefects, Suspects, worst_of
from keras_attr.kinds.defects.threshold import USUAL_FALSE_ALARMS, GoodScores
from keras_attr.preprocessing.framing import WHOLE, Window, resampling
from keras_attr.rows import place_of_least

GOOD, DEFECT = "good", "defect"
_PATCHES_AT_ONCE = 1024
_BLUR = 0.7  # In patches.
_STEEPNESS = 12.0  # Of the two labels' probabilities, which only order them.


@stored_as("PatchBank")
@dataclasses.dataclass(frozen=True)
class PatchBank:
    """Patches of good images, and the space in which others are compared with them.

    Attributes:
        space: takes a patch to where distances are measured.
        foreground: is positive for the patches of the part. The others do not count.
        patches: `[M, D]`, good ones, in that space.
        tolerance: from a good patch, how far others usually lie, where 1 is the mean of all.
    """

    space: Dense
    foreground: Dense
    patches: Tensor
    tolerance: Dense

    def placed(self, patches: Tensor, ops: Ops = np) -> tuple[Tensor, Tensor]:
        """From `[N, H, H, C]`: each patch in the space, and whether it counts."""
        side = patches.shape[1]
        flat = ops.reshape(patches, (-1, patches.shape[3]))
        counts = inside(patches, self.foreground, ops) > 0
        points = flat @ self.space.kernel + self.space.bias
        return ops.reshape(points, (-1, side * side, ops.shape(points)[1])), counts

    def nearest(self, points: Tensor, ops: Ops = np) -> Tensor:
        """The nearest good patch to each of `[N, P, D]`."""
        lengths, found = ops.sum(self.patches * self.patches, axis=1), []
        for start in range(0, points.shape[1], _PATCHES_AT_ONCE):
            some = points[:, start : start + _PATCHES_AT_ONCE]
            nearest = place_of_least((-2 * some) @ ops.transpose(self.patches) + lengths, ops)
            found.append(ops.take(self.patches, nearest, axis=0))
        return ops.concatenate(found, axis=1)

    def inspected(
        self, points: Tensor, nearest: Tensor, counts: Tensor, ops: Ops = np
    ) -> tuple[Tensor, Suspects]:
        """Each image's heat map, and its worst patches."""
        heat = heat_of(self.distances(points, nearest, ops), counts, ops)
        on_part = ops.reshape(ops.where(counts, heat, 0.0), (-1, points.shape[1]))
        return heat, Suspects.of(points, nearest, on_part, ops)

    def distances(self, points: Tensor, nearest: Tensor, ops: Ops = np) -> Tensor:
        """In units of the nearest patch's tolerance."""
        usual = ops.maximum(nearest @ self.tolerance.kernel + self.tolerance.bias, 0.0) + 0.5
        return ops.sum(ops.square(points - nearest), axis=-1) / usual[..., 0]


@stored_as("DefectAnswers")
@dataclasses.dataclass(frozen=True)
class DefectAnswers:
    """Scores and heat maps are in units of the `threshold`. The bank has seen only the `window`.

    An empty belt has no bad patch, and yet it is no good part. So an image is a defect too if it is
    unknown, or if the foreground covers less of it than the share `least_area`.
    """

    bank: PatchBank
    threshold: Tensor
    novelty: NoveltyScorer
    least_area: Tensor
    window: Window = WHOLE
    known: KnownDefects | None = None  # Format 3 has none.

    def __call__(self, views: Views, ops: Ops = np) -> Answer:
        points, counts = self.bank.placed(views["patches"], ops)
        heat, suspects = self.bank.inspected(points, self.bank.nearest(points, ops), counts, ops)
        score, weights = score_of(heat, ops), np.ones(1, np.float32)
        if self.known:
            raised, weights = self.known(suspects, ops)
            heat = heat * ops.maximum(raised / (score + 1e-9), 1.0)[:, None, None]
            score = ops.maximum(score, raised)
        heat, score = heat / self.threshold, score / self.threshold
        answer = self.novelty(views["summary"], ops)
        strangeness = self.novelty.least / ops.maximum(1 - answer["unknown_score"], 0.05)
        area = ops.mean(ops.where(counts, 1.0, 0.0), axis=(1, 2))
        absence = ops.maximum(strangeness, self.least_area / ops.maximum(area, self.least_area / 4))
        score = ops.maximum(score, ops.where(absence > 1, absence, 0.0))
        excess = (score - 1)[:, None]
        chance = sigmoid(_STEEPNESS * excess, ops)
        heat_map = self._over_whole_image(heat, ops)
        return answer | {
            "scores": ops.concatenate([-excess, excess + weights - 1], axis=1),
            "probabilities": ops.concatenate([1 - chance, chance * weights], axis=1),
            "review": answer["unknown"],
            "defect": score > 1,
            "defect_score": score,
            "heat_map": heat_map,
            "attention": heat_map[:, None],
        }

    def _over_whole_image(self, heat: Tensor, ops: Ops) -> Tensor:
        (left, top, right, bottom), side = self.window, heat.shape[1]
        if self.window == WHOLE:
            return heat
        rows, columns = (
            resampling(
                side,
                math.ceil(side / (end - start)),
                -start / (end - start),
                (1 - start) / (end - start),
            )
            for start, end in ((top, bottom), (left, right))
        )
        return ops.matmul(ops.matmul(rows, heat), columns.T)


@dataclasses.dataclass(frozen=True)
class Defects:
    """The head of a model of defects. Its anchors are good images' summaries.

    `kinds` are the names of known defects. Format 3 has no `good_scores`.
    """

    finder: DefectAnswers
    taught: Mapping[str, str] = dataclasses.field(default_factory=dict)
    kinds: Sequence[str] = ()
    good_scores: GoodScores | None = None
    false_alarms: float = USUAL_FALSE_ALARMS
    policy: Policy = dataclasses.field(default_factory=Policy)
    text_fusion: None = None
    kind: ClassVar[str] = "defects"

    @property
    def names(self) -> list[str]:
        return [GOOD, DEFECT, *self.kinds]

    @property
    def anchors(self) -> Anchors:
        return Anchors(self.finder.novelty.anchors, [""] * len(self.finder.novelty.anchors))

    @property
    def unknown_below(self) -> float:
        return float(self.finder.novelty.least[0])

    def answers(self) -> DefectAnswers:
        return self.finder

    def metadata(self) -> HeadMetadata:
        scores = self.good_scores and self.good_scores._asdict()
        return HeadMetadata.of_head(
            self, settings={"good_scores": scores, "false_alarms": self.false_alarms}
        )

    @classmethod
    def of(cls, metadata: HeadMetadata, finder: DefectAnswers) -> "Defects":
        stored = metadata.settings.get("good_scores")
        percent = metadata.settings.get("false_alarms", USUAL_FALSE_ALARMS)
        scores = GoodScores(**stored) if stored else None
        return cls(finder, metadata.taught, metadata.classes[2:], scores, percent)

    def explain(self, outputs: Outputs) -> tuple[Explanation, None]:
        winner = DEFECT if outputs["defect"] else GOOD
        return Explanation(winner, heat_map=outputs["heat_map"]), None


def inside(patches: Tensor, foreground: Dense, ops: Ops = np) -> Tensor:
    """`[N, H, H]`, positive on the part. Its neighbours outvote a speck of dust, or a hole."""
    side = patches.shape[1]
    along = ops.reshape(patches, (-1, patches.shape[3])) @ foreground.kernel + foreground.bias
    near = (_offsets(side) <= 1).astype(np.float32)
    return _both_ways(
        near / near.sum(axis=1, keepdims=True), ops.reshape(along, (-1, side, side)), ops
    )


def heat_of(distances: Tensor, counts: Tensor, ops: Ops = np) -> Tensor:
    """Returns the distances as a smoothed map `[N, H, H]`, which is 0 off the part."""
    side = counts.shape[1]
    blur = np.exp(-0.5 * (_offsets(side) / _BLUR) ** 2).astype(np.float32)
    counted = ops.where(counts, ops.reshape(distances, (-1, side, side)), 0.0)
    return _both_ways(blur / blur.sum(axis=1, keepdims=True), counted, ops)


def score_of(heat: Tensor, ops: Ops = np) -> Tensor:
    return worst_of(ops.reshape(heat, (-1, heat.shape[1] * heat.shape[2])), ops)


def _offsets(side: int) -> np.ndarray:
    return abs(np.arange(side)[:, None] - np.arange(side))


def _both_ways(weights: np.ndarray, grids: Tensor, ops: Ops) -> Tensor:
    return ops.matmul(ops.matmul(weights, grids), weights.T)
