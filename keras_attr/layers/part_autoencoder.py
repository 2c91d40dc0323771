"""Each part as a mixture of prototypes."""

from typing import Any

import keras
from keras import ops

from keras_attr._types import Config, Shape, Tensor


@keras.saving.register_keras_serializable(package="keras_attr")
class PartAutoencoder(keras.layers.Layer):
    """Eq. 6–7: π_m = P_m·z_m, and z_m ≈ D_mᵀ·π_m.

    `part_features` `[N, parts, C]` gives `code` `[N, parts, prototypes]` and `reconstruction`
    `[N, parts, C]`. Only a loss on the reconstruction trains D, and `PartEncoder` adds that one.

    >>> code, reconstruction = PartAutoencoder(prototypes=16)(np.ones((2, 4, 8)))
    >>> code.shape, reconstruction.shape
    (TensorShape([2, 4, 16]), TensorShape([2, 4, 8]))

    Args:
        prototypes: K.
        softmax: make each π_m a probability vector. Eq. 6 itself is linear.
        l2: the weight of Eq. 8's penalties on P and D.
    """

    def __init__(
        self, prototypes: int = 16, softmax: bool = False, l2: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if prototypes < 1:
            raise ValueError(f"prototypes must be at least 1. Received: {prototypes}")
        self.prototypes = prototypes
        self.softmax = softmax
        self.l2 = l2
        self.input_spec = keras.InputSpec(ndim=3)

    def build(self, part_features_shape: Shape) -> None:
        _, parts, channels = part_features_shape
        self.projection, self.dictionary = (
            self.add_weight(
                (parts, self.prototypes, channels),
                keras.initializers.RandomNormal(0, 0.5 * channels**-0.5),
                regularizer=keras.regularizers.L2(self.l2) if self.l2 else None,
                name=name,
            )
            for name in ("projection", "dictionary")
        )

    def call(self, part_features: Tensor) -> tuple[Tensor, Tensor]:
        code = ops.einsum("nmc,mkc->nmk", part_features, self.projection)
        if self.softmax:
            code = ops.softmax(code, axis=-1)
        return code, ops.einsum("nmk,mkc->nmc", code, self.dictionary)

    def get_config(self) -> Config:
        return super().get_config() | {
            "prototypes": self.prototypes,
            "softmax": self.softmax,
            "l2": self.l2,
        }
