"""Operations on arrays that hold one vector, or one image's number, a row."""

import numpy as np

from keras_attr._types import Ops, Tensor


def unit_rows(vectors: Tensor, ops: Ops = np) -> Tensor:
    return vectors / (ops.sqrt(ops.sum(vectors * vectors, axis=-1, keepdims=True)) + 1e-12)


def numbered(names: np.ndarray) -> np.ndarray:
    """Returns each name's index among the sorted distinct names."""
    return np.unique(names, return_inverse=True)[1]


def class_means(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A row for each class among `labels`, in ascending order."""
    order = np.argsort(labels, kind="stable")
    starts = np.unique(labels[order], return_index=True)[1]
    means = [values[rows].mean(axis=0, dtype=np.float32) for rows in np.split(order, starts)[1:]]
    return np.reshape(means, (len(starts), values.shape[1]))


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """At most that many rows, evenly spread."""
    return rows[:: max(-(-len(rows) // most), 1)]


def few_of_each(rows: np.ndarray, labels: np.ndarray, most: int = 16) -> np.ndarray:
    """At most that many of each class's rows. `labels` has an entry for every image."""
    classes = labels[rows]
    return np.concatenate([thinned(rows[classes == label], most) for label in np.unique(classes)])


def place_of_least(values: Tensor, ops: Ops = np) -> Tensor:
    """`argmin` on the last axis. Keras's own needs an operation that LiteRT lacks."""
    if ops is np:
        return values.argmin(axis=-1)
    return ops.argmax(ops.cast(values <= ops.min(values, axis=-1, keepdims=True), "int32"), axis=-1)


def nearest_others(embeddings: np.ndarray, count: int) -> np.ndarray:
    """`[N, count]`: each image's most similar others, by cosine."""
    directions = unit_rows(embeddings)
    distances = -directions @ directions.T
    np.fill_diagonal(distances, np.inf)
    return np.argpartition(distances, count - 1, axis=1)[:, :count]


def floats(values: object) -> np.ndarray:
    return np.asarray(values, np.float32)
