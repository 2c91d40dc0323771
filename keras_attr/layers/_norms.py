"""Normalisations whose gradients stay finite at zero. Half precision would lose their epsilons."""

from keras import ops

from keras_attr._types import Tensor


def unit_length(x: Tensor, axis: int = -1) -> Tensor:
    wide = ops.cast(x, "float32")
    squares = ops.sum(ops.square(wide), axis=axis, keepdims=True)
    return ops.cast(wide * ops.rsqrt(squares + 1e-12), x.dtype)


def standardize(x: Tensor, axis: int | tuple[int, ...] = -1) -> Tensor:
    wide = ops.cast(x, "float32")
    centred = wide - ops.mean(wide, axis=axis, keepdims=True)
    variance = ops.mean(ops.square(centred), axis=axis, keepdims=True)
    return ops.cast(centred * ops.rsqrt(variance + 1e-6), x.dtype)
