"""Reads a user's folder in place."""

import collections
import concurrent.futures
import itertools
import logging
import os
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from input_pipelines.image_files import class_folders, image_files
from input_pipelines.image_set import UNKNOWN, ImageSet
from keras_attr.errors import InputError, first_few
from keras_attr.names import content_digest, name_key

_LOG = logging.getLogger(__name__)
_MOST_SKIPPED = 0.05
# By digest, so that copies, and later runs in this process, are not decoded again.
_TIMES_TAKEN: dict[str, float | None] = {}

# Raises ValueError for what is no image, and gives its EXIF time in seconds if it has one.
Inspect = Callable[[bytes], float | None]


class _File(NamedTuple):
    digest: str
    name: str
    path: Path
    label: int
    taken: float | None


def read_folder(
    folder: Path,
    inspect: Inspect,
    labels: Literal["required", "optional", "ignored"] = "required",
    burst_seconds: float = 2.0,
) -> tuple[ImageSet, list[str]]:
    """The folder's images, and the names of those skipped as unreadable.

    Rows are ordered by content, so neither names nor labels decide how they are batched.
    """
    homes = class_folders(folder) if labels != "ignored" else []
    classes = [_text(home.name) for home in homes]
    for key, count in collections.Counter(map(name_key, classes)).items():
        if count > 1:
            raise InputError(f"{folder} has {count} class folders named {key!r}. Merge them.")
    label_of = {path: label for label, home in enumerate(homes) for path in image_files(home)}
    loose = sorted(set(image_files(folder)) - set(label_of))
    if labels != "required":
        label_of |= dict.fromkeys(loose, UNKNOWN)
    elif not homes:
        raise InputError(f"{folder} needs one sub-folder of images for each class.")
    elif loose:
        _LOG.warning("Not in a class folder, so not used: %s", first_few(loose, 3))
    if not label_of:
        raise InputError(f"{folder} holds no images.")

    def examine(path: Path) -> _File | str:
        name = _text(path.relative_to(folder).as_posix())
        try:
            digest = content_digest(encoded := path.read_bytes())
            if digest not in _TIMES_TAKEN:
                _TIMES_TAKEN[digest] = inspect(encoded)
            return _File(digest, name, path, label_of[path], _TIMES_TAKEN[digest])
        except (OSError, ValueError) as error:
            _LOG.warning("Skipping %s: %s", path, error)
            return name

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        examined = list(pool.map(examine, label_of))
    files = sorted(file for file in examined if isinstance(file, _File))
    skipped = [name for name in examined if isinstance(name, str)]
    present = {file.label for file in files}
    empty = [name for label, name in enumerate(classes) if label not in present]
    if empty and labels == "required":
        raise InputError(f"{folder}: no readable image in the class folder {first_few(empty)}.")
    if len(skipped) > _MOST_SKIPPED * len(examined):
        raise InputError(
            f"{folder}: {len(skipped)} of {len(examined)} images are unreadable, which is over "
            f"{_MOST_SKIPPED:.0%}: {first_few(skipped)}."
        )
    _warn_of_conflicts(files)
    # Optional labels only ever score, so they may not shape the groups.
    groups = _groups(files, burst_seconds, by_label=labels == "required")
    _LOG.info(
        "%s: %d images%s, %d distinct, in %d groups of copies and bursts; %d skipped.",
        *(folder, len(files), f" of {len(classes)} classes" if classes else ""),
        *(len({file.digest for file in files}), len(set(groups)), len(skipped)),
    )
    images = ImageSet(
        name=folder.resolve().name,
        read=lambda row: files[row].path.read_bytes(),
        images=np.array([file.name for file in files], object),
        digests=np.array([file.digest for file in files], object),
        labels=np.array([file.label for file in files]),
        splits=np.full(len(files), "", object),
        groups=np.array(groups, object),
        classes=tuple(classes),
        missing=len(skipped),
        is_folder=True,
    )
    return images, skipped


def _text(name: str) -> str:
    """A file name that can be printed and stored, whatever bytes it is made of."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def _groups(files: list[_File], burst_seconds: float, by_label: bool) -> list[str]:
    """Copies share a digest, and a burst takes the digest of its first shot."""
    first: dict[str, _File] = {}
    for file in files:
        first.setdefault(file.digest, file)
    timed = sorted(
        (file.label * by_label, file.taken, file.digest)
        for file in first.values()
        if file.taken is not None
    )
    group: dict[str, str] = {}
    for (label, time, digest), (next_label, next_time, next_digest) in itertools.pairwise(timed):
        if burst_seconds and label == next_label and next_time - time <= burst_seconds:
            group[next_digest] = group.get(digest, digest)
    return [group.get(file.digest, file.digest) for file in files]


def _warn_of_conflicts(files: list[_File]) -> None:
    for _, same in itertools.groupby(files, key=lambda file: file.digest):
        by_label = {file.label: file.name for file in same if file.label != UNKNOWN}
        if len(by_label) > 1:
            _LOG.warning("The same file has different labels: %s", first_few(by_label.values()))
