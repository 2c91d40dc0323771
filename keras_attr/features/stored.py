"""Stores the features of a set of images in the cache, if there is room, and reads them back."""

import logging
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from tqdm import tqdm

from keras_attr.features.cache import DamagedFeatures, FeatureCache, Layout
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar

_LOG = logging.getLogger(__name__)

_SPARE_DISK_BYTES = 2**30

Arrays = dict[str, np.ndarray]
# Encodes some rows, a batch at a time, and keeps the features of these names.
Stream = Callable[[Sequence[int], tuple[str, ...]], Iterator[Arrays]]

_SHARD_BYTES = 24 * 2**20
_SHARD_SECONDS = 20

# Which features to keep.
SUMMARY = ("summary",)
MAPS_AND_SUMMARY = ("maps", "summary")

# From a batch's features and its pixels, what is to be stored.
SelectFeatures = Callable[[Arrays, np.ndarray], Arrays]


class StoredFeatures:
    """The result of `Encoder.encode`. What the cache lacks is encoded when it is read."""

    def __init__(
        self,
        digests: np.ndarray,
        stream: Stream,
        layout: Layout,
        cache: FeatureCache | None,
        progress: bool,
    ) -> None:
        self._digests, self._stream, self._layout = digests, stream, layout
        self._progress = progress
        self._summaries: np.ndarray | None = None
        self._cache = cache if cache and self._fill(cache) else None

    def __len__(self) -> int:
        return len(self._digests)

    def read(self, rows: Sequence[int] | np.ndarray) -> Arrays:
        return self._read(np.asarray(rows, dtype=int), self._cache, tuple(self._layout))

    def summaries(self) -> np.ndarray:
        if self._summaries is None:
            cache = self._cache and (self._cache.subset or self._cache)
            self._summaries = self._read(np.arange(len(self)), cache, SUMMARY)["summary"]
        return self._summaries

    def _read(self, rows: np.ndarray, cache: FeatureCache | None, keep: tuple[str, ...]) -> Arrays:
        if cache is None:
            return self._encoded(rows, keep)
        try:
            return cache.read(self._digests[rows])
        except DamagedFeatures:
            is_mended = self._fill(cache)
            return cache.read(self._digests[rows]) if is_mended else self._encoded(rows, keep)

    def _encoded(self, rows: np.ndarray, keep: tuple[str, ...]) -> Arrays:
        arrays = {name: np.empty((len(rows), *self._layout[name][0]), np.float16) for name in keep}
        done = 0
        with self._bar(len(rows)) as bar:
            for batch in self._stream(rows.tolist(), keep):
                count = len(batch["summary"])
                for name in keep:
                    arrays[name][done : done + count] = batch[name]
                done += count
                bar.update(count)
        return arrays

    def _fill(self, cache: FeatureCache) -> bool:
        """Adds what the cache lacks. False if that would nearly fill the disk."""
        distinct = first_of_each(self._digests)
        rows = distinct[cache.lacks(self._digests[distinct])]
        if not len(rows):
            return True
        if not has_room(cache, len(rows)):
            return False
        size, cache_dir = _size(len(rows) * cache.row_bytes), cache.folder.parent.parent
        # Whoever shows the progress itself encodes a few images at a time.
        _LOG.log(
            logging.INFO if self._progress else logging.DEBUG,
            "Encoding %d new images of %d: %s in %s.",
            *(len(rows), len(distinct), size, cache_dir),
        )
        with self._bar(len(rows)) as bar:
            store(cache, self._digests[rows], self._stream(rows.tolist(), (*cache.layout,)), bar)
        return True

    def _bar(self, total: int) -> tqdm:
        return progress_bar("encode", total, "image", shown=self._progress, delay=SECONDS_UNSHOWN)


def has_room(cache: FeatureCache, count: int) -> bool:
    """Whether so many more records leave a gigabyte of the disk free. If not, it warns."""
    needed = count * cache.row_bytes
    cache.make_room(needed)
    cache.folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(cache.folder).free
    if needed + _SPARE_DISK_BYTES <= free:
        return True
    _LOG.warning(
        "Storing the features takes %s, and %s has %s free. They will be computed again whenever "
        "they are needed, which is much slower.",
        *(_size(needed), cache.folder.parent.parent, _size(free)),
    )
    return False


def _size(count: int) -> str:
    return str(tqdm.format_sizeof(count, "B"))


def joined(batches: list[Arrays]) -> Arrays:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def first_of_each(digests: np.ndarray) -> np.ndarray:
    """The rows that are no copy of an earlier one."""
    return np.sort(np.unique(digests.astype(str), return_index=True)[1])


def store(cache: FeatureCache, digests: np.ndarray, stream: Iterable[Arrays], bar: tqdm) -> None:
    """Writes the stream to the cache in shards. It follows `digests`, and may end early."""
    stored = 0
    for shard in _shards(stream, _SHARD_BYTES // cache.row_bytes, bar):
        cache.add(digests[stored : stored + _rows_in(shard)], shard)
        stored += _rows_in(shard)


def _shards(stream: Iterable[Arrays], most_rows: int, bar: tqdm) -> Iterator[Arrays]:
    pending: list[Arrays] = []
    rows, since = 0, time.monotonic()
    for batch in stream:
        pending.append(batch)
        rows += _rows_in(batch)
        bar.update(_rows_in(batch))
        if rows >= most_rows or time.monotonic() - since > _SHARD_SECONDS:
            yield joined(pending)
            pending, rows, since = [], 0, time.monotonic()
    if pending:
        yield joined(pending)


def _rows_in(batch: Arrays) -> int:
    return len(next(iter(batch.values())))
