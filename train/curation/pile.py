"""A folder's images, as far as they have been encoded."""

import bisect
import contextlib
import dataclasses
import functools
import logging
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from input_pipelines.folders.indexing import index_pile
from input_pipelines.folders.unpacking import is_packed, lacks_images
from input_pipelines.image_files import as_text
from input_pipelines.packed.files import read_file
from keras_attr.core.copies import SKETCH, sketch
from keras_attr.core.groups import DoubtfulGroups, Shot, find_groups
from keras_attr.curate.choosing import Chooser
from keras_attr.errors import InputError, UnreadableImage, first_line
from keras_attr.features.stored import joined
from keras_attr.heads.embedding import Embedder, Views
from keras_attr.names import content_digest, printable
from keras_attr.preprocessing.files import inspect
from train.curation.encoding import PileEncoder, Read
from train.curation.spot_checks import drawn_at_random, in_random_order, random_sort_key

_LOG = logging.getLogger(__name__)
_FIRST_IMAGES = 48
_SMALL_STEP = 4
_SECONDS_A_STEP = 5
_GROWTH = 1.25


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedPile:
    """One row for each distinct file. `rows` has the identical copies too.

    A later `EncodedPile` of the same pile keeps these rows, and has more after them.
    """

    names: Sequence[str]
    digests: Sequence[str]
    rows: dict[str, int]
    embedder: Embedder
    views: Views
    examine: Callable[[str], tuple[float | None, np.ndarray]]  # A name's time and its sketch.

    @functools.cached_property
    def chooser(self) -> Chooser:
        return Chooser(self.views)

    def groups_of(
        self, rows: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, DoubtfulGroups | None]:
        """The bursts and near-copies among those rows, as a run would find them."""
        names = [self.names[row] for row in rows]
        times, sketches = zip(*map(self.examine, names), strict=True)
        digests = [self.digests[row] for row in rows]
        shots = list(map(Shot, digests, names, labels.tolist(), times))
        return find_groups(shots, np.array(sketches), digests)

    def rows_of(self, names: Iterable[str]) -> list[int]:
        """Returns the distinct rows of those images that are encoded."""
        return list(dict.fromkeys(self.rows[name] for name in names if name in self.rows))


class Pile:
    """A folder's images. One thread encodes, while others may read the pile and `add` to it."""

    def __init__(
        self, folder: Path, may_be_empty: bool = False, whole_images: bool = False
    ) -> None:
        """With `whole_images`, a folder's boxes are not cut out as images of their own."""
        self.folder, self.listed_at = folder, time.time()
        is_empty = may_be_empty and lacks_images(folder)
        index = None if is_empty else index_pile(folder, whole_images=whole_images)
        self.paths = {as_text(path): index.folder / path for path in index.paths} if index else {}
        # Beside archives, parquet files or boxes, a loose image would change how they are read.
        self.takes_images = folder.is_dir() and not any(map(is_packed, self.paths))
        self.names = list(self.paths)  # In the order of browsing. It only grows.
        self.places = {name: index for index, name in enumerate(self.names)}
        self.random_order = in_random_order(self.names)
        self.encoded: EncodedPile | None = None
        self.unreadable: dict[str, str] = {}  # The reason for each.
        self.done = 0
        self.failure: str | None = None  # Why encoding stopped.
        self._waiting = list(self.random_order)
        self._name_of_digest: dict[str, str] = {}
        self._changed = threading.Event()
        self._examined: dict[str, tuple[float | None, np.ndarray]] = {}
        self._turns = threading.Condition()
        self._pauses = 0
        self._takes_turns = False  # Once it has been paused, it encodes in small steps.

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Holds encoding back after its current step, so that more urgent work goes first."""
        with self._turns:
            self._pauses += 1
            self._takes_turns = True
        try:
            yield
        finally:
            with self._turns:
                self._pauses -= 1
                self._turns.notify_all()

    def wait_for_turn(self) -> None:
        """Background work calls this between its steps. It returns once nothing pauses it."""
        with self._turns:
            self._turns.wait_for(lambda: not self._pauses)

    def drawn(self, answered: Collection[str]) -> set[str]:
        readable = (name for name in self.random_order if name not in self.unreadable)
        return drawn_at_random(answered, readable, self.encoded.rows if self.encoded else {})

    def named(self, digest: str) -> str | None:
        """The image with this content, among those that have been read or added."""
        return self._name_of_digest.get(digest)

    def add(self, name: str, digest: str, path: Path | None = None) -> None:
        """Takes in a file that has been written to the folder. One thread at a time may."""
        self.paths[name], self.places[name] = path or self.folder / name, len(self.names)
        self._name_of_digest[digest] = name
        self.names.append(name)
        order = list(self.random_order)
        bisect.insort(order, name, key=random_sort_key)
        self.random_order = order
        self._waiting.append(name)
        self._changed.set()

    def encode_all(self, encoder: PileEncoder) -> EncodedPile:
        """Encodes every image before it returns."""
        self._encode(encoder, threading.Event(), in_steps=False)
        if not self.encoded:
            raise InputError(f"None of the images in {self.folder} is readable.")
        return self.encoded

    def keep_encoding(
        self, encoder: PileEncoder, first: Collection[str], stop: threading.Event
    ) -> None:
        """Encodes `first`, then the rest in random order, and then whatever is added."""
        self._waiting.sort(key=lambda name: name not in first)
        try:
            while not stop.is_set():
                self._changed.clear()
                self._encode(encoder, stop, in_steps=True)
                self._changed.wait(0.2)
        except Exception as error:  # The page must say so, and not wait for ever.
            self.failure = first_line(error)
            _LOG.warning("Encoding stopped: %s", self.failure)

    def reader(self, names: Sequence[str]) -> Read:
        return lambda row: read_file(self.paths[names[row]])

    def _examine(self, name: str) -> tuple[float | None, np.ndarray]:
        if name not in self._examined:
            try:
                content = read_file(self.paths[name])
                self._examined[name] = inspect(content, header_only=True), sketch(content)
            except (OSError, InputError, UnreadableImage):  # It has gone since it was encoded.
                return None, np.zeros((), SKETCH)
        return self._examined[name]

    def _encode(self, encoder: PileEncoder, stop: threading.Event, in_steps: bool) -> None:
        if self.done == len(self._waiting):
            return
        old = self.encoded or EncodedPile([], [], {}, Embedder(), {}, self._examine)
        names, digests, rows = list(old.names), list(old.digests), dict(old.rows)
        row_of = {digest: row for row, digest in enumerate(digests)}
        embedder, batches = old.embedder, [old.views]
        sizer = StepSizer(_FIRST_IMAGES if in_steps else len(self._waiting))
        while self.done < len(self._waiting) and not stop.is_set():
            self.wait_for_turn()
            size = _SMALL_STEP if self._takes_turns else sizer.next()
            step, known = self._waiting[self.done : self.done + size], len(names)
            for name, digest in self.readable(step):
                if digest not in row_of:
                    row_of[digest] = len(names)
                    names.append(name)
                    digests.append(digest)
                rows[name] = row_of[digest]
            if len(names) > known >= _FIRST_IMAGES:
                read = self.reader(names[known:])
                batches.append(encoder.embed(np.array(digests[known:]), read, embedder).views)
            elif len(names) > known:  # So few images gave poor parts, so they are found again.
                embedder, views = encoder.embed(np.array(digests), self.reader(names))
                batches = [views]
            is_last = self.done + len(step) == len(self._waiting)
            shown = len(self.encoded.names) if self.encoded else 0
            if names and (is_last or len(names) >= _GROWTH * shown):
                batches = [joined(batches)]
                encoded = EncodedPile(
                    list(names), list(digests), dict(rows), embedder, batches[0], self._examine
                )
                if in_steps:
                    _ = encoded.chooser  # So that no request waits for it.
                self.encoded = encoded
            self.done += len(step)
            if is_last:
                break

    def readable(self, names: list[str]) -> Iterator[tuple[str, str]]:
        """Yields each readable name with its digest, and records the others in `unreadable`."""
        for name in names:
            try:
                content = read_file(self.paths[name])
                inspect(content)
            except (OSError, InputError, UnreadableImage) as error:
                _LOG.warning("Skipping %s: %s", printable(name), error)
                self.unreadable[name] = str(error)
            else:
                digest = content_digest(content)
                self._name_of_digest.setdefault(digest, name)
                yield name, digest


class StepSizer:
    """Sizes the steps of a long job, so that each takes a few seconds and the first less."""

    def __init__(self, first: int) -> None:
        self._first = self._size = first
        self._began: float | None = None

    def next(self) -> int:
        now = time.monotonic()
        if self._began is not None:
            fitting = int(self._size * _SECONDS_A_STEP / (now - self._began + 1e-3))
            self._size = max(min(fitting, 2 * self._size), self._first)
        self._began = now
        return self._size
