"""Few-shot episodes, as arrays of rows."""

import dataclasses

import numpy as np

from input_pipelines.image_set import ImageSet
from keras_attr.errors import InputError, first_few


@dataclasses.dataclass(frozen=True)
class EpisodeSource:
    """Each class's rows. Without separate `queries`, both roles are drawn from `support`."""

    names: list[str]
    support: list[np.ndarray]
    queries: list[np.ndarray] | None = None

    @classmethod
    def of_novel_classes(
        cls, images: ImageSet, rows: np.ndarray, classes: np.ndarray
    ) -> "EpisodeSource":
        # One image a group, or a query could meet its near twin in the support.
        rows = np.sort(rows[np.unique(images.groups[rows], return_index=True)[1]])
        return cls([images.classes[c] for c in classes], _by_class(images, rows, classes))

    @classmethod
    def of_known_classes(
        cls, images: ImageSet, support: np.ndarray, queries: np.ndarray
    ) -> "EpisodeSource":
        classes = np.intersect1d(images.classes_in(support), images.classes_in(queries))
        pools = (_by_class(images, rows, classes) for rows in (support, queries))
        return cls([images.classes[c] for c in classes], *pools)

    def enough(self, shots: int, queries: int) -> np.ndarray:
        """Returns a mask of the classes that have enough images for an episode."""
        sizes = np.array([len(rows) for rows in self.support], int)
        if self.queries is None:
            return sizes >= shots + queries
        return (sizes >= shots) & (np.array([len(rows) for rows in self.queries], int) >= queries)

    def require(self, ways: int, shots: int, queries: int) -> None:
        if ways > len(self.names):
            raise InputError(
                f"{ways}-way episodes need {ways} classes to score, and there are "
                f"{len(self.names)}: {first_few(self.names)}. Lower --set ways."
            )
        if short := [
            n for n, ok in zip(self.names, self.enough(shots, queries), strict=True) if not ok
        ]:
            raise InputError(
                f"{len(short)} classes have too few images for {shots} shots and {queries} "
                f"queries: {first_few(short)}. Lower --set shots or --set queries."
            )

    def shrink(self, ways: int, shots: int, queries: int) -> tuple[int, int, int] | None:
        """The nearest episode that most classes can fill, giving up queries before shots."""
        for fewer_shots in range(shots, 0, -1):
            for fewer_queries in range(queries, 0, -1):
                able = int(self.enough(fewer_shots, fewer_queries).sum())
                if able >= max(2, min(ways, len(self.names)), len(self.names) / 2):
                    return min(ways, able), fewer_shots, fewer_queries
        able = int(self.enough(1, 1).sum())
        return (min(ways, able), 1, 1) if able >= 2 else None

    def sample(
        self, ways: int, shots: int, queries: int, episodes: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Support rows `[episodes, ways, shots]` and query rows `[episodes, ways, queries]`."""
        able = np.flatnonzero(self.enough(shots, queries))
        classes = able[rng.random((episodes, len(able))).argsort(axis=1)[:, :ways]]
        if self.queries is not None:
            support = _draw(self.support, classes, shots, rng)
            return support, _draw(self.queries, classes, queries, rng)
        drawn = _draw(self.support, classes, shots + queries, rng)
        return drawn[..., :shots], drawn[..., shots:]


def _by_class(images: ImageSet, rows: np.ndarray, classes: np.ndarray) -> list[np.ndarray]:
    labels = images.labels[rows]
    return [rows[labels == label] for label in classes]


def _draw(
    pools: list[np.ndarray], classes: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    drawn = np.empty((*classes.shape, count), int)
    for label in np.unique(classes):
        places = classes == label
        drawn[places] = rng.permuted(np.tile(pools[label], (places.sum(), 1)), axis=1)[:, :count]
    return drawn
