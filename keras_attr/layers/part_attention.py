"""Where each part is, and what it looks like."""

from typing import Any

import keras
from keras import ops

from keras_attr._types import Config, Tensor
from keras_attr.heads.embedding import ATTENTION_SHARPNESS, ATTENTION_THRESHOLD
from keras_attr.layers._norms import standardize


@keras.saving.register_keras_serializable(package="keras_attr")
class PartAttention(keras.layers.Layer):
    """Eq. 1–2: A_m = sigmoid(Σ_c G_mc·E_c), and z_m pools E under A_m.

    Call it with `maps` `[N, H, W, C]` and `grouping` `[N, parts, C]`. It gives `attention`
    `[N, parts, H, W]` and `part_features` `[N, parts, C]`.

    >>> maps = np.ones((2, 7, 7, 8))
    >>> attention, part_features = PartAttention()(maps, ChannelGrouping(4)(maps))
    >>> attention.shape, part_features.shape
    (TensorShape([2, 4, 7, 7]), TensorShape([2, 4, 8]))

    Args:
        normalize: standardise each part's logits over positions, light what stands out, and pool
            by a weighted mean. A map then cannot vanish. `False` gives the equations as printed.
        threshold: by how many deviations a position must stand out. More makes smaller parts.
    """

    def __init__(
        self, normalize: bool = True, threshold: float = ATTENTION_THRESHOLD, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.normalize = normalize
        self.threshold = threshold

    def call(self, maps: Tensor, grouping: Tensor) -> tuple[Tensor, Tensor]:
        if len(maps.shape) != 4 or None in tuple(maps.shape[1:]):
            raise ValueError(f"maps must be [N, H, W, C] with known sides. Received: {maps.shape}")
        _, height, width, channels = maps.shape
        cells = ops.reshape(maps, (-1, height * width, channels))
        # In half precision, attention that is faint everywhere would sum to zero.
        logits = ops.cast(ops.einsum("nmc,npc->nmp", grouping, cells), "float32")
        if self.normalize:
            attention = ops.sigmoid(ATTENTION_SHARPNESS * (standardize(logits) - self.threshold))
            weights = attention / ops.sum(attention, axis=-1, keepdims=True)
        else:
            attention = weights = ops.sigmoid(logits)
        shape = (-1, grouping.shape[1], height, width)
        attention = ops.cast(ops.reshape(attention, shape), cells.dtype)
        return attention, ops.matmul(ops.cast(weights, cells.dtype), cells)

    def get_config(self) -> Config:
        return super().get_config() | {"normalize": self.normalize, "threshold": self.threshold}
