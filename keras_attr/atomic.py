"""Files that appear whole or not at all."""

import contextlib
import errno
import itertools
import os
import re
import uuid
from collections.abc import Iterator
from pathlib import Path

PARTIAL_PREFIX = ".partial-"
DESKTOP_FILES = (".DS_Store", "Thumbs.db")  # File browsers leave these in any folder.
_PARTIAL_NAME = re.compile(rf"{re.escape(PARTIAL_PREFIX)}[0-9a-f]{{32}}(\.\w+)?")


def new_partial(folder: Path, suffix: str = "") -> Path:
    return folder / f"{PARTIAL_PREFIX}{uuid.uuid4().hex}{suffix}"


def partials_in(folder: Path) -> list[Path]:
    """Lists the files that `new_partial` named. No user's file has such a name by chance."""
    return [path for path in folder.glob(".*") if _PARTIAL_NAME.fullmatch(path.name)]


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a temporary name, which takes the place of `path` once the block has succeeded."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = new_partial(path.parent, path.suffix)
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        # A failed write names no file, or the temporary one.
        raise OSError(error.errno, os.strerror(error.errno or errno.EIO), str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes | memoryview) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_without_replacing(path: Path, content: bytes) -> Path:
    """Writes the file and returns its path, which is numbered if another file has the name."""
    for number in itertools.count(1):
        free = path if number == 1 else path.with_stem(f"{path.stem}-{number}")
        if not free.exists() or (free.is_file() and free.read_bytes() == content):
            break
    write_bytes(free, content)
    return free
