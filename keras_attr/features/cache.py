"""Keeps on disk what takes time to make, checks it when it is read, and limits its size."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import re
import shutil
import time
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import platformdirs
import xxhash

from keras_attr import atomic
from keras_attr.atomic import PARTIAL_PREFIX
from keras_attr.errors import UsageError
from keras_attr.names import content_digest

if TYPE_CHECKING:
    import filelock


Layout = Mapping[str, tuple[tuple[int, ...], str]]
Digests = Sequence[str] | np.ndarray

# Raise it whenever decoding, resizing or a backbone's code changes what an image gives.
CACHE_VERSION = "v5"

_FEATURES = "features"
_CHECKSUMS = ".checksums.json"

LIMIT_VARIABLE = "KERAS_ATTR_CACHE_GB"
_DEFAULT_GB = 10

# The cache may be a folder that holds other things too, so only these names are ever deleted.
_OUR_NAMES = re.compile(
    rf"(?!downloads/)[^/]+/({re.escape(PARTIAL_PREFIX)})?v\d+-[0-9a-f]{{32}}"
    r"|features/v\d+-([0-9a-f]{24}|pixels|text)-.+"
    # Earlier releases wrote these.
    r"|litert/v\d+-[0-9a-f]{24}\.(tflite|link)"
    r"|graphs/[0-9a-f]{24}\.pb"
)


def default_cache_dir() -> Path:
    chosen = os.environ.get("KERAS_ATTR_CACHE")
    return Path(chosen) if chosen else platformdirs.user_cache_path("keras-attr")


def features_folder(cache_dir: Path, *key: object) -> Path:
    """Names a cache folder. The size limit needs `key` to start with a hash, `pixels` or `text`."""
    return cache_dir / _FEATURES / "-".join(map(str, (CACHE_VERSION, *key)))


def checksum(path: Path) -> str:
    """Hashes a file quickly. This finds damage, and is no defence against forgery."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class CachedFolder:
    """A folder in the cache, which is not evicted for as long as this object lives."""

    path: Path
    checksums: dict[str, str]  # Of each file that was made, by its relative POSIX name.
    lease: "Lease"


def cached_folder(
    cache_dir: Path, kind: str, key: str, make: Callable[[Path], None]
) -> CachedFolder:
    """Returns the folder that `make` fills, and makes it again if any file is damaged."""
    path = cache_dir / kind / f"{CACHE_VERSION}-{content_digest(key.encode())}"
    lease = Lease(path)
    checksums = _verified(path)
    if not checksums:
        with lock_beside(path, f"{path.name}.making"):
            checksums = _verified(path) or _made(path, make)
        trim(cache_dir)
    return CachedFolder(path, checksums, lease)


def _verified(folder: Path) -> dict[str, str] | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        stated = json.loads((folder / _CHECKSUMS).read_bytes())
        if stated == {name: checksum(folder / name) for name in stated}:
            return stated
    return None


def _made(folder: Path, make: Callable[[Path], None]) -> dict[str, str]:
    partial = folder.with_name(atomic.PARTIAL_PREFIX + folder.name)
    shutil.rmtree(partial, ignore_errors=True)  # A process that was killed left it.
    partial.mkdir()
    try:
        make(partial)
        files = sorted(path for path in partial.rglob("*") if path.is_file())
        checksums = {file.relative_to(partial).as_posix(): checksum(file) for file in files}
        (partial / _CHECKSUMS).write_text(json.dumps(checksums), encoding="ascii")
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return checksums


class DamagedFeatures(OSError):
    """Cached records were changed or deleted while they were in use."""


class FeatureCache:
    """Arrays computed from images, under each image's content digest.

    The folder holds immutable shards, so that runs can share it. A shard is `<id>.rows`, records
    of one size that each end in a checksum, and `<id>.keys`, their digests. The keys are written
    last, so a shard without them does not exist. `folder` must name all else that decides the
    arrays; `layout` gives each array's shape and dtype. `subset` is a cache of some of these
    arrays, which is filled along with this one.
    """

    def __init__(self, folder: Path, layout: Layout, subset: "FeatureCache | None" = None) -> None:
        self.folder = folder
        self.layout = layout
        self.subset = subset
        fields = [(name, dtype, shape) for name, (shape, dtype) in layout.items()]
        self._record = np.dtype([*fields, ("checksum", "<u8")])
        self.row_bytes = self._record.itemsize
        self._lease = Lease(folder)
        self._places: dict[str, tuple[str, int]] = {}
        self._checked: set[str] = set()
        # Names start with the time, so a record that was made again wins over the damaged one.
        for keys in sorted(folder.glob("[!.]*.keys")):
            with contextlib.suppress(OSError):
                self._register(keys.with_suffix(".rows"), keys.read_text("latin-1").split())

    def lacks(self, digests: Digests) -> np.ndarray:
        """Returns a mask of the digests that have no valid record. Each is verified once."""
        unchecked = [digest for digest in digests if digest not in self._checked]
        self._checked.update(unchecked[row] for row, _ in self._valid_records(unchecked))
        lacking = np.array([digest not in self._checked for digest in digests], dtype=bool)
        return lacking | self.subset.lacks(digests) if self.subset else lacking

    def add(self, digests: Digests, arrays: Mapping[str, np.ndarray]) -> None:
        records = np.empty(len(digests), self._record)
        for name in self.layout:
            records[name] = arrays[name]
        as_bytes = records.view(np.uint8).reshape(len(digests), self.row_bytes)
        records["checksum"] = list(map(_checksum_of_record, digests, as_bytes))
        self.make_room(records.nbytes)
        rows = self.folder / f"{time.time_ns():020}-{uuid.uuid4().hex[:12]}.rows"
        atomic.write_bytes(rows, as_bytes.data)
        atomic.write_bytes(rows.with_suffix(".keys"), "\n".join(digests).encode("ascii"))
        self._register(rows, digests)
        self._checked.update(digests)
        if self.subset:
            self.subset.add(digests, arrays)

    def read(self, digests: Digests) -> dict[str, np.ndarray]:
        arrays = {n: np.empty((len(digests), *s), t) for n, (s, t) in self.layout.items()}
        unread = set(digests)
        for row, record in self._valid_records(digests):
            unread.discard(digests[row])
            for name, array in arrays.items():
                array[row] = record[name]
        if unread:
            self._checked -= unread
            raise DamagedFeatures(f"{self.folder} changed while it was in use. Run again.")
        return arrays

    def make_room(self, size: int) -> None:
        if self.folder.parent.name == _FEATURES:
            trim(self.folder.parent.parent, size)

    def _valid_records(self, digests: Digests) -> Iterator[tuple[int, np.void]]:
        """Yields the rows whose records pass their checksum. The records share one buffer."""
        # Plain reads, since mapped files would count towards the process's memory.
        buffer = np.empty(self.row_bytes, np.uint8)
        record = buffer.view(self._record)[0]
        places = sorted(
            (*self._places[digest], row)
            for row, digest in enumerate(digests)
            if digest in self._places
        )
        for path, wanted in itertools.groupby(places, key=lambda place: place[0]):
            with contextlib.suppress(OSError), open(path, "rb") as shard:
                for _, position, row in wanted:
                    shard.seek(position * self.row_bytes)
                    is_whole = shard.readinto(buffer.data) == self.row_bytes
                    if is_whole and record["checksum"] == _checksum_of_record(digests[row], buffer):
                        yield row, record

    def _register(self, rows: Path, digests: Digests) -> None:
        path = str(rows)
        self._places.update({digest: (path, position) for position, digest in enumerate(digests)})


def _checksum_of_record(digest: str, record: np.ndarray) -> int:
    """Hashes a record with its digest, so that a damaged key cannot find another image's."""
    return xxhash.xxh3_64_intdigest(record[:-8].data, xxhash.xxh3_64_intdigest(digest.encode()))


class Lease:
    """Marks an entry as just used, and keeps it for as long as this object and its process live.

    Windows has no shared locks, so each reader locks a file of its own.
    """

    def __init__(self, entry: Path) -> None:
        # A cache that cannot be written can still be read.
        with contextlib.suppress(OSError), lock_beside(entry, "guard"):
            lock = lock_beside(entry, f"{entry.name}.{uuid.uuid4().hex}.lease")
            lock.acquire()
            weakref.finalize(self, _release, lock, os.getpid())
            os.utime(entry)


def lock_beside(entry: Path, name: str) -> "filelock.BaseFileLock":
    import filelock  # Predicting does without it.

    folder = entry.parent / ".locks"
    folder.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(folder / name, thread_local=False)


class _Entry(NamedTuple):
    last_used: float
    size: int
    path: Path


def trim(cache_dir: Path, room: int = 0) -> None:
    """Drops what was used least recently, until `room` more bytes fit under the limit."""
    entries = _entries(cache_dir)
    excess = sum(entry.size for entry in entries) + room - _limit()
    for entry in sorted(entries):
        if excess <= 0:
            return
        with contextlib.suppress(OSError), lock_beside(entry.path, "guard"):
            if not _is_leased(entry.path):
                (shutil.rmtree if entry.path.is_dir() else os.unlink)(entry.path)
                excess -= entry.size


def _limit() -> float:
    stated = os.environ.get(LIMIT_VARIABLE) or str(_DEFAULT_GB)
    if not re.fullmatch(r"\d*\.?\d+|inf", stated):
        raise UsageError(f"{LIMIT_VARIABLE} is a number of gigabytes. Received: {stated!r}")
    return float(stated) * 1e9


def _entries(cache_dir: Path) -> list[_Entry]:
    entries = []
    for path in cache_dir.glob("*/*"):
        if _OUR_NAMES.fullmatch(f"{path.parent.name}/{path.name}"):
            # Another process may be dropping it.
            with contextlib.suppress(OSError):
                size = sum(file.stat().st_size for file in (path, *path.rglob("*")))
                entries.append(_Entry(path.stat().st_mtime, size, path))
    return entries


def _is_leased(entry: Path) -> bool:
    name = entry.name.removeprefix(PARTIAL_PREFIX)
    for file in (entry.parent / ".locks").glob("*.lease"):
        if file.name.startswith(f"{name}."):
            lock = lock_beside(entry, file.name)
            try:
                lock.acquire(blocking=False)
            except TimeoutError:
                return True
            _release(lock, os.getpid())  # Its process was killed.
    return False


def _release(lock: "filelock.BaseFileLock", owner: int) -> None:
    # A forked child must leave its parent's lease alone.
    if os.getpid() == owner:
        lock.release()
        with contextlib.suppress(OSError):
            os.unlink(lock.lock_file)
