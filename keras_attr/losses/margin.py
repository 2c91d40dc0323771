"""The zero-shot hinge."""

from keras import ops

from keras_attr._types import Tensor


def margin_loss(labels: Tensor, scores: Tensor, margin: float = 0.3) -> Tensor:
    """ℓ_GZSL (Eq. 9): Σ_y′ max(0, η·[y′ ≠ y] + score_y′ − score_y), with `margin` as η.

    Integer `labels` `[N]` and `scores` `[N, classes]` give `[N]`.

    >>> margin_loss([0], np.array([[0.7, 0.5, 0.4]])).numpy().round(3).tolist()
    [0.1]
    """
    labels = ops.cast(ops.reshape(labels, (-1,)), "int32")
    truth = ops.one_hot(labels, scores.shape[-1], dtype=scores.dtype)
    true_score = ops.sum(scores * truth, axis=-1, keepdims=True)
    return ops.sum(ops.relu(margin * (1 - truth) + scores - true_score), axis=-1)
