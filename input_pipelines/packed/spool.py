"""Holds what cannot be read in place at random, such as a compressed tar or a clip's frames.

It is one file without a name, in the cache, which is gone when the process ends. So no name
from inside a user's file is ever the name of a file that is written.
"""

import io
import os
import tempfile
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any, NamedTuple

from keras_attr.features.cache import default_cache_dir
from keras_attr.names import content_digest


class Span(NamedTuple):
    """A stretch of a file, or of the spool. No file is held open, since there may be thousands."""

    file: Path | None
    start: int
    size: int
    changed: int = 0  # When the file was last written, so that another content is another span.

    @classmethod
    def of_file(cls, path: Path) -> "Span":
        facts = path.stat()
        return cls(Path(os.path.abspath(path)), 0, facts.st_size, facts.st_mtime_ns)

    def part(self, start: int, size: int) -> "Span":
        start = min(start, self.size)
        return self._replace(start=self.start + start, size=min(size, self.size - start))

    def read(self) -> bytes:
        if self.file is None:
            return SPOOL.read(self.start, self.size)
        with self.file.open("rb") as file:
            file.seek(self.start)
            return file.read(self.size)

    def open(self) -> IO[bytes]:
        return io.BufferedReader(SpanReader(self), 2**16)


class SpanReader(io.RawIOBase):
    def __init__(self, span: Span) -> None:
        self._span, self._position = span, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        target = (0, self._position, self._span.size)[whence] + offset
        if target < 0:
            raise OSError("it points to before its own start")
        self._position = target
        return target

    def read(self, size: int = -1) -> bytes:
        content = self._span.part(self._position, self._span.size if size < 0 else size).read()
        self._position += len(content)
        return content

    def readinto(self, buffer: Any) -> int:
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)


class Spool:
    def __init__(self) -> None:
        self.cache: Path | None = None  # For a command that names another than the usual one.
        self._file: IO[bytes] | None = None
        self._size = 0
        self._by_digest: dict[str, Span] = {}
        # An archive within another is read from here while it is unpacked to here.
        self._lock = threading.RLock()

    def add(self, content: bytes) -> Span:
        digest = content_digest(content)
        if digest not in self._by_digest:
            self._by_digest[digest] = self.add_stream([content])
        return self._by_digest[digest]

    def add_stream(self, chunks: Iterable[bytes]) -> Span:
        with self._lock:
            file, start = self._opened(), self._size
            end = start
            try:
                for chunk in chunks:
                    file.seek(end)
                    end += file.write(chunk)
            except BaseException:
                file.truncate(start)
                raise
            self._size = end
            return Span(None, start, end - start)

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            file = self._opened()
            file.seek(start)
            return file.read(size)

    def _opened(self) -> IO[bytes]:
        if self._file is None:
            folder = self.cache or default_cache_dir()
            folder.mkdir(parents=True, exist_ok=True)
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        return self._file


SPOOL = Spool()
