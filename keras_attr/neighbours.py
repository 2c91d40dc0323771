"""Nearest neighbours by cosine: exactly among a few thousand rows, and nearly so among more."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import faiss

_MOST_EXACT_ROWS = 4000
_QUERIES_AT_ONCE = 2048
_CELLS_SEARCHED = 8
_CANDIDATES_A_NEIGHBOUR = 10


class Neighbours(NamedTuple):
    """`[queries, count]` each, the nearest first. Where too few were found, the cosine is −1."""

    rows: np.ndarray
    cosines: np.ndarray


class NeighbourIndex:
    """Searches vectors of unit length by cosine."""

    def __init__(self, vectors: np.ndarray) -> None:
        self._vectors = np.ascontiguousarray(vectors, np.float32)
        self._cells = None
        if len(vectors) > _MOST_EXACT_ROWS:
            self._cells = _indexed(self._vectors)

    def search(self, queries: np.ndarray, count: int) -> Neighbours:
        count = min(count, len(self._vectors))
        found = [
            self._search(np.asarray(queries[start : start + _QUERIES_AT_ONCE], np.float32), count)
            for start in range(0, len(queries), _QUERIES_AT_ONCE)
        ]
        return Neighbours(*map(np.concatenate, zip(*found, strict=True)))

    def of_indexed_rows(self, count: int) -> Neighbours:
        """Finds each indexed row's neighbours, other than itself."""
        rows, cosines = self.search(self._vectors, count + 1)
        itself_last = np.argsort(rows == np.arange(len(rows))[:, None], axis=1, kind="stable")
        return Neighbours(*(np.take_along_axis(a, itself_last[:, :-1], 1) for a in (rows, cosines)))

    def _search(self, queries: np.ndarray, count: int) -> Neighbours:
        if self._cells is not None:
            cosines, rows = self._cells.search(queries, count)
            return Neighbours(rows.clip(0), cosines.clip(-1))
        cosines = queries @ self._vectors.T
        rows = np.argpartition(-cosines, count - 1, axis=1)[:, :count]
        rows = np.take_along_axis(rows, np.argsort(-np.take_along_axis(cosines, rows, 1)), 1)
        return Neighbours(rows, np.take_along_axis(cosines, rows, 1))


def _indexed(vectors: np.ndarray) -> "faiss.Index":
    """Searches a few cells at one bit a number, and then ranks the best candidates exactly.

    Whole vectors outgrow the processor's cache, and searching them slows with every row added.
    """
    import faiss

    layout = f"IVF{math.isqrt(len(vectors))},RaBitQfs,RFlat"
    index = faiss.index_factory(vectors.shape[1], layout, faiss.METRIC_INNER_PRODUCT)
    cells = faiss.extract_index_ivf(index)
    cells.cp.niter, cells.cp.max_points_per_centroid = 5, 40
    cells.nprobe = _CELLS_SEARCHED
    faiss.ParameterSpace().set_index_parameter(index, "k_factor_rf", _CANDIDATES_A_NEIGHBOUR)
    index.train(vectors)
    index.add(vectors)
    return index
