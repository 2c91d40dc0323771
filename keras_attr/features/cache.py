"""Arrays computed from images, kept on disk under each image's content digest."""

import itertools
import os
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import platformdirs

from keras_attr import atomic

Layout = Mapping[str, tuple[tuple[int, ...], str]]

# Raise it whenever decoding, resizing or a backbone's code changes what an image gives.
CACHE_VERSION = "v2"


def default_cache_dir() -> Path:
    chosen = os.environ.get("KERAS_ATTR_CACHE")
    return Path(chosen) if chosen else platformdirs.user_cache_path("keras-attr")


def features_folder(cache_dir: Path, *key: object) -> Path:
    return cache_dir / "features" / "-".join(map(str, (CACHE_VERSION, *key)))


class FeatureCache:
    """One folder of immutable shards, so that runs can share it without locks.

    A shard is `<id>.rows`, fixed-size records, and `<id>.keys`, their digests. The keys are
    written last, so a shard without them does not exist. `folder` must name all else that decides
    the arrays; `layout` gives each array's shape and dtype. `subset` is a cache of some of these
    arrays, which is filled along with this one.
    """

    def __init__(self, folder: Path, layout: Layout, subset: "FeatureCache | None" = None) -> None:
        self._subset = subset
        self.folder = folder
        self.layout = layout
        self.row_bytes = sum(
            int(np.prod(shape)) * np.dtype(dtype).itemsize for shape, dtype in layout.values()
        )
        self._places: dict[str, tuple[str, int]] = {}
        for keys in sorted(folder.glob("[!.]*.keys")):
            digests = keys.read_text(encoding="ascii").split()
            rows = keys.with_suffix(".rows")
            if rows.exists() and rows.stat().st_size == len(digests) * self.row_bytes:
                self._register(rows, digests)

    def lacks(self, digests: Sequence[str] | np.ndarray) -> np.ndarray:
        return np.array([digest not in self._places for digest in digests], dtype=bool)

    def add(self, digests: Sequence[str] | np.ndarray, arrays: Mapping[str, np.ndarray]) -> None:
        records = np.empty(len(digests), [(n, t, s) for n, (s, t) in self.layout.items()])
        for name in self.layout:
            records[name] = arrays[name]
        rows = self.folder / f"{uuid.uuid4().hex}.rows"
        atomic.write_bytes(rows, records.tobytes())
        atomic.write_bytes(rows.with_suffix(".keys"), "\n".join(digests).encode("ascii"))
        self._register(rows, digests)
        if self._subset:
            self._subset.add(digests, arrays)

    def read(self, digests: Sequence[str] | np.ndarray) -> dict[str, np.ndarray]:
        # Plain reads, since mapped files would count towards the process's memory.
        arrays = {n: np.empty((len(digests), *s), t) for n, (s, t) in self.layout.items()}
        places = sorted((*self._places[digest], row) for row, digest in enumerate(digests))
        for path, wanted in itertools.groupby(places, key=lambda place: place[0]):
            with open(path, "rb") as shard:
                for _, position, row in wanted:
                    shard.seek(position * self.row_bytes)
                    for array in arrays.values():
                        shard.readinto(array[row].reshape(-1).view(np.uint8).data)
        return arrays

    def _register(self, rows: Path, digests: Sequence[str] | np.ndarray) -> None:
        path = str(rows)
        self._places.update({digest: (path, at) for at, digest in enumerate(digests)})
