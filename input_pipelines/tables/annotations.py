"""A user's table of class attributes."""

import dataclasses
import logging
from collections.abc import Collection
from pathlib import Path

from input_pipelines.image_set import Cell, ImageSet
from input_pipelines.tables.cells import read_cells, without_notes_and_ids
from input_pipelines.tables.reading import read_table
from keras_attr.errors import InputError, did_you_mean, first_few
from keras_attr.names import name_key

_LOG = logging.getLogger(__name__)

_CODES_FOR_UNKNOWN = {-1, -9, -99, -999, -9999}
# In a narrow table, one negative number may well be a temperature.
_FEWEST_COLUMNS_FOR_CODES = 8
_MOST_CODED = 0.1


def read_class_attributes(
    path: Path,
    classes: Collection[str] = (),
    word_columns: Collection[str] = (),
    flag_columns: Collection[str] = (),
    column_count: int = 0,
) -> dict[str, dict[str, Cell]]:
    """Reads each class's attributes. `classes` help to find the column of names.

    A table with fewer columns than `column_count` only changes cells, so its rows may be alike.
    """
    known = {name_key(name) for name in classes}
    table = without_notes_and_ids(read_table(path, "class", lambda name: name_key(name) in known))
    table.refuse_repeats([name_key(name) for name in table.keys])
    if not table.columns:
        raise InputError(f"{path} has no attribute column.")
    cells = _without_code_for_unknown(path, read_cells(table, word_columns, flag_columns))
    rows = [{column: cells[column][row] for column in cells} for row in range(len(table.keys))]
    if len(table.columns) >= column_count:
        table.refuse_repeats(
            [tuple(name_key(c) if isinstance(c, str) else c for c in row.values()) for row in rows],
            "has the same attributes as",
        )
    for number, row in enumerate(rows):
        if all(cell is None for cell in row.values()):
            raise InputError(f"{table.where(number)}: {table.keys[number]!r} has no attributes.")
    return dict(zip(table.keys, rows, strict=True))


def with_class_attributes(images: ImageSet, path: Path) -> ImageSet:
    """Rows without images become further classes. Photographed classes keep their own spelling."""
    table = read_class_attributes(path, images.classes)
    spelling = {name_key(name): name for name in table}
    photographed = {name_key(name) for name in images.classes}
    others = sorted(name for name in table if name_key(name) not in photographed)
    if absent := [name for name in images.classes if name_key(name) not in spelling]:
        raise InputError(
            f"{path} has no row for {first_few(map(repr, absent))}."
            + did_you_mean(absent[0], others or table)
        )
    classes = (*images.classes, *others)
    rows = {name: dict(sorted(table[spelling[name_key(name)]].items())) for name in classes}
    return dataclasses.replace(images, classes=classes, class_attributes=rows)


def _without_code_for_unknown(path: Path, cells: dict[str, list[Cell]]) -> dict[str, list[Cell]]:
    """Reads a rare −1 in a wide table as unknown, as in AwA, if no other number is negative."""
    columns = [[cell for cell in column if isinstance(cell, float)] for column in cells.values()]
    negative = [number for column in columns for number in column if number < 0]
    if (
        len(set(negative)) != 1
        or negative[0] not in _CODES_FOR_UNKNOWN
        or sum(map(bool, columns)) < _FEWEST_COLUMNS_FOR_CODES
        or len(negative) > _MOST_CODED * sum(map(len, columns))
        # Where the only other number is 1, −1 means no.
        or {number for column in columns for number in column} == {-1, 1}
    ):
        return cells
    _LOG.warning(
        "%s: %g is its only negative number, so it is read as unknown. Such cells: %d.",
        *(path, negative[0], len(negative)),
    )
    return {
        name: [None if cell == negative[0] else cell for cell in column]
        for name, column in cells.items()
    }
