"""Attention transfer as one layer."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_attr._types import Config, Shape, Tensor
from keras_attr.layers._sublayers import inherited
from keras_attr.layers.attribute_classifiers import AttributeClassifiers
from keras_attr.layers.combined_classifier import CombinedClassifier
from keras_attr.layers.cosine_relu_attention import CosineReluAttention


@keras.saving.register_keras_serializable(package="keras_attr")
class TransferClassifier(keras.layers.Layer):
    """Eq. 2–4 of attribute transfer: an embedding `[N, M]` to target logits `[N, K]`.

    It owns the target and the source classifiers, so the attention between them is trained.

    >>> model = keras.Sequential([SharedEmbedding(8), TransferClassifier(3, 6)])
    >>> model(np.ones((2, 5))).shape
    TensorShape([2, 3])

    Args:
        target_attributes: K.
        source_attributes: L.
        own_columns: see `CosineReluAttention`.
        uniform: see `CosineReluAttention`.
        side_outputs: give a dict with the logits of all three losses of Eq. 5: `combined` and
            `target` `[N, K]`, and `source` `[N, L]`.
    """

    def __init__(
        self,
        target_attributes: int,
        source_attributes: int,
        own_columns: Sequence[int] | None = None,
        uniform: bool = False,
        side_outputs: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        # Every cosine starts above zero. Eq. 3 gives no gradient to a target with only one that is.
        self.target, self.source = (
            AttributeClassifiers(count, keras.initializers.RandomUniform(0, 0.2), **inherited(self))
            for count in (target_attributes, source_attributes)
        )
        self.attention = CosineReluAttention(own_columns, uniform, **inherited(self))
        self.combined = CombinedClassifier(**inherited(self))
        self.side_outputs = side_outputs

    def build(self, embedding_shape: Shape) -> None:
        self.target.build(embedding_shape)
        self.source.build(embedding_shape)

    def attention_weights(self) -> Tensor:
        """W_att, `[K, L]`."""
        return self.attention(self.target.classifiers, self.source.classifiers)

    def call(self, embedding: Tensor) -> Tensor | dict[str, Tensor]:
        logits = self.combined(embedding, self.attention_weights(), self.source.classifiers)
        if not self.side_outputs:
            return logits
        return {
            "combined": logits,
            "source": self.source(embedding),
            "target": self.target(embedding),
        }

    def get_config(self) -> Config:
        return super().get_config() | {
            "target_attributes": self.target.attributes,
            "source_attributes": self.source.attributes,
            "own_columns": self.attention.own_columns,
            "uniform": self.attention.uniform,
            "side_outputs": self.side_outputs,
        }
