"""Keeps the images that went to review, in a folder that `keras-attr label` opens."""

import io
import logging
import os
import re
import threading
import time
from pathlib import Path

from PIL import Image

from keras_attr import atomic
from keras_attr.errors import InputError
from keras_attr.names import content_digest, printable
from keras_attr.preprocessing.metadata import TIFF, separate

_LOG = logging.getLogger(__name__)
_FILE_NAME = re.compile(r"[0-9a-f]{32}\.\w+")
_ODD_SUFFIXES = {"JPEG": "jpg", "MPO": "jpg", "JPEG2000": "jp2"}
_DISK_BLOCK = 4096
_SECONDS_BETWEEN_COUNTS = 10.0


class Recorder:
    """Saves images for review, from any thread. It never deletes, as any may be labelled.

    Attributes:
        problem: why the last new image was not kept, if it was not.
    """

    def __init__(self, folder: Path, most_bytes: int) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"--record cannot make the folder {folder}: {error.strerror}"
            ) from None
        if not os.access(folder, os.W_OK):
            raise InputError(f"--record cannot write in {folder}.")
        self.folder, self.most_bytes = folder, most_bytes
        self.images = self.bytes = 0
        self.problem: str | None = None
        self._lock = threading.Lock()
        self._count()

    def keep(self, image: bytes) -> None:
        """Saves a readable image under its digest, so that it is kept only once."""
        path = self.folder / f"{content_digest(image)}.{_suffix(image)}"
        with self._lock:
            try:
                if path.exists():
                    return
                problem = self._write(path, image)
            except OSError as error:  # The client still gets its answer.
                problem = f"The folder cannot be written to: {error.strerror}."
            if problem and not self.problem:
                _LOG.warning("Images are not being kept in %s. %s", printable(self.folder), problem)
            self.problem = problem

    def _write(self, path: Path, image: bytes) -> str | None:
        size = max(len(image), _DISK_BLOCK)
        if time.monotonic() - self._counted_at >= _SECONDS_BETWEEN_COUNTS:
            self._count()  # Someone may have moved images out.
        if self.bytes + size > self.most_bytes:
            return (
                f"The folder has reached its limit of {self.most_bytes / 2**20:,g} MiB. Move "
                "images out of it, or raise --record-megabytes."
            )
        atomic.write_bytes(path, image)
        self.images, self.bytes = self.images + 1, self.bytes + size
        return None

    def _count(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with os.scandir(self.folder) as entries:
            sizes = [entry.stat().st_size for entry in entries if _FILE_NAME.fullmatch(entry.name)]
        self.images, self.bytes = len(sizes), sum(max(size, _DISK_BLOCK) for size in sizes)
        self._counted_at = time.monotonic()


def _suffix(image: bytes) -> str:
    if image.startswith(TIFF):
        return "tiff"  # Pillow cannot open them all.
    kind = Image.open(io.BytesIO(separate(image)[0])).format or ""
    return _ODD_SUFFIXES.get(kind, kind.lower())
