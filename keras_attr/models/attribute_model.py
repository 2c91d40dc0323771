"""What attention transfer and its baselines have in common."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from keras_attr._replicas import replica_count
from keras_attr._types import Config, Shape, Tensor
from keras_attr.layers import AttributeClassifiers, SharedEmbedding
from keras_attr.losses import masked_multilabel_loss
from keras_attr.models.tracked import TrackedModel


class AttributeModel(TrackedModel):
    """Features `[N, D]` to target attribute logits `[N, K]`, through a shared embedding.

    A training batch is a dict of `target` and `source` features, and `target_labels` and
    `source_labels` of 1, 0, or −1 for unknown, and optionally `target_weights` for each target
    label. `l2`, the weight of a penalty on W_shared, is a variable, so that a search can assign it
    without tracing the step again.
    """

    def __init__(
        self, terms: Sequence[str], target_attributes: int, units: int, l2: float, **kwargs: Any
    ) -> None:
        super().__init__(terms, **kwargs)
        self.embedding = SharedEmbedding(units)
        self.target = AttributeClassifiers(target_attributes)
        self.l2 = self.add_weight((), "zeros", trainable=False)
        self.l2.assign(l2)

    def build(self, features_shape: Shape) -> None:
        self.embedding.build(features_shape)
        for layer in self.layers:
            if isinstance(layer, AttributeClassifiers):
                layer.build((None, self.embedding.units))

    def call(self, features: Tensor) -> Tensor:
        return self._classify(self.embedding(features))

    def fold(self) -> tuple[np.ndarray, np.ndarray]:
        """The test-time path as one kernel `[D, K]` and one bias `[K]`."""
        kernel = self._classify(ops.convert_to_tensor(self.embedding.kernel))
        return np.asarray(kernel), np.asarray(self._classify(self.embedding.bias[None]))[0]

    def train_step(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        with tf.GradientTape() as tape:
            terms = self._terms(data)
            penalty = self.l2 * ops.sum(ops.square(self.embedding.kernel))
            terms["loss"] += penalty / replica_count()
        variables = self.trainable_weights
        self.optimizer.apply(tape.gradient(terms["loss"], variables), variables)
        return self._report(terms)

    def test_step(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        return self._report(self._terms(data))

    def _classify(self, embedding: Tensor) -> Tensor:
        """Linear and without a bias, which is what lets `fold` work."""
        return self.target(embedding)

    def _target_loss(self, data: dict[str, Tensor], logits: Tensor) -> Tensor:
        return masked_multilabel_loss(data["target_labels"], logits, data.get("target_weights"))

    def _terms(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        raise NotImplementedError

    def get_config(self) -> Config:
        return {
            "name": self.name,
            "target_attributes": self.target.attributes,
            "units": self.embedding.units,
            "l2": float(self.l2.numpy()),
        }
