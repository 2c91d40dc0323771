"""The test-time path of every transfer method, and the model that fine-tuning trains."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_attr._replicas import replica_count
from keras_attr._types import Config, Tensor
from keras_attr.backbones import Backbone
from keras_attr.losses import masked_multilabel_loss
from keras_attr.models.tracked import TrackedModel


@keras.saving.register_keras_serializable(package="keras_attr")
class AttributePredictor(TrackedModel):
    """Pixels to attribute probabilities `[N, K]`: a backbone and one matrix.

    With several `members` it averages their probabilities. Fitting it on (pixels, labels) or
    (pixels, labels, weights) fine-tunes the backbone with the masked loss; batch norm keeps its
    statistics, because scarce labels make small batches. `l2` is a variable that weights a penalty
    on the matrix.
    """

    def __init__(
        self, backbone: Backbone, attribute_names: Sequence[str], members: int = 1, **kwargs: Any
    ) -> None:
        super().__init__((), **kwargs)
        self.backbone = backbone
        self.attribute_names = list(attribute_names)
        self.members = members
        size = backbone.image_size
        width = backbone.compute_output_shape((1, size, size, 3))["summary"][-1]
        self.kernel = self.add_weight((members, width, len(attribute_names)), "zeros")
        self.bias = self.add_weight((members, len(attribute_names)), "zeros")
        self.l2 = self.add_weight((), "zeros", trainable=False)
        self.built = True

    def set_members(self, folded: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        """Takes each member's kernel `[D, K]` and bias `[K]`."""
        self.kernel.assign(np.stack([kernel for kernel, _ in folded]))
        self.bias.assign(np.stack([bias for _, bias in folded]))

    def member_logits(self, summary: Tensor) -> Tensor:
        return ops.einsum("nd,edk->nek", summary, self.kernel) + self.bias

    def answer(self, summary: Tensor) -> dict[str, Tensor]:
        """`scores` and `probabilities`, from the backbone's summary."""
        logits = self.member_logits(summary)
        return {
            "scores": ops.mean(logits, axis=1),
            "probabilities": ops.mean(ops.sigmoid(logits), axis=1),
        }

    def call(self, pixels: Tensor) -> Tensor:
        return self.answer(self.backbone(pixels, training=False)["summary"])["probabilities"]

    def train_step(self, data: tuple[Tensor, ...]) -> dict[str, Tensor]:
        pixels, *by_label = data
        labels, *weights = (ops.repeat(x[:, None], self.members, axis=1) for x in by_label)
        with tf.GradientTape() as tape:
            logits = self.member_logits(self.backbone(pixels, training=False)["summary"])
            loss = masked_multilabel_loss(labels, logits, *weights)
            loss += self.l2 * ops.sum(ops.square(self.kernel)) / replica_count()
        variables = self.trainable_weights
        gradients = tape.gradient(loss, variables, unconnected_gradients="zero")
        self.optimizer.apply(gradients, variables)
        return self._report({"loss": loss})

    def get_config(self) -> Config:
        return {
            "name": self.name,
            "backbone": keras.saving.serialize_keras_object(self.backbone),
            "attribute_names": self.attribute_names,
            "members": self.members,
        }

    @classmethod
    def from_config(cls, config: Config) -> "AttributePredictor":
        backbone = keras.saving.deserialize_keras_object(config["backbone"])
        return cls(**config | {"backbone": backbone})
