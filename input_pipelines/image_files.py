"""Lists a folder's files, and tells images, archives, clips and clutter by their names."""

import collections
import dataclasses
import logging
import os
import posixpath
import re
import stat
import sys
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from input_pipelines.image_set import Omission
from keras_attr.preprocessing.files import SUFFIXES

_LOG = logging.getLogger(__name__)

OTHER_PICTURES = {
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".raw", ".rw2", ".srw"),
    *(".dcm", ".dds", ".eps", ".exr", ".fits", ".hdr", ".ico", ".jxl", ".nii", ".pcx", ".psd"),
    *(".qoi", ".svg", ".svs", ".tga", ".xcf"),
}
_ENDING = r"\.(?:zip|tar|tgz|tbz2?|txz|tar\.(?:gz|bz2|xz))"
_ARCHIVE_SUFFIX = re.compile(rf"{_ENDING}$", re.IGNORECASE)
_MAY_BE_IN_PATH = re.compile(_ENDING, re.IGNORECASE)
_IN_PATH = re.compile(rf"(?<![^/])([^/]+?){_ENDING}(?:/\1)?(?![^/])", re.IGNORECASE)
_SAMPLES = re.compile(r"-samples( ?\(\d+\))?$")
_CLUTTER = {
    *("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "__pycache__"),
    *("lost+found", "Thumbs.db", "desktop.ini", "Icon\r"),
}
_CLIP_SUFFIXES = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm")


@dataclasses.dataclass
class Listing:
    """Paths lead from the folder, with `/` between their parts; the folder itself is ""."""

    images: list[str] = dataclasses.field(default_factory=list)
    other_files: list[str] = dataclasses.field(default_factory=list)
    # Those that cannot be opened are here too, as if they were empty.
    sub_folders: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    left_out: list[Omission] = dataclasses.field(default_factory=list)
    painted: list[str] = dataclasses.field(default_factory=list)  # The workbench's masks.


def list_folder(folder: Path) -> Listing:
    """Lists a folder with its sub-folders, follows links, and skips hidden files."""
    listing, visited = Listing(), set[Path]()
    problems = collections.defaultdict(list)

    def walk(parent: str, above: tuple[Path, ...]) -> None:
        visited.add(above[-1])
        children = listing.sub_folders[parent] = []
        try:
            entries = sorted(os.scandir(folder / parent), key=lambda entry: entry.name)
        except OSError as error:
            if not parent:
                raise
            problems[f"a folder that cannot be opened ({error.strerror})", False].append(parent)
            return
        to_walk = []
        for entry in entries:
            if is_clutter(entry.name):
                continue
            path = f"{parent}/{entry.name}" if parent else entry.name
            suffix = os.path.splitext(entry.name)[1].lower()
            is_link = entry.is_symlink() or _is_junction(entry)
            if os.path.isdir(entry) if is_link else entry.is_dir():
                real = Path(os.path.realpath(entry))
                if is_link and any(ancestor.is_relative_to(real) for ancestor in above):
                    problems["a link to a folder that holds it", False].append(path)
                elif is_link and real in visited:
                    problems["a link to a folder that is read already", False].append(path)
                else:
                    children.append(path)
                    to_walk.append((path, (*above, real)))
            elif suffix in SUFFIXES:
                listing.images.append(path)
            elif is_link and not os.path.exists(entry):
                problems["a broken link", False].append(path)
                if not suffix:
                    children.append(path)
                    listing.sub_folders[path] = []
            elif suffix in OTHER_PICTURES:
                problems[f"{suffix} images cannot be read", True].append(path)
            else:
                listing.other_files.append(path)
        for arguments in to_walk:
            walk(*arguments)

    walk("", (Path(os.path.realpath(folder)),))
    listing.left_out = [
        Omission(reason, tuple(map(as_text, paths)), missing)
        for (reason, missing), paths in problems.items()
    ]
    return listing


def _is_junction(entry: os.DirEntry[str]) -> bool:
    """Whether it is a Windows junction, which can lead in a circle as a symlink can."""
    if sys.platform == "win32":
        return entry.stat(follow_symlinks=False).st_reparse_tag == stat.IO_REPARSE_TAG_MOUNT_POINT
    return False


def as_text(path: str) -> str:
    """A file name that can be printed and stored, whatever bytes it is made of."""
    return unicodedata.normalize("NFC", os.fsencode(path).decode(errors="replace"))


def is_archive(name: str) -> bool:
    return bool(_ARCHIVE_SUFFIX.search(name))


def is_samples(name: str) -> bool:
    return bool(_SAMPLES.search(name.removesuffix(".zip")))


def unpacked_name(name: str) -> str:
    """Returns an archive's folder name. Teachable Machine's `glass-samples.zip` gives `glass`."""
    return _SAMPLES.sub("", _ARCHIVE_SUFFIX.sub("", name)) if is_archive(name) else name


def unpacked_path(path: str) -> str:
    """Turns `images.zip/1.jpg` and `images.zip/images/1.jpg` into `images/1.jpg`."""
    return _IN_PATH.sub(r"\1", path) if _MAY_BE_IN_PATH.search(path) else path


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name in _CLUTTER


def is_clip(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in _CLIP_SUFFIXES


def without_live_photographs(paths: Sequence[str]) -> list[str]:
    """Returns the clips, but not those that belong to a phone's live photograph."""
    parts = list(map(posixpath.splitext, paths))
    stills = {stem for stem, suffix in parts if suffix.lower() in SUFFIXES}
    return [
        stem + suffix for stem, suffix in parts if is_clip(stem + suffix) and stem not in stills
    ]


def is_parquet(name: str) -> bool:
    return name.lower().endswith(".parquet")


def stem_of(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
