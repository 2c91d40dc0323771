"""Reads a path, whether it is a real file, an archive's member or an image that was cut out."""

import errno
import os
import re
from pathlib import Path

from input_pipelines.image_files import is_archive
from input_pipelines.packed.archives import Archive
from input_pipelines.packed.spool import SPOOL, Span
from keras_attr.errors import InputError

MAX_MEMBER_BYTES = 2**29  # For one that is read whole, as an image or a table is.

_PIECE = re.compile(r"#(row|t|xywh)=[\d.,]+$")
_ARCHIVES: dict[tuple[str, Span], Archive] = {}
_PIECES: dict[str, Span] = {}


def read_file(path: Path) -> bytes:
    if piece := _PIECES.get(os.path.abspath(path)):
        return piece.read()
    if (member := _member(path)) is None:
        return path.read_bytes()
    archive, name = member
    if archive.size_of(name) > MAX_MEMBER_BYTES:
        raise InputError(f"{path} unpacks to over {MAX_MEMBER_BYTES:,} bytes.")
    return archive.read(name)


def size_of(path: Path) -> int:
    member = _member(path)
    return member[0].size_of(member[1]) if member else path.stat().st_size


def is_file(path: Path) -> bool:
    try:
        return path.is_file() or _member(path) is not None
    except FileNotFoundError:
        return False


def span_of(path: Path) -> Span:
    member = _member(path)
    return member[0].span_of(member[1]) if member else Span.of_file(path)


def archive_at(path: Path) -> Archive:
    """Opens an archive, and caches its listing until the file changes."""
    member, span = _member(path), span_of(path)
    key = os.path.abspath(path), span
    if key not in _ARCHIVES:
        _ARCHIVES[key] = Archive(path, span, member[0] if member else None)
    return _ARCHIVES[key]


def keep_piece(folder: Path, whole: str, piece: str, image: bytes) -> str:
    """Stores a frame, a crop or a row's image, and returns its path for `read_file`."""
    path = f"{whole}#{piece}"
    _PIECES[os.path.abspath(folder / path)] = SPOOL.add(image)
    return path


def container_of(path: str) -> str:
    """Returns the file that a frame, crop or row came from. Other paths are unchanged."""
    return _PIECE.sub("", path)


def _member(path: Path) -> tuple[Archive, str] | None:
    for depth in reversed(range(1, len(path.parts))):
        if is_archive(path.parts[depth - 1]) and not (parent := Path(*path.parts[:depth])).is_dir():
            if not is_file(parent):
                continue
            archive, name = archive_at(parent), "/".join(path.parts[depth:])
            if name not in archive:
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
            return archive, name
    return None
