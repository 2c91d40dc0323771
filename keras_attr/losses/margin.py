"""The zero-shot hinge."""

from keras import ops

from keras_attr._types import Tensor


def margin_loss(labels: Tensor, scores: Tensor, margin: float = 0.3) -> Tensor:
    """ℓ_GZSL (Eq. 9): Σ_y′ max(0, η·[y′ ≠ y] + score_y′ − score_y), with `margin` as η.

    Integer `labels` `[N]` and `scores` `[N, classes]` give `[N]`.
    """
    truth = ops.one_hot(ops.cast(labels, "int32"), scores.shape[-1], dtype=scores.dtype)
    true_score = ops.sum(scores * truth, axis=-1, keepdims=True)
    return ops.sum(ops.relu(margin * (1 - truth) + scores - true_score), axis=-1)
