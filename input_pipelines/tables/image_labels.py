"""Joins tables of labels to the images that they name."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from input_pipelines.grouping import Grouping, names_the_classes, with_groupings
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet, Omission
from input_pipelines.tables import cells
from input_pipelines.tables.group_columns import given_group_column, group_columns
from input_pipelines.tables.image_names import ABSENT, ImageNames
from input_pipelines.tables.label_table import read_labels
from input_pipelines.tables.reading import read_table
from input_pipelines.tables.split_table import read_splits
from input_pipelines.tables.table import Table, heading_key, stacked
from keras_attr.core.labels import UNKNOWN, Labels, LabelType
from keras_attr.errors import InputError

_SPLIT_HEADINGS = {"split", "set", "subset", "dataset", "partition"}


class PlacedTable(NamedTuple):
    table: Table
    subdir: str = ""  # The folder that its images must lie in.
    likely_subdirs: Sequence[str] = ()  # Where they are looked for first.
    split: str = ""  # What its file is named after.


@dataclasses.dataclass(frozen=True)
class ImageLabels:
    """Each array has an entry for every image, listed or not."""

    labels: Labels
    listed: np.ndarray
    splits: np.ndarray
    absent: tuple[str, ...]  # Rows that found no image.


def join_tables(
    names: ImageNames,
    tables: Sequence[PlacedTable],
    columns: Sequence[str] = (),
    kind: LabelType | None = None,
    allow_missing: bool = False,
    split_folders: Mapping[str, str] | None = None,
    group_column: str | None = None,
) -> ImageLabels:
    table = stacked([placed.table for placed in tables])
    asked = {table.require(name) for name in columns}
    free = table.only(name for name in table.columns if name not in asked)
    split_column, splits, rows = _placed(names, tables, free, split_folders)
    not_labels = (split_column, given_group_column(free, group_column))
    labels = read_labels(table.only(n for n in table.columns if n not in not_labels), columns, kind)
    absent = names.absent(table, rows.tolist(), allow_missing)
    values = _without_repeats(table, rows, labels, splits)
    unknown = np.nan if labels.kind == "numbers" else UNKNOWN
    return ImageLabels(
        Labels(labels.names, _by_image(names, rows, values, unknown)),
        _by_image(names, rows, np.ones(len(rows), bool), False),
        _by_image(names, rows, np.array(splits, object), ""),
        tuple(absent),
    )


def groupings_in(
    names: ImageNames,
    tables: Sequence[PlacedTable],
    labels: Labels,
    label_columns: Sequence[str] = (),
    split_folders: Mapping[str, str] | None = None,
    group_column: str | None = None,
) -> list[Grouping]:
    """Reads the groups of images from the columns that hold no labels."""
    table = stacked([placed.table for placed in tables])
    asked = set(map(table.find, label_columns))
    table = table.only(name for name in table.columns if name not in asked)
    columns = group_columns(table, group_column)
    if not columns:
        return []
    *_, rows = _placed(names, tables, table, split_folders)
    groupings = []
    for column in columns:
        keys = _by_image(names, rows, np.array(column.keys, object), "")
        # One clip a class is still one clip. One subject a class is the class by another name.
        if column.given or column.is_film or not names_the_classes(keys, labels):
            groupings.append(Grouping(f"the column {column.name}", keys, column.sure, column.given))
    return groupings


def with_label_table(
    images: ImageSet, path: Path, columns: Sequence[str], kind: LabelType, allow_missing: bool
) -> ImageSet:
    """Replaces a built-in data set's labels, and keeps the images that the table lists."""
    names = ImageNames(images.images)
    table = PlacedTable(read_table(path, "image", names.knows))
    joined = join_tables(names, [table], columns, kind, allow_missing)
    labels, used = joined.labels, joined.listed
    if kind == "tags":
        images = dataclasses.replace(images, attribute_names=labels.names, attributes=labels.values)
    elif kind == "numbers":
        images = dataclasses.replace(images, values=labels.values, value_name=labels.names[0])
        used = labels.known
    else:
        images = dataclasses.replace(
            images, classes=labels.names, labels=labels.values, class_attributes=None
        )
        used = labels.values != UNKNOWN
    if any(joined.splits):
        images = dataclasses.replace(
            images, splits=joined.splits, has_user_split=TEST in joined.splits
        )
    groupings = [grouping.take(used) for grouping in groupings_in(names, [table], labels, columns)]
    images = images.without(~used, f"no label in {path.name}")
    images = with_groupings(images, groupings, images.labels)
    return images.noting(Omission(f"listed in {path.name}, but not found", joined.absent, True))


def _placed(
    names: ImageNames,
    tables: Sequence[PlacedTable],
    table: Table,
    split_folders: Mapping[str, str] | None,
) -> tuple[str | None, list[str], np.ndarray]:
    """Returns the column of splits, and each row's split and image, for the stacked tables."""
    places = [placed for placed in tables for _ in placed.table.keys]
    split_column, splits = _splits(table)
    splits = [split or placed.split for split, placed in zip(splits, places, strict=True)]
    subdirs = []
    for name, split, placed in zip(table.keys, splits, places, strict=True):
        likely = [name for name, its_split in (split_folders or {}).items() if its_split == split]
        likely = likely or list(placed.likely_subdirs)
        is_there = bool(likely) and bool(names.candidates(name, likely))
        subdirs.append([placed.subdir] if placed.subdir else likely if is_there else [])
    return split_column, splits, np.array(names.rows_of(table, subdirs))


def _by_image(
    names: ImageNames, rows: np.ndarray, values: np.ndarray, otherwise: object
) -> np.ndarray:
    spread = np.full((len(names.names), *values.shape[1:]), otherwise, values.dtype)
    spread[rows[rows != ABSENT]] = values[rows != ABSENT]
    return spread


def _splits(table: Table) -> tuple[str | None, list[str]]:
    """The column that gives each row's split, if there is one, and what it says."""
    for name, column in table.columns.items():
        heading = heading_key(name)
        if heading == "isvalid" and cells.holds_flags(column):
            flags = cells.read_cells(table.only([name]))[name]
            return name, [VALIDATION if flag == 1 else TRAIN for flag in flags]
        if heading in _SPLIT_HEADINGS and not cells.holds_flags(column):
            try:
                return name, read_splits(table, name)
            except InputError:
                # Under any other heading, it is just another column.
                if heading == "split":
                    raise
    return None, [""] * len(table.keys)


def _without_repeats(
    table: Table, rows: np.ndarray, labels: Labels, splits: list[str]
) -> np.ndarray:
    """Merges the labels of rows that name the same image, or raises if they conflict."""
    values, first = labels.values.copy(), dict[int, int]()
    # One row for each tag of an image, as annotation tools write it.
    one_tag_a_row = labels.kind == "tags" and labels.from_words
    for entry in np.flatnonzero(rows != ABSENT).tolist():
        earlier = first.setdefault(rows[entry], entry)
        if earlier == entry or (
            splits[entry] == splits[earlier] and np.all(values[entry] == values[earlier])
        ):
            continue
        if splits[entry] == splits[earlier] and one_tag_a_row:
            values[earlier] = np.maximum(values[earlier], values[entry])
        elif splits[entry] == splits[earlier] and np.isnan(values[[earlier, entry]]).any():
            values[earlier] = np.fmax(values[earlier], values[entry])
        elif splits[entry] == splits[earlier] and labels.kind == "classes":
            if UNKNOWN not in (values[entry], values[earlier]):
                raise InputError(
                    f"{table.where(entry)}: {table.keys[entry]!r} is "
                    f"{labels.names[values[entry]]!r} here, and {labels.names[values[earlier]]!r} "
                    f"in row {table.lines[earlier]}. Keep one of the rows or, "
                    "if an image may have several tags, use --task tags."
                )
            values[earlier] = max(values[earlier], values[entry])
        else:
            raise InputError(
                f"{table.where(entry)}: {table.keys[entry]!r} repeats {table.keys[earlier]!r} "
                f"in row {table.lines[earlier]}, and says something else."
            )
    return values[[first.get(row, entry) for entry, row in enumerate(rows)]]
