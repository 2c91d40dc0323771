"""Which channels make up each part."""

from typing import Any

import keras
from keras import ops

from keras_attr._types import Config, Shape, Tensor
from keras_attr.layers._norms import standardize


@keras.saving.register_keras_serializable(package="keras_attr")
class ChannelGrouping(keras.layers.Layer):
    """G of Eq. 1: feature maps `[N, H, W, C]` to channel weights `[N, parts, C]`.

    A fully connected layer on the pooled map. Its bias is one vector a part, which
    `LDVA.adapt` sets by clustering; its kernel starts at zero and learns what varies by image.
    With `by_image=False` there is no kernel, whose size is parts · C².

    >>> ChannelGrouping(parts=4)(np.ones((2, 7, 7, 8))).shape
    TensorShape([2, 4, 8])
    """

    def __init__(self, parts: int = 4, by_image: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if parts < 1:
            raise ValueError(f"parts must be at least 1. Received: {parts}")
        self.parts = parts
        self.by_image = by_image
        self.input_spec = keras.InputSpec(ndim=4)

    def build(self, maps_shape: Shape) -> None:
        channels = maps_shape[-1]
        self.part_vectors = self.add_weight(
            (self.parts, channels), keras.initializers.RandomNormal(0, channels**-0.5)
        )
        if self.by_image:
            self.kernel = self.add_weight((channels, self.parts * channels), "zeros")

    def call(self, maps: Tensor) -> Tensor:
        channels = maps.shape[-1]
        if not self.by_image:
            return ops.zeros_like(maps[:, 0, :1]) + self.part_vectors
        # Dividing by C makes one optimiser step on the kernel no larger than one on the bias.
        pooled = standardize(ops.mean(maps, axis=(1, 2))) / channels
        offsets = ops.reshape(ops.matmul(pooled, self.kernel), (-1, self.parts, channels))
        return offsets + self.part_vectors

    def get_config(self) -> Config:
        return super().get_config() | {"parts": self.parts, "by_image": self.by_image}
