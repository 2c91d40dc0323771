"""Target classifiers made of source classifiers."""

import keras
from keras import ops

from keras_attr._types import Tensor


@keras.saving.register_keras_serializable(package="keras_attr")
class CombinedClassifier(keras.layers.Layer):
    """Eq. 4 of attribute transfer before its sigmoid: X′·W_combᵀ, where W_comb = W_att·W_sᵀ.

    Call it with `embedding` `[N, M]`, `attention` `[K, L]` and source classifiers `[M, L]`;
    it gives logits `[N, K]`.
    """

    def call(self, embedding: Tensor, attention: Tensor, source: Tensor) -> Tensor:
        return ops.matmul(embedding, ops.matmul(source, ops.transpose(attention)))
