"""Normalisations whose gradients stay finite at zero."""

from keras import ops

from keras_attr._types import Tensor


def unit_length(x: Tensor, axis: int = -1) -> Tensor:
    return x * ops.rsqrt(ops.sum(ops.square(x), axis=axis, keepdims=True) + 1e-12)


def standardize(x: Tensor, axis: int | tuple[int, ...] = -1) -> Tensor:
    centred = x - ops.mean(x, axis=axis, keepdims=True)
    return centred * ops.rsqrt(ops.mean(ops.square(centred), axis=axis, keepdims=True) + 1e-6)
