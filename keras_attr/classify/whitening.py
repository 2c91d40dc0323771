"""Plays down the directions in which one class's images vary, such as pose and background."""

import numpy as np

from keras_attr.rows import class_means, unit_rows

# Chosen on validation classes. Less follows the training classes too closely.
_SHRINKAGE = 2.5


def within_class_whitening(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A symmetric matrix `[D, D]` for `values` `[N, D]`, whose largest factor is about 1."""
    axes, factors = _axes_and_factors(values, labels)
    return np.eye(values.shape[1]) + (axes * (factors - 1)) @ axes.T


def whitened(rows: np.ndarray, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """`rows` times that matrix, which takes far longer to form than to apply."""
    axes, factors = (array.astype(np.float32) for array in _axes_and_factors(values, labels))
    return rows + (rows @ axes * (factors - 1)) @ axes.T


def _axes_and_factors(values: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    spread = values - class_means(values, labels)[np.unique(labels, return_inverse=True)[1]]
    # The second term serves classes of one image each, which vary in nothing.
    floor = _SHRINKAGE * np.square(spread).mean(dtype=np.float64) + 1e-4 * values.var() + 1e-12
    if len(values) < values.shape[1]:
        # Few images vary in few directions, and finding only those is much quicker.
        variances, mixtures = np.linalg.eigh(np.float64(spread @ spread.T) / len(values))
        axes = unit_rows(mixtures.T @ spread).T
    else:
        variances, axes = np.linalg.eigh(np.float64(spread.T @ spread) / len(values))
    return axes, 1 / np.sqrt(1 + variances.clip(0) / floor)
