"""Domain confusion (Tzeng et al., 2015)."""

from keras import ops

from keras_attr._types import Tensor


def confusion_loss(domain_logits: Tensor) -> Tensor:
    """Cross-entropy between a uniform guess and `domain_logits` `[N, domains]`; gives `[N]`."""
    return -ops.mean(ops.log_softmax(domain_logits, axis=-1), axis=-1)
