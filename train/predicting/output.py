"""Where the rows go: standard output, or a new file."""

import os
import stat
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from keras_attr.errors import InputError
from train.predicting.answering import Answer
from train.predicting.formats import Format


def encoded(text: str) -> bytes:
    # A file name that is not UTF-8 is written as the bytes that it has.
    return text.encode(errors="surrogateescape")


def print_now(text: str) -> None:
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.flush()
        sys.stdout.buffer.write(encoded(text))
    else:
        sys.stdout.write(text)
    sys.stdout.flush()


def redirected_file() -> Path | None:
    """Returns the file that standard output goes to, if Linux names it and no messages go there."""
    try:
        facts, path = os.fstat(sys.stdout.fileno()), Path("/proc/self/fd/1").resolve()
        is_named = stat.S_ISREG(facts.st_mode) and os.path.samestat(facts, path.stat())
        return path if is_named and not os.path.samestat(facts, os.fstat(2)) else None
    except (OSError, ValueError):
        return None


def check_unused(path: Path) -> None:
    if path.exists() and not (path.is_file() and path.stat().st_size == 0):
        raise InputError(f"{path} exists, and --out overwrites nothing. Choose another name.")


class Output:
    """Writes each batch at once. Nothing is written or created before the first."""

    def __init__(self, format: Format, path: Path | None) -> None:
        self._format, self._path = format, path
        self._file: BinaryIO | None = None
        self._has_begun = False

    def write(self, answers: Sequence[Answer]) -> None:
        header = "" if self._has_begun else self._format.header
        self._write(header + self._format.rows(answers))
        self._has_begun = True

    def close(self) -> None:
        if self._has_begun:
            self._write(self._format.footer())
        if self._file:
            self._file.close()

    def _write(self, text: str) -> None:
        if not self._path:
            return print_now(text)
        if not self._file:
            check_unused(self._path)
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self._path.open("ab")
        self._file.write(encoded(text))
        self._file.flush()
