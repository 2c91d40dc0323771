"""Binary cross-entropy over the cells that are annotated."""

from keras import ops

from keras_attr._replicas import share_of_mean
from keras_attr._types import Tensor


def masked_multilabel_loss(labels: Tensor, logits: Tensor, weights: Tensor | None = None) -> Tensor:
    """Eq. 6 of attribute transfer: a scalar mean over annotated cells, 0 if there are none.

    `labels` `[N, attributes]` holds 1, 0, or −1 for unknown; `weights`, of that shape, makes the
    mean a weighted one. Under tf.distribute each replica gets its share of the mean over all
    replicas' annotated cells, so the shares add up to it.
    """
    labels = ops.cast(labels, logits.dtype)
    known = labels >= 0
    losses = ops.softplus(logits) - logits * ops.where(known, labels, 0)
    counted = ops.cast(known, logits.dtype)
    return share_of_mean(losses, counted if weights is None else counted * weights)
