"""Gives each pixel a class. As in `embedding`, a call runs in NumPy or in a graph."""

import dataclasses
from typing import ClassVar

import numpy as np

from keras_attr._types import Answer, Ops
from keras_attr.dense.decoder import Decoder
from keras_attr.dense.head import DenseHead
from keras_attr.heads import grids
from keras_attr.heads.embedding import Dense, Views
from keras_attr.heads.novelty import NoveltyScorer
from keras_attr.heads.structure import stored_as
from keras_attr.preprocessing.tiling import extent_of
from keras_attr.regions import UNLABELLED


@stored_as("MaskAnswers")
@dataclasses.dataclass(frozen=True)
class MaskAnswers:
    """The `mask` covers the canvas, and is 255 beside the image."""

    decoder: Decoder
    novelty: NoveltyScorer

    def __call__(self, views: Views, ops: Ops = np) -> Answer:
        size, (_, height, width, _) = views["image_size"], views["canvas"].shape
        logits = ops.transpose(self.decoder(views["patches"], views["canvas"], ops), (0, 3, 1, 2))
        logits = grids.planes_enlarged(logits, height, width, ops)
        classes, is_best = grids.best_along(logits, 1, ops)
        inside = grids.within(extent_of(size, (width, height), ops), height, width, 1, ops)
        pixels = ops.sum(is_best * inside[:, None], axis=(2, 3))
        answer = self.novelty(views["summary"], ops)
        return answer | {
            "mask": grids.cast(inside * classes + (1 - inside) * UNLABELLED, "int32", ops),
            "areas": pixels / ops.sum(pixels, axis=1, keepdims=True),
            "image_size": size,
            "review": answer["unknown"],
        }

    def after(self, of_patches: Dense, of_colours: Dense) -> "MaskAnswers":
        return dataclasses.replace(self, decoder=self.decoder.after(of_patches, of_colours))


@dataclasses.dataclass(frozen=True)
class MaskHead(DenseHead):
    kind: ClassVar[str] = "masks"
