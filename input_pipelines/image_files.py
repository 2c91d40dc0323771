"""Finds the image files in a folder."""

import os
from pathlib import Path

SUFFIXES = frozenset(
    [
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".png",
        ".webp",
        ".bmp",
        ".gif",
        ".tif",
        ".tiff",
        ".heic",
        ".heif",
    ]
)
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "__pycache__"}


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def image_files(folder: Path) -> list[Path]:
    """Sub-folders and links included; hidden files and other kinds of file are passed over."""
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        visited.add(os.path.realpath(parent))
        folders[:] = sorted(
            name
            for name in folders
            if not is_clutter(name) and os.path.realpath(Path(parent, name)) not in visited
        )
        paths = (Path(parent, name) for name in names if not is_clutter(name))
        found += [path for path in paths if path.suffix.lower() in SUFFIXES]
    return sorted(found)


def class_folders(folder: Path) -> list[Path]:
    """The sub-folders of `folder/images` if that holds the classes, or else of `folder`."""

    def children(parent: Path) -> list[Path]:
        return sorted(p for p in parent.iterdir() if p.is_dir() and not is_clutter(p.name))

    direct = children(folder)
    nested = next((path for path in direct if path.name.lower() == "images"), None)
    return children(nested) if nested and (children(nested) or len(direct) == 1) else direct
