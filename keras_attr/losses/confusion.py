"""Domain confusion (Tzeng et al., 2015)."""

from keras import ops

from keras_attr._types import Tensor


def confusion_loss(domain_logits: Tensor) -> Tensor:
    """Cross-entropy between a uniform guess and `domain_logits` `[N, domains]`; gives `[N]`.

    >>> confusion_loss(np.zeros((1, 2))).numpy().round(3).tolist()
    [0.693]
    """
    return -ops.mean(ops.log_softmax(domain_logits, axis=-1), axis=-1)
