"""Tells an image that is unlike every class.

The backbone's summary keeps other things far away, where a head that was trained on birds alone
maps any image to some bird. But only the weighed views tell one more kind of road sign from those
that are known, so a model that has them asks both.
"""

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from keras_attr._types import Answer, Ops, Tensor
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.embedding import Dense
from keras_attr.heads.structure import stored_as
from keras_attr.rows import floats, thinned, unit_rows

NEVER_UNKNOWN = -2.0  # Below any cosine.
UNKNOWN_SHARE = 0.05
EMBEDDING_SHARE = 2 / 3
_MOST_TAG_ANCHORS = 500
_SCENE_RIDGE = 0.02
_CROPS_TAKEN_FOR_SCENES = 0.01


class Anchors(NamedTuple):
    """Summaries that known images lie near. Each is removed with its owner, a class."""

    vectors: np.ndarray
    owners: list[str]  # Empty for an anchor of no class.

    @classmethod
    def of_classes(
        cls, summaries: np.ndarray, labels: np.ndarray, names: Sequence[str]
    ) -> "Anchors":
        return cls(anchors_of(summaries, labels), [names[label] for label in np.unique(labels)])

    @classmethod
    def of_images(cls, summaries: np.ndarray) -> "Anchors":
        """Takes a sample of the summaries as anchors, for images that form no classes."""
        some = unit_rows(thinned(summaries, _MOST_TAG_ANCHORS).astype(np.float32))
        return cls(some, [""] * len(some))

    @classmethod
    def none(cls, width: int) -> "Anchors":
        return cls(np.zeros((1, width), np.float32), [""])

    def without(self, owners: Collection[str]) -> "Anchors":
        kept = [row for row, owner in enumerate(self.owners) if owner not in owners]
        if not kept:
            return Anchors.none(self.vectors.shape[1])
        return Anchors(self.vectors[kept], [self.owners[row] for row in kept])

    def joined(self, more: "Anchors") -> "Anchors":
        return Anchors(np.concatenate([self.vectors, more.vectors]), self.owners + more.owners)


@stored_as("Strangers")
@dataclasses.dataclass(frozen=True)
class NoveltyScorer:
    """An image is unknown if its familiarity is below `least`. See `Calibration` for the share.

    A model of cut-out boxes has `scene`, which is positive for a whole photograph's unit summary.
    """

    anchors: Tensor
    least: Tensor
    looks_share: Tensor | None = None
    scene: Dense | None = None

    @classmethod
    def of(cls, anchors: Anchors, unknown_below: float | None) -> "NoveltyScorer":
        least = NEVER_UNKNOWN if unknown_below is None else unknown_below
        return cls(floats(anchors.vectors), floats([least]))

    def __call__(self, summary: Tensor, ops: Ops = np, cosines: Tensor | None = None) -> Answer:
        direction = unit_rows(summary, ops)
        best = ops.max(direction @ ops.transpose(self.anchors), axis=1)
        if self.looks_share is not None:
            best = combined_familiarity(best, ops.max(cosines, axis=1), self.looks_share, ops)
        if self.scene is not None:
            is_scene = (direction @ self.scene.kernel + self.scene.bias)[:, 0] > 0
            best = ops.where(is_scene, 0.0, best)
        return {"unknown": best < self.least, "unknown_score": ops.maximum(1 - best, 0.0)}


def fit_scene_detector(crops: np.ndarray, scenes: np.ndarray) -> Dense:
    """Tells whole photographs from the boxes that were cut out of them, by their summaries.

    A photograph holds the same things as its boxes, so it lies near their anchors too.
    """
    crops = unit_rows(thinned(crops, _MOST_TAG_ANCHORS))
    scenes = unit_rows(scenes)
    spread = np.concatenate([crops - crops.mean(axis=0), scenes - scenes.mean(axis=0)])
    covariance = spread.T @ spread / len(spread) + _SCENE_RIDGE * np.eye(spread.shape[1])
    kernel = np.linalg.solve(covariance, scenes.mean(axis=0) - crops.mean(axis=0))
    midpoint = (np.median(crops @ kernel) + np.median(scenes @ kernel)) / 2
    threshold = max(midpoint, np.quantile(crops @ kernel, 1 - _CROPS_TAKEN_FOR_SCENES))
    return Dense(floats(kernel[:, None]), floats([-threshold]))


def held_out_familiarity(summaries: np.ndarray, train: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns the familiarity of `rows`, with the images of `train` as anchors."""
    return familiarity(summaries[rows], Anchors.of_images(summaries[train]).vectors)


def anchors_of(summaries: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each photographed class's mean summary, at unit length."""
    return ClassTable.of_means(unit_rows(summaries.astype(np.float32)), labels, "cosine").vectors


def familiarity(summaries: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Each summary's best cosine with an anchor."""
    table = ClassTable(anchors, np.zeros(len(anchors), np.float32))
    return table.best(unit_rows(summaries.astype(np.float32)))[1]


def combined_familiarity(
    by_summary: Tensor, by_embedding: Tensor, share: Tensor, ops: Ops = np
) -> Tensor:
    """The weighted geometric mean of two best cosines, so that either can call an image strange."""
    return ops.maximum(by_summary, 1e-4) ** (1 - share) * ops.maximum(by_embedding, 1e-4) ** share


def fit_threshold(familiar: np.ndarray) -> float | None:
    """Returns the familiarity below which `UNKNOWN_SHARE` of new images will lie."""
    if not len(familiar):
        return None
    if len(familiar) >= 1 / UNKNOWN_SHARE:
        return float(np.quantile(familiar, UNKNOWN_SHARE, method="weibull"))
    # Too few for that quantile, so stay well below the worst of them.
    return float(familiar.min() - abs(familiar.min()) / 2)
