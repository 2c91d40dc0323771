"""Target classifiers made of source classifiers."""

import keras
from keras import ops

from keras_attr._types import Config, Tensor


@keras.saving.register_keras_serializable(package="keras_attr")
class CombinedClassifier(keras.layers.Layer):
    """Eq. 4 of attribute transfer before its sigmoid: X′·W_combᵀ, where W_comb = W_att·W_sᵀ.

    Call it with `embedding` `[N, M]`, `attention` `[K, L]` and source classifiers `[M, L]`;
    it gives logits `[N, K]`. In a Functional model, use `TransferClassifier`.

    >>> CombinedClassifier()(np.ones((2, 8)), np.ones((3, 6)), np.ones((8, 6))).shape
    TensorShape([2, 3])
    """

    _was_saved = False

    def call(self, embedding: Tensor, attention: Tensor, source: Tensor) -> Tensor:
        return ops.matmul(embedding, ops.matmul(source, ops.transpose(attention)))

    def compute_output_spec(self, embedding: Tensor, attention: Tensor, source: Tensor) -> Tensor:
        symbolic = all(isinstance(value, keras.KerasTensor) for value in (attention, source))
        if not (symbolic or self._was_saved):
            raise ValueError(
                "A Functional model would keep this attention and these source classifiers as "
                "constants, and never train them. Use TransferClassifier, which owns both."
            )
        return keras.KerasTensor((*embedding.shape[:-1], attention.shape[0]), self.compute_dtype)

    @classmethod
    def from_config(cls, config: Config) -> "CombinedClassifier":
        layer = cls(**config)
        layer._was_saved = True  # A stored model with such constants must still open.
        return layer
