"""Plays down the directions in which one class's images vary, such as pose and background."""

import numpy as np

from keras_attr.rows import class_means

# Chosen on validation classes. Less follows the training classes too closely.
_SHRINKAGE = 2.5


def within_class_whitening(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A symmetric matrix `[D, D]` for `values` `[N, D]`, whose largest factor is about 1."""
    spread = values - class_means(values, labels)[np.unique(labels, return_inverse=True)[1]]
    variances, axes = np.linalg.eigh(np.float64(spread.T @ spread) / len(values))
    # The second term serves classes of one image each, which vary in nothing.
    floor = _SHRINKAGE * variances.mean() + 1e-4 * values.var() + 1e-12
    return (axes / np.sqrt(1 + variances.clip(0) / floor)) @ axes.T
