"""The space that source and target attributes share."""

from typing import Any

import keras
from keras import ops

from keras_attr._types import Config, Shape, Tensor


@keras.saving.register_keras_serializable(package="keras_attr")
class SharedEmbedding(keras.layers.Layer):
    """Eq. 1 of attribute transfer: X′ = X·W_shared + b, from `[N, D]` to `[N, units]`.

    >>> SharedEmbedding(8)(np.ones((2, 5))).shape
    TensorShape([2, 8])
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if units < 1:
            raise ValueError(f"units must be at least 1. Received: {units}")
        self.units = units

    def build(self, features_shape: Shape) -> None:
        self.kernel = self.add_weight((features_shape[-1], self.units), "glorot_uniform")
        self.bias = self.add_weight((self.units,), "zeros")

    def call(self, features: Tensor) -> Tensor:
        return ops.matmul(features, self.kernel) + self.bias

    def get_config(self) -> Config:
        return super().get_config() | {"units": self.units}
