"""A nearest mean on the first backbone alone. Where it is sure, the second one need not run."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr._types import Ops, Tensor
from keras_attr.heads.embedding import Blend, Views, first_backbone_views, softmax
from keras_attr.heads.novelty import NoveltyScorer
from keras_attr.heads.structure import stored_as
from keras_attr.rows import floats

NEVER_SURE = 2.0


class Opinion(NamedTuple):
    is_sure: Tensor
    logits: Tensor
    unknown_score: Tensor


@stored_as("FirstOpinion")
@dataclasses.dataclass(frozen=True)
class FirstOpinion:
    """It is sure of an image that is not `novelty`'s unknown, from the probability `least_sure`.

    `score_ratio` brings its unknown score to the scale of the whole model's.
    """

    blend: Blend
    vectors: Tensor
    scale: Tensor
    novelty: NoveltyScorer
    least_sure: Tensor
    score_ratio: Tensor

    @property
    def is_ever_sure(self) -> bool:
        return bool(self.least_sure[0] <= 1)

    def __call__(self, views: Views, ops: Ops = np) -> Opinion:
        views = first_backbone_views(views)
        cosines = self.blend(views, ops) @ ops.transpose(self.vectors)
        logits, novelty = self.scale * cosines, self.novelty(views["summary"], ops, cosines)
        confidence = ops.where(novelty["unknown"], 0.0, ops.max(softmax(logits, ops), axis=1))
        unknown_score = novelty["unknown_score"] * self.score_ratio
        return Opinion(confidence >= self.least_sure, logits, unknown_score)

    def silenced(self, names: Sequence[str]) -> "FirstOpinion":
        """Returns a copy that is never sure, but keeps its place in a traced graph."""
        vectors = np.zeros((len(names), self.vectors.shape[1]), np.float32)
        return dataclasses.replace(self, vectors=vectors, least_sure=floats([NEVER_SURE]))
