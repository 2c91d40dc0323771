"""The task loss of LDVA's heads."""

from typing import Any

import keras
import tensorflow as tf
from keras import ops

from keras_attr._types import Config, Tensor
from keras_attr.losses.margin import margin_loss


@keras.saving.register_keras_serializable(package="keras_attr")
class ClassScoreLoss(keras.losses.Loss):
    """Cross-entropy on `scale` times the scores (Eq. 10), or with a `margin` the hinge of Eq. 9.

    Labels are class numbers `[N]`, and scores are `[N, classes]`. A head's `loss()` makes one.

    >>> round(float(ClassScoreLoss(scale=10)(np.array([0]), np.array([[0.6, 0.8]]))), 3)
    2.127
    """

    def __init__(self, scale: float = 15.0, margin: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scale = scale
        self.margin = margin

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        labels = ops.cast(y_true, "int32")
        scores = ops.cast(y_pred, "float32")
        classes = scores.shape[-1]
        message = f"Labels must be class numbers from 0 to {classes - 1}."
        if tuple(labels.shape[1:]) not in ((), (1,)):
            raise ValueError(f"{message} Received labels of shape {labels.shape}")
        labels = ops.reshape(labels, (-1,))
        tf.debugging.Assert(ops.all((labels >= 0) & (labels < classes)), [message])
        if self.margin is not None:
            return margin_loss(labels, scores, self.margin)
        log_probabilities = ops.log_softmax(scores * self.scale, axis=-1)
        return -ops.sum(ops.one_hot(labels, classes) * log_probabilities, axis=-1)

    def get_config(self) -> Config:
        return super().get_config() | {"scale": self.scale, "margin": self.margin}
