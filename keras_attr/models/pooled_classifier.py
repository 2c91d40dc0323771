"""Pre-trains a backbone that starts from random weights."""

from typing import Any

import keras
import tensorflow as tf

from keras_attr._replicas import share_of_mean
from keras_attr._types import Tensor
from keras_attr.backbones import Backbone
from keras_attr.models.tracked import TrackedModel


class PooledClassifier(TrackedModel):
    """A softmax classifier on the backbone's summary."""

    def __init__(self, backbone: Backbone, classes: int, **kwargs: Any) -> None:
        super().__init__((), **kwargs)
        self.backbone = backbone
        self.classifier = keras.layers.Dense(classes)

    def call(self, pixels: Tensor, training: bool | None = None) -> Tensor:
        return self.classifier(self.backbone(pixels, training=training)["summary"])

    def train_step(self, data: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        pixels, labels = data
        with tf.GradientTape() as tape:
            logits = self(pixels, training=True)
            loss = share_of_mean(keras.ops.sparse_categorical_crossentropy(labels, logits, True))
        variables = self.trainable_weights
        self.optimizer.apply(tape.gradient(loss, variables), variables)
        return self._report({"loss": loss}, labels)
