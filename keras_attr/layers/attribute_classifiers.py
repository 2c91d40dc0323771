"""One unit-norm linear classifier an attribute."""

from typing import Any

import keras
from keras import ops

from keras_attr._types import Config, Shape, Tensor
from keras_attr.layers._norms import unit_length


@keras.saving.register_keras_serializable(package="keras_attr")
class AttributeClassifiers(keras.layers.Layer):
    """Eq. 2 of attribute transfer before its sigmoid: X′·W, from `[N, M]` to `[N, attributes]`.

    >>> AttributeClassifiers(3)(np.ones((2, 8))).shape
    TensorShape([2, 3])
    """

    def __init__(
        self, attributes: int, kernel_initializer: Any = "glorot_uniform", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if attributes < 1:
            raise ValueError(f"attributes must be at least 1. Received: {attributes}")
        self.attributes = attributes
        self.kernel_initializer = kernel_initializer

    def build(self, embedding_shape: Shape) -> None:
        self.kernel = self.add_weight(
            (embedding_shape[-1], self.attributes), self.kernel_initializer
        )

    @property
    def classifiers(self) -> Tensor:
        """W, `[M, attributes]`, with columns of unit length."""
        return unit_length(self.kernel, axis=0)

    def call(self, embedding: Tensor) -> Tensor:
        return ops.matmul(embedding, self.classifiers)

    def get_config(self) -> Config:
        initializer = self.kernel_initializer
        if not isinstance(initializer, str | dict):
            initializer = keras.initializers.serialize(initializer)
        return super().get_config() | {
            "attributes": self.attributes,
            "kernel_initializer": initializer,
        }
