"""How close like images lie. Only directions count, so codes and features can be compared."""

import numpy as np

from keras_attr.rows import class_means, unit_rows


def class_spread(vectors: np.ndarray, labels: np.ndarray) -> float | None:
    """The variance within classes, in percent of all the variance. Chance gives 100."""
    vectors = unit_rows(vectors.astype(np.float32))
    classes, labels = np.unique(labels, return_inverse=True)
    if not 1 < len(classes) < len(labels) or not (total := vectors.var(axis=0, ddof=1).sum()):
        return None
    misses = vectors - class_means(vectors, labels)[labels]
    return float(100 * np.square(misses).sum() / (len(labels) - len(classes)) / total)


def domain_gap(source_means: np.ndarray, target_means: np.ndarray) -> float | None:
    """The squared distance from a target class to the same class in the source, in percent of
    that to the source's other classes. Both are `[classes, D]`, and chance gives 100.
    """
    distances = 2 - 2 * unit_rows(target_means) @ unit_rows(source_means).T
    others = distances[~np.eye(len(distances), dtype=bool)]
    return float(100 * distances.diagonal().mean() / others.mean()) if others.sum() > 0 else None
