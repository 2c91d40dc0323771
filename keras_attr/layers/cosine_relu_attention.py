"""Which source attributes each target attribute draws on."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attr._types import Config, Tensor
from keras_attr.layers._norms import unit_length

_SMALLEST_TOTAL = 1e-6


@keras.saving.register_keras_serializable(package="keras_attr")
class CosineReluAttention(keras.layers.Layer):
    """Eq. 3 of attribute transfer: W_att = ReLU(cosine), with each row scaled to sum to 1.

    Call it with target classifiers `[M, K]` and source classifiers `[M, L]`; it gives `[K, L]`.
    A target that resembles no source, for which the equation divides by zero, weights all alike.
    Both inputs are weights, so call it inside a layer or a model, as `TransferClassifier` does.

    >>> CosineReluAttention()(np.array([[1.0], [0.0]]), np.eye(2)).numpy().tolist()
    [[1.0, 0.0]]

    Args:
        own_columns: for each target, its own column among the sources, or −1. It gets no weight.
        uniform: weight all sources alike, as the paper's uniform baselines do.
    """

    def __init__(
        self, own_columns: Sequence[int] | None = None, uniform: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.own_columns = None if own_columns is None else [int(column) for column in own_columns]
        self.uniform = uniform

    def call(self, target: Tensor, source: Tensor) -> Tensor:
        targets, sources = target.shape[1], source.shape[1]
        excluded = np.full(targets, -1) if self.own_columns is None else np.array(self.own_columns)
        allowed = np.arange(sources) != excluded[:, None]
        if len(excluded) != targets or excluded.max() >= sources or not allowed.any(axis=1).all():
            raise ValueError(
                f"own_columns must give each of {targets} targets one of {sources} sources, and "
                f"leave it another. Received: {self.own_columns}"
            )
        even = ops.convert_to_tensor(allowed / allowed.sum(axis=1, keepdims=True), "float32")
        if self.uniform:
            return ops.cast(even, target.dtype)
        cosine = ops.matmul(ops.transpose(unit_length(target, 0)), unit_length(source, 0))
        cosine = ops.cast(cosine, "float32")
        weights = ops.relu(cosine) * ops.convert_to_tensor(allowed * 1.0, cosine.dtype)
        total = ops.sum(weights, axis=1, keepdims=True)
        shares = weights / ops.maximum(total, _SMALLEST_TOTAL)
        return ops.cast(ops.where(total > _SMALLEST_TOTAL, shares, even), target.dtype)

    def get_config(self) -> Config:
        return super().get_config() | {"own_columns": self.own_columns, "uniform": self.uniform}
