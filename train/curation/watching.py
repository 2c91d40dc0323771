"""Notices the images that are copied into a pile's folder while the workbench is open."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from input_pipelines.arrivals import Arrival, Arrivals, stamp_of
from input_pipelines.image_files import as_text, list_folder
from input_pipelines.masks.painted import is_painted
from input_pipelines.masks.pairing import find_masks
from keras_attr.errors import UnreadableImage, first_line
from keras_attr.names import content_digest
from keras_attr.preprocessing.files import inspect
from train.curation.pile import Pile

_LOG = logging.getLogger(__name__)
_LEAST_REST = 0.5
_REST_FOR_WORK = 20  # So that listing a large folder takes a twentieth of a core.
_MOST_FILES, _MOST_BYTES = 2000, 2**28
_CLOCK_TICK = 0.02  # A file's times come from a coarser clock.

Add = Callable[[str, str, Path], None]  # Takes an image's name, digest and path.


def keep_watching(pile: Pile, add: Add, stop: threading.Event) -> None:
    """Calls `add` for each new image, once it is written in full."""
    if not pile.takes_images:
        return
    with contextlib.closing(Arrivals(patience=0)) as arrivals:
        watch, rest = _Watch(pile, arrivals), 0.0
        while not stop.wait(rest):
            began = time.thread_time()
            try:
                for path, digest in watch.new_images().items():
                    add(as_text(path), digest, pile.folder / path)
            except OSError as error:
                _LOG.debug("The folder cannot be listed just now: %s", first_line(error))
            busy = 0 if len(arrivals) else time.thread_time() - began
            rest = max(_LEAST_REST, _REST_FOR_WORK * busy)


class _Watch:
    def __init__(self, pile: Pile, arrivals: Arrivals) -> None:
        self._pile, self._arrivals = pile, arrivals
        # The files that stay out until they change, with their stamps.
        self._left_out: dict[str, str | None] | None = None

    def new_images(self) -> dict[str, str]:
        """Returns their digests, by path from the folder."""
        folder, listed = self._pile.folder, list_folder(self._pile.folder).images
        unknown = list(self._unknown(listed))
        if self._left_out is None:  # Those that the pile passed over, such as masks.
            since = self._pile.listed_at - _CLOCK_TICK
            self._left_out = {p: stamp_of(p) for p in unknown if os.stat(p).st_ctime < since}
        for path in unknown:
            if (stamp := stamp_of(path)) and stamp != self._left_out.get(path):
                self._arrivals.add(path, stamp)
        digests = {}
        for arrival in self._arrivals.take(_MOST_FILES, _MOST_BYTES):
            self._left_out[arrival.path] = arrival.stamp
            if _is_whole(arrival):
                path = Path(arrival.path).relative_to(folder).as_posix()
                digests[path] = content_digest(arrival.content)
        masks = find_masks(folder, listed) if digests else {}
        return {path: digest for path, digest in digests.items() if path not in masks}

    def _unknown(self, listed: list[str]) -> Iterator[str]:
        for path in listed:
            if as_text(path) not in self._pile.paths and not is_painted(path):
                yield str(self._pile.folder / path)


def _is_whole(arrival: Arrival) -> bool:
    try:
        inspect(arrival.content)
    except UnreadableImage:
        return False
    return not arrival.problem
