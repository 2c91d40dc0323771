"""Scores embeddings against class vectors, a bounded number of cells at a time."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from keras_attr.rows import class_means, unit_rows

if TYPE_CHECKING:
    from keras_attr.layers import ClassHead

_CELLS_PER_CHUNK = 2**22


@dataclasses.dataclass(frozen=True)
class ClassTable:
    vectors: np.ndarray
    bias: np.ndarray
    metric: str = "cosine"

    @classmethod
    def of(cls, head: "ClassHead") -> "ClassTable":
        vectors, bias = head.class_table()
        return cls(np.array(vectors), np.array(bias), head.metric)

    @classmethod
    def of_means(cls, embeddings: np.ndarray, labels: np.ndarray, metric: str) -> "ClassTable":
        """A row for each class among `labels`, in ascending order."""
        vectors = class_means(embeddings, labels)
        if metric == "cosine":
            vectors = unit_rows(vectors)
        return cls(vectors, np.zeros(len(vectors), np.float32), metric)

    def shifted(self, offsets: np.ndarray) -> "ClassTable":
        return dataclasses.replace(self, bias=(self.bias + offsets).astype(np.float32))

    def chunks(self, embeddings: np.ndarray) -> Iterator[np.ndarray]:
        rows = max(_CELLS_PER_CHUNK // len(self.vectors), 1)
        for start in range(0, len(embeddings), rows):
            chunk = embeddings[start : start + rows].astype(np.float32)
            scores = chunk @ self.vectors.T
            if self.metric == "euclidean":
                lengths = np.square(chunk).sum(axis=1, keepdims=True)
                scores = 2 * scores - lengths - np.square(self.vectors).sum(axis=1)
            yield scores + self.bias

    def best(
        self, embeddings: np.ndarray, among: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each embedding's best class and its score, among the classes that a mask allows."""
        if not len(embeddings):
            return np.zeros(0, int), np.zeros(0, np.float32)
        table = self if among is None else self.shifted(np.where(among, 0, -np.inf))
        found = [(scores.argmax(axis=1), scores.max(axis=1)) for scores in table.chunks(embeddings)]
        return np.concatenate([c for c, _ in found]), np.concatenate([s for _, s in found])
