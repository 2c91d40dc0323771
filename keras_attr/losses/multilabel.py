"""Binary cross-entropy over the cells that are annotated."""

from typing import Any

import keras
from keras import ops

from keras_attr._replicas import share_of_mean
from keras_attr._types import Config, Tensor


def masked_multilabel_loss(labels: Tensor, logits: Tensor, weights: Tensor | None = None) -> Tensor:
    """Eq. 6 of attribute transfer: a scalar mean over annotated cells, 0 if there are none.

    `labels` `[N, attributes]` holds 1, 0, or −1 for unknown; `weights`, of that shape or `[N]`,
    makes the mean a weighted one. Under tf.distribute each replica gets its share of the mean over
    all replicas' annotated cells, so the shares add up to it.

    >>> round(float(masked_multilabel_loss(np.array([[1, -1]]), np.array([[0.0, 9.0]]))), 3)
    0.693
    """
    logits = ops.cast(logits, "float32")
    labels = ops.cast(labels, "float32")
    if labels.shape[-1] != logits.shape[-1]:
        raise ValueError(f"Labels {labels.shape} need the shape of the logits, {logits.shape}.")
    losses = ops.softplus(logits) - logits * ops.relu(labels)
    return share_of_mean(losses, cell_weights(labels, weights))


def cell_weights(labels: Tensor, weights: Tensor | None) -> Tensor:
    """Spreads `weights` for each image or each cell over `labels`, with 0 where one is unknown."""
    known = ops.cast(ops.cast(labels, "float32") >= 0, "float32")
    if weights is None:
        return known
    weights = ops.cast(weights, "float32")
    return known * (weights[:, None] if ops.ndim(weights) == 1 else weights)


@keras.saving.register_keras_serializable(package="keras_attr")
class MaskedMultilabelLoss(keras.losses.Loss):
    """`masked_multilabel_loss` for `model.compile`: labels are 1, 0, or −1 for unknown.

    Sample weights are `[N]` or `[N, attributes]`. As with Keras's own masks, each replica takes
    the mean over the annotated cells of its share of the batch.

    >>> loss = MaskedMultilabelLoss()
    >>> round(float(loss(np.array([[1, -1]]), np.array([[0.0, 9.0]]))), 3)
    0.693

    Args:
        from_logits: the model gives logits, as this package's layers do, and not probabilities.
    """

    def __init__(
        self, from_logits: bool = True, reduction: str = "mean_with_sample_weight", **kwargs: Any
    ) -> None:
        super().__init__(reduction=reduction, **kwargs)
        self.from_logits = from_logits

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        return super().__call__(y_true, y_pred, cell_weights(y_true, sample_weight))

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return ops.binary_crossentropy(ops.relu(y_true), y_pred, self.from_logits)

    def get_config(self) -> Config:
        return super().get_config() | {"from_logits": self.from_logits}
