"""NumPy operations on arrays that hold one vector a row."""

import numpy as np


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-12)


def class_means(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A row for each class among `labels`, in ascending order."""
    _, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), values.shape[1]), np.float32)
    np.add.at(sums, inverse, values)
    return sums / counts[:, None].astype(np.float32)
