"""Puts images into a folder for each class. It moves nothing and overwrites nothing."""

import filecmp
import hashlib
import itertools
import logging
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from keras_attr.answers import Prediction
from keras_attr.errors import InputError
from keras_attr.names import counted

_LOG = logging.getLogger(__name__)

UNKNOWN_FOLDER, REVIEW_FOLDER, UNTAGGED_FOLDER = "unknown", "review", "untagged"
_MOST_NAME_BYTES = 120
_FORBIDDEN = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$')
_RESERVED = re.compile(
    rf"(?i){UNKNOWN_FOLDER}|{REVIEW_FOLDER}|{UNTAGGED_FOLDER}|(con|prn|aux|nul|com\d|lpt\d)(\..*)?"
)


def check_destination(folder: Path, sources: Sequence[Path]) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"--sort-into needs a folder, and {folder} is a file.")
    for source in sources:
        if folder.resolve().is_relative_to(source.resolve()):
            raise InputError(
                f"{folder} lies inside {source}, so the next run would sort the copies too. "
                "Choose a folder beside it."
            )


def sort_into(
    folder: Path,
    paths: Sequence[Path],
    predictions: Sequence[Prediction],
    *,
    link: bool = False,
) -> None:
    """Copies or links each image into the folder of its class, its tags or its answers."""
    added = 0
    for path, prediction in zip(paths, predictions, strict=True):
        for name in _folders(prediction):
            added += _place(path, folder / name, link)
    kind = ("link", "links") if link else ("copy", "copies")
    _LOG.info("%s added to %s.", counted(added, *kind), folder)


def folder_name(label: str) -> str:
    """The label itself, if every file system allows it. Two labels never share a folder."""
    encoded = _FORBIDDEN.sub("_", label).encode(errors="replace")
    safe = encoded[:_MOST_NAME_BYTES].decode(errors="ignore")
    if safe == label and not _RESERVED.fullmatch(label):
        return label
    return f"{safe}-{hashlib.sha256(ascii(label).encode()).hexdigest()[:6]}"


def _folders(prediction: Prediction) -> list[str]:
    if prediction.error:
        return []
    if prediction.unknown:
        return [UNKNOWN_FOLDER]
    if prediction.review:
        return [REVIEW_FOLDER]
    if prediction.answers:
        return [
            f"{folder_name(name)}/{folder_name(label)}"
            for name, label in prediction.answers.items()
        ]
    names = prediction.labels[:1] if prediction.present is None else prediction.present
    return [folder_name(name) for name in names] or [UNTAGGED_FOLDER]


def _place(path: Path, folder: Path, link: bool) -> bool:
    """Copies or links the file, numbered if its name is taken. False if it is there already."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in itertools.count(1):
        target = folder / (path.name if number == 1 else f"{path.stem[:50]}-{number}{path.suffix}")
        try:
            target.symlink_to(path.resolve()) if link else _copy_new(path, target)
            return True
        except FileExistsError:
            if target.is_file() and filecmp.cmp(path, target, shallow=False):
                break
    return False


def _copy_new(path: Path, target: Path) -> None:
    with path.open("rb") as source, target.open("xb") as copy:
        try:
            shutil.copyfileobj(source, copy)
            copy.flush()
        except BaseException:
            os.unlink(target)
            raise
    shutil.copystat(path, target)
