"""Weights that are whole multiples of a step for each output, and so fit in a byte without loss."""

from typing import NamedTuple

import numpy as np

_LEAST_SIZE = 4096  # Smaller arrays save little, and rounding them costs the most.


class Int8Weights(NamedTuple):
    """The outputs lie along the first axis of `levels`. `steps` has its rank, to multiply it."""

    levels: np.ndarray
    steps: np.ndarray

    @classmethod
    def nearest(cls, weights: np.ndarray) -> "Int8Weights | None":
        if weights.size < _LEAST_SIZE or weights.ndim < 2:
            return None
        largest = abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True)
        steps = np.where(largest > 0, largest / 127, 1).astype(np.float32)
        return cls(np.round(weights / steps).astype(np.int8), steps)

    @classmethod
    def exact(cls, weights: np.ndarray) -> "Int8Weights | None":
        """Returns None unless the weights were rounded already."""
        found = cls.nearest(weights)
        return found if found and np.allclose(found.floats, weights, rtol=1e-5, atol=0) else None

    @property
    def floats(self) -> np.ndarray:
        return self.levels * self.steps
