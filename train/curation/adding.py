"""Writes an image that the page sent into the pile's folder. It overwrites nothing."""

import itertools
import posixpath
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

from keras_attr import atomic
from keras_attr.errors import InputError
from keras_attr.names import content_digest
from keras_attr.preprocessing.files import SUFFIXES
from train.curation.pile import Pile

MOST_BYTES = 64 * 2**20
MOST_IMAGES = 100_000
_FOLDER = "added"
_MOST_DEPTH, _MOST_NAME_BYTES = 8, 120
# What some file system forbids, and the beginnings that would hide a file from the next start.
_FORBIDDEN = re.compile(r'[\x00-\x1f<>:"|?*]|^[. ~$@]|^__|[. ]$')
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


def add_image(
    pile: Pile, path: str, content: bytes, is_reserved: Callable[[str], bool]
) -> tuple[str, bool]:
    """Adds an image under `path`, and returns its name in the pile and whether it is new."""
    if not pile.takes_images:
        raise InputError("Images cannot be added to archives, parquet files or boxes.")
    digest = content_digest(content)
    if (known := pile.named(digest)) and _holds(pile.paths[known], content):
        return known, False
    if len(pile.names) >= MOST_IMAGES:
        raise InputError(f"The page adds no more to a pile of {MOST_IMAGES:,} images.")
    stem, suffix = _destination(path)
    for number in itertools.count(1):
        name = f"{stem}{suffix}" if number == 1 else f"{stem}-{number}{suffix}"
        if name in pile.paths:
            if _holds(pile.paths[name], content):
                return name, False
        elif not is_reserved(name) and _write_new(pile.folder / name, content):
            break
    pile.add(name, digest)
    return name, True


def _destination(path: str) -> tuple[str, str]:
    parts = [part for part in re.split(r"[/\\]", path) if part.strip(". ")]
    stem, suffix = posixpath.splitext(parts[-1] if parts else "")
    if suffix.lower() not in SUFFIXES:
        raise InputError("It is not named as an image, such as photo.jpg.")
    if len(parts) > _MOST_DEPTH + 1:
        raise InputError(f"It lies more than {_MOST_DEPTH} folders deep.")
    return "/".join([_FOLDER, *map(_safe, [*parts[:-1], stem])]), suffix


def _safe(name: str) -> str:
    short = name.encode(errors="replace")[:_MOST_NAME_BYTES].decode(errors="ignore")
    name = _FORBIDDEN.sub("_", unicodedata.normalize("NFC", short))
    return f"_{name}" if _DEVICE.fullmatch(name) else name


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _write_new(path: Path, content: bytes) -> bool:
    """Writes a new file, or returns False if the name is taken."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with atomic.replacing(path) as partial:
            partial.write_bytes(content)
            path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True
