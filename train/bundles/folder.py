"""Writes an export's folder, in place of an earlier one only if nobody has changed that."""

import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from keras_attr import atomic
from keras_attr.errors import InputError
from keras_attr.features.cache import checksum
from keras_attr.names import printable

_CONTENTS = ".keras-attr.json"  # The checksum of each file that the export wrote.


def check_free(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and this format is a folder. Choose another --out.")
    if foreign := next(_foreign_files(folder), None):
        raise InputError(
            f"{folder} holds {printable(foreign)}, which no export wrote, or which was changed "
            "since. Choose another --out, or move that away."
        )


def write_folder(folder: Path, write: Callable[[Path], None]) -> None:
    """Replaces the folder's contents if `write` succeeds. The folder stays, for a server in it."""
    is_new = not folder.exists()
    partial = atomic.new_partial(folder)
    partial.mkdir(parents=True)
    try:
        write(partial)
        written = {name: checksum(partial / name) for name in _names_in(partial)}
        check_free(folder)
        # Wherever this is interrupted, what is left still counts as an export's.
        for name in list(_names_in(folder)):
            (folder / name).unlink()
        (folder / _CONTENTS).write_text(json.dumps(written, indent=1), "ascii")
        for new in sorted(partial.iterdir()):
            shutil.rmtree(folder / new.name, ignore_errors=True)
            new.rename(folder / new.name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _foreign_files(folder: Path) -> Iterator[str]:
    try:
        written = dict(json.loads((folder / _CONTENTS).read_bytes()))
    except (OSError, ValueError, TypeError):
        written = {}
    for name in _names_in(folder):
        if name not in written or written[name] != checksum(folder / name):
            yield name


def _names_in(folder: Path) -> Iterator[str]:
    """Yields the files and links lazily, since --out may name a huge folder by mistake."""
    partials = {path.name for path in atomic.partials_in(folder)}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        is_file = path.is_symlink() or not path.is_dir()
        if is_file and name.parts[0] not in partials and not _is_clutter(name):
            yield name.as_posix()


def _is_clutter(path: Path) -> bool:
    return path.match("__pycache__/*.pyc") or path.name in (_CONTENTS, *atomic.DESKTOP_FILES)
