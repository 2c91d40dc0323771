"""Finds the image files that may have changed in growing folders, at a fixed cost for each poll.

The system's notifications name most of them at once. A sweep, which looks at a few files in each
poll, finds the rest: on a network drive, or when notifications overflow.
"""

import functools
import itertools
import logging
import os
import time
from collections.abc import Generator, Iterator, Sequence

from input_pipelines.image_files import OTHER_PICTURES, is_archive, is_clip, is_clutter
from keras_attr.errors import first_line
from keras_attr.names import printable
from keras_attr.preprocessing.files import SUFFIXES

_LOG = logging.getLogger(__name__)

_IDLE_MILLISECONDS, _STEP_MILLISECONDS = 100, 5
_SWEPT_A_POLL = 200
_RENEW_SECONDS = 60


class FolderChanges:
    """`folders` and `left_out` are real paths, and so are the folders of all that it yields."""

    def __init__(self, folders: Sequence[str], left_out: Sequence[str] = ()) -> None:
        self._folders, self._left_out = folders, set(left_out)
        self._warned = set[str]()
        self._sweep: Iterator[str | None] = iter(())
        self._notifications = self._notified()

    def everything(self) -> Iterator[str]:
        next(self._notifications)  # They start first, so that no file slips between the two.
        return filter(None, self._walk_all())

    def poll(self, wait: bool) -> Iterator[str]:
        """With `wait`, it gives a change a tenth of a second to happen."""
        deadline = time.monotonic() + wait * _IDLE_MILLISECONDS / 1000
        while not (changed := next(self._notifications)) and time.monotonic() < deadline:
            pass
        is_watched = functools.cache(self._is_watched)
        for path in changed:
            folder, name = os.path.split(path)
            if is_clutter(name) or not is_watched(folder):
                continue
            if self._is_image(path):
                yield path
            elif is_watched(path) and os.path.isdir(path):  # It may have been moved in whole.
                yield from filter(None, self._walk(path))
        swept = list(itertools.islice(self._sweep, _SWEPT_A_POLL))
        if len(swept) < _SWEPT_A_POLL:
            self._sweep = self._walk_all()
        yield from filter(None, swept)

    def close(self) -> None:
        self._notifications.close()

    def _notified(self) -> Generator[set[str], None, None]:
        """Yields the paths that have appeared or changed. Each step takes some milliseconds."""
        import watchfiles

        while True:
            try:
                for changes in watchfiles.watch(
                    *self._folders,
                    watch_filter=None,
                    debounce=1,
                    step=_STEP_MILLISECONDS,
                    rust_timeout=1,
                    yield_on_timeout=True,
                    force_polling=False,
                    ignore_permission_denied=True,
                ):
                    yield {
                        path
                        for change, path in changes
                        # Some systems call a folder modified for each file that it gains.
                        if change == watchfiles.Change.added or not os.path.isdir(path)
                    }
            except (OSError, RuntimeError, ValueError) as error:
                self._warn_once(
                    "notifications",
                    f"The system does not report changes ({printable(first_line(error))}), so new "
                    "files in a large folder are found later.",
                )
            renew_at = time.monotonic() + _RENEW_SECONDS
            while time.monotonic() < renew_at:
                time.sleep(_STEP_MILLISECONDS / 1000)
                yield set()

    def _is_watched(self, folder: str) -> bool:
        if os.path.realpath(folder) != folder:
            return False
        while folder not in self._folders:
            parent, name = os.path.split(folder)
            if not name or is_clutter(name) or folder in self._left_out:
                return False
            folder = parent
        return True

    def _is_image(self, path: str) -> bool:
        suffix = os.path.splitext(path)[1].lower()
        if suffix in SUFFIXES:
            return True
        if suffix in OTHER_PICTURES or is_clip(path) or is_archive(path):
            self._warn_once(
                suffix, f"{printable(path)} is left out: --watch reads no {suffix} files."
            )
        return False

    def _walk_all(self) -> Iterator[str | None]:
        return itertools.chain.from_iterable(map(self._walk, self._folders))

    def _walk(self, folder: str) -> Iterator[str | None]:
        """Yields None for all but images, so that each entry counts towards a poll's share."""
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if is_clutter(entry.name) or entry.path in self._left_out:
                        yield None
                    elif not entry.is_dir():
                        yield entry.path if self._is_image(entry.path) else None
                    elif os.path.realpath(entry) == entry.path:
                        yield None
                        yield from self._walk(entry.path)
                    else:
                        reason = "is left out: --watch follows no links to folders."
                        self._warn_once("link", f"{printable(entry.path)} {reason}")
                        yield None
        except OSError as error:
            # A sub-folder may well be removed while it is read.
            if folder in self._folders or not isinstance(error, FileNotFoundError):
                self._warn_once(folder, f"{printable(folder)} cannot be opened ({error.strerror}).")

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._warned:
            self._warned.add(topic)
            _LOG.warning("%s", message)
