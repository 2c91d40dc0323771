"""Plays down the directions in which one class's images vary, such as pose and background."""

from typing import NamedTuple

import numpy as np

from keras_attr._types import Ops, Tensor
from keras_attr.heads.structure import stored_as
from keras_attr.rows import class_means, numbered, thinned, unit_rows

# Chosen on validation classes. Less follows the training classes too closely.
_SHRINKAGE = 2.5
# These bound the time of a fit and the size of a model. Weaker directions are shrunk alike.
_MOST_ROWS, _MOST_AXES = 4000, 256


@stored_as("Whitening")
class Whitening(NamedTuple):
    """Takes off `centre` `[D]`, and multiplies by `factors` `[R]` along unit `axes` `[D, R]`."""

    centre: Tensor
    axes: Tensor
    factors: Tensor

    @classmethod
    def fit(
        cls, values: np.ndarray, labels: np.ndarray, most_axes: int = _MOST_AXES
    ) -> "Whitening":
        if not values.any():
            return cls.none(values.shape[1])
        rows, class_of = thinned(np.arange(len(values)), _MOST_ROWS), numbered(labels)
        spread = values[rows] - class_means(values, labels)[class_of[rows]]
        variances, axes = principal_axes(spread, most_axes)
        # The second term serves classes of one image each, which vary in nothing.
        floor = _SHRINKAGE * variances.sum() / len(axes) + 1e-4 * values[rows].var() + 1e-12
        weaker = variances[most_axes:].sum() / max(len(axes) - most_axes, 1)
        factors = np.sqrt((floor + weaker) / (floor + variances[:most_axes]))
        arrays = values.mean(axis=0, dtype=np.float64), axes, factors
        return cls(*(array.astype(np.float32) for array in arrays))

    @classmethod
    def none(cls, width: int) -> "Whitening":
        return cls(np.zeros(width, np.float32), np.zeros((width, 1), np.float32), np.ones(1, "f"))

    def __call__(self, values: Tensor, ops: Ops = np) -> Tensor:
        centred = values - self.centre
        return centred + (centred @ self.axes * (self.factors - 1)) @ ops.transpose(self.axes)

    def matrix(self) -> np.ndarray:
        """Symmetric, `[D, D]`. It takes far longer to form than the whitening does to apply."""
        return np.eye(len(self.axes)) + (self.axes * (self.factors - 1)) @ self.axes.T


def within_class_whitening(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The matrix for `values` `[N, D]`, with all its axes. Its largest factor is about 1."""
    return Whitening.fit(values, labels, values.shape[1]).matrix()


def principal_axes(spread: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """All the variances, the largest first, and the axes of at most `most`."""
    if len(spread) < spread.shape[1]:
        # Few images vary in few directions, and finding only those is much quicker.
        variances, mixtures = np.linalg.eigh(np.float64(spread @ spread.T) / len(spread))
        axes = unit_rows(mixtures.T[-most:].astype(spread.dtype) @ spread).T
    else:
        variances, axes = np.linalg.eigh(np.float64(spread.T @ spread) / len(spread))
    return variances[::-1].clip(0), axes[:, ::-1][:, :most]
