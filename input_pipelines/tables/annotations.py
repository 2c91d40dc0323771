"""Joins users' tables of class attributes and of image attributes to a set of images."""

import dataclasses
import logging
import posixpath
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from input_pipelines.image_set import UNKNOWN, Cell, ImageSet
from input_pipelines.splits import regrouped
from input_pipelines.tables.cells import holds_flags, read_cells
from input_pipelines.tables.table import Table, read_table
from keras_attr.errors import InputError, did_you_mean, first_few
from keras_attr.names import name_key

_LOG = logging.getLogger(__name__)


def read_class_attributes(path: Path) -> dict[str, dict[str, Cell]]:
    table = read_table(path, "class")
    _refuse_repeats(table, [name_key(name) for name in table.keys])
    cells = read_cells(table)
    if not cells:
        raise InputError(f"{path} has no attribute column.")
    rows = [{column: cells[column][row] for column in cells} for row in range(len(table.keys))]
    _refuse_repeats(
        table,
        [tuple(name_key(c) if isinstance(c, str) else c for c in row.values()) for row in rows],
        "has the same attributes as",
    )
    for at, row in enumerate(rows):
        if all(cell is None for cell in row.values()):
            raise InputError(f"{table.where(at)}: {table.keys[at]!r} has no attributes.")
    return dict(zip(table.keys, rows, strict=True))


def with_class_attributes(images: ImageSet, path: Path) -> ImageSet:
    """Rows without images become further classes. Photographed classes keep their own spelling."""
    table = read_class_attributes(path)
    spelling = {name_key(name): name for name in table}
    own = {name_key(name) for name in images.classes}
    others = sorted(name for name in table if name_key(name) not in own)
    if absent := [name for name in images.classes if name_key(name) not in spelling]:
        raise InputError(
            f"{path} has no row for {first_few(map(repr, absent))}."
            + did_you_mean(absent[0], others or table)
        )
    classes = (*images.classes, *others)
    rows = {name: dict(sorted(table[spelling[name_key(name)]].items())) for name in classes}
    return dataclasses.replace(images, classes=classes, class_attributes=rows)


def with_image_attributes(
    images: ImageSet, path: Path, unreadable: Collection[str], allow_missing: bool
) -> ImageSet:
    """Keeps the images that the table lists."""
    table = read_table(path, "image")
    group = table.find("group")
    # AwA has an attribute of that name, and two groups would be of no use for splitting.
    group = None if group and holds_flags(table.columns[group]) else group
    cells = read_cells(table, skip=group)
    if not cells:
        raise InputError(f"{path} has no attribute column.")
    for name, column in cells.items():
        for row, cell in enumerate(column):
            if cell not in (0, 1, None):
                text = table.columns[name][row]
                raise InputError(f"{table.where(row, name)}: {text!r} is not 1, 0 or blank.")
    images, listed = listed_images(images, table, unreadable, allow_missing)
    values = np.nan_to_num(np.array(list(cells.values()), float).T, nan=UNKNOWN).astype(np.int8)
    images = dataclasses.replace(images, attribute_names=tuple(cells), attributes=values[listed])
    return regrouped(images, [table.columns[group][at] for at in listed]) if group else images


def listed_images(
    images: ImageSet, table: Table, unreadable: Collection[str], allow_missing: bool
) -> tuple[ImageSet, list[int]]:
    """The images that the table names, in their own order, and each one's row in the table."""
    exact = {name: row for row, name in enumerate(images.images)}
    loose = {_path_key(name): row for row, name in enumerate(images.images)}
    rows = np.array([exact.get(k, loose.get(_path_key(k), -1)) for k in table.keys])
    skipped = set(map(_path_key, unreadable))
    missing = [
        k
        for k, row in zip(table.keys, rows, strict=True)
        if row < 0 and _path_key(k) not in skipped
    ]
    if (missing and not allow_missing) or (rows < 0).all():
        raise InputError(
            f"{table.path} lists {len(missing):,} images that {images.name} lacks: "
            f"{first_few(missing)}. Its images have names like {images.images[0]!r}. "
            "--allow-missing goes on with the rest."
        )
    if unlisted := sorted(set(images.images) - set(images.images[rows[rows >= 0]])):
        _LOG.warning(
            "%d images have no row in %s and are not used: %s",
            *(len(unlisted), table.path, first_few(unlisted, 3)),
        )
    _refuse_repeats(table, [r if r >= 0 else key for r, key in zip(rows, table.keys, strict=True)])
    listed = [int(at) for at in np.argsort(rows) if rows[at] >= 0]
    kept = dataclasses.replace(images.take(rows[listed]), missing=images.missing + len(missing))
    return kept, listed


def _refuse_repeats(table: Table, keys: Sequence[object], relation: str = "repeats") -> None:
    first: dict[object, int] = {}
    for row, key in enumerate(keys):
        if (earlier := first.setdefault(key, row)) != row:
            raise InputError(
                f"{table.where(row)}: {table.keys[row]!r} {relation} {table.keys[earlier]!r} "
                f"in row {table.lines[earlier]}."
            )


def _path_key(name: str) -> str:
    return name_key(posixpath.normpath(name.replace("\\", "/")))
