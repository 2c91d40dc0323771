"""The SigLIP family, whose summary of an image can be compared with text."""

import keras
from keras import ops

from keras_attr._types import Tensor
from keras_attr.backbones.family import Family


class Siglip(Family):
    """Gives the patches' tokens row by row, and their pooled summary. It has no class token."""

    name = "siglip"
    is_transformer = True

    def owns(self, network: keras.Model) -> bool:
        return network.name == self.name

    def pixel_norm(self, network: keras.Model) -> str:
        return "signed"

    def features(self, network: keras.Model, outputs: Tensor, size: int) -> tuple[Tensor, Tensor]:
        tokens, summary = outputs
        side = round(tokens.shape[1] ** 0.5)
        return ops.reshape(tokens, (-1, side, side, tokens.shape[-1])), summary
