"""Labels a folder's images from its tables, and weighs these against its class folders."""

import collections
import contextlib
import dataclasses
import logging
from pathlib import Path

import numpy as np

from input_pipelines.folders.index import FolderIndex, ReadOptions
from input_pipelines.folders.layout import Layout, parent_among
from input_pipelines.folders.table_search import LABEL_TABLES, find_label_tables, other_tables
from input_pipelines.grouping import Grouping
from input_pipelines.image_files import Listing, as_text
from input_pipelines.image_set import Omission
from input_pipelines.tables import grids, numbers
from input_pipelines.tables.group_columns import group_columns
from input_pipelines.tables.image_labels import PlacedTable, groupings_in, join_tables
from input_pipelines.tables.image_names import ImageNames
from input_pipelines.tables.reading import read_table
from input_pipelines.tables.table import Table
from keras_attr.core.labels import UNKNOWN, Labels
from keras_attr.errors import InputError, first_few
from keras_attr.names import counted, name_key

_LOG = logging.getLogger(__name__)


def from_tables(index: FolderIndex, listing: Listing, layout: Layout) -> FolderIndex | None:
    """Returns the index with a table's labels, or None if the class folders give them."""
    options, folder = index.options, index.folder
    has_tables = any(path.lower().endswith(grids.SUFFIXES) for path in listing.other_files)
    if not (options.table or has_tables):
        return None
    names = ImageNames(index.names, list(map(as_text, index.masks)))
    if options.table:
        table = read_table(options.table, "image", names.knows)
        beside = options.table.resolve().parent
        inside = beside != folder.resolve() and beside.is_relative_to(folder.resolve())
        subdirs = [as_text(beside.relative_to(folder.resolve()).as_posix())] if inside else []
        return _joined(index, names, [PlacedTable(table, likely_subdirs=subdirs)], layout)

    folders_serve = index.has_class_folders and options.kind != "tags"
    if options.kind == "numbers":
        folders_serve = folders_serve and all(map(numbers.measure, index.labels.names))
    has_fallback = options.labels_optional or folders_serve
    has_fallback = has_fallback and (options.shares_flags or not options.columns)
    if has_fallback and options.kind == "classes":
        # Beside class folders, attributes.csv is there for the task that learns tags.
        files = [path for path in listing.other_files if Path(path).stem.lower() != "attributes"]
        listing = dataclasses.replace(listing, other_files=files)
    try:
        tables = find_label_tables(folder, listing, layout, names, options.kind)
        if has_fallback and all(_only_names_groups(placed.table, options) for placed in tables):
            return None
        by_table = _joined(index, names, tables, layout) if tables else None
    except InputError as error:
        outside = [path for path in listing.other_files if not parent_among(path, layout.classes)]
        is_meant = any(_is_label_table(Path(path)) for path in outside)
        if not has_fallback or (is_meant and not options.labels_optional):
            raise
        _LOG.warning("A table in %s is not used. %s", folder, error)
        return None
    if by_table and index.has_class_folders and by_table.labels.kind == "classes":
        return by_table if options.columns else _reconciled(index, by_table, tables[0].table.path)
    if by_table and by_table.labels.kind == "numbers" and folders_serve and not options.columns:
        return _numbers_over_folders(index, by_table, tables[0].table.path)
    return by_table


def _numbers_over_folders(
    folders: FolderIndex, table: FolderIndex, path: Path
) -> FolderIndex | None:
    """Chooses a table's numbers, unless they only add a fact or number the class folders."""
    values = table.labels.values[table.labelled]
    classes = folders.labels.values[table.labelled]
    pairs = set(zip(values, classes, strict=True))
    numbers_classes = len(pairs) == len(set(values)) == len(set(classes)) and not (values % 1).any()
    if _is_label_table(path) and (folders.options.kind or not numbers_classes):
        return table
    _LOG.warning("The labels are the folders' names. --labels %s takes its numbers instead.", path)
    return None


def groupings_from_tables(index: FolderIndex, listing: Listing, layout: Layout) -> list[Grouping]:
    """Finds the groups in every table, including those that give no labels."""
    options, asked = index.options, index.options.group_column
    groupings, headings = [], []
    if index.tables or any(path.lower().endswith(grids.SUFFIXES) for path in listing.other_files):
        names = ImageNames(index.names)
        others = other_tables(index.folder, listing, layout, names, index.tables)
        given = (index.labels, options.columns, _split_folders(layout), asked)
        if index.tables:
            groupings += groupings_in(names, index.tables, *given)
        for placed in others:
            with contextlib.suppress(InputError):
                groupings += groupings_in(names, [placed], *given)
        headings = [name for placed in (*index.tables, *others) for name in placed.table.columns]
    if asked and not groupings:
        found = f"Its tables have {first_few(dict.fromkeys(headings), 12)}."
        raise InputError(
            f"--group-column: {index.folder} has no column {asked!r} beside its images and labels. "
            + (found if headings else "No table lists its images.")
        )
    return groupings


def _only_names_groups(table: Table, options: ReadOptions) -> bool:
    naming = [column.name for column in group_columns(table, options.group_column) if column.sure]
    return not options.columns and 0 < len(naming) == len(table.columns)


def _split_folders(layout: Layout) -> dict[str, str]:
    return {as_text(subdir): split for subdir, split in layout.splits.items()}


def _is_label_table(path: Path) -> bool:
    return path.stem.lower() in LABEL_TABLES and path.suffix.lower() in grids.SUFFIXES


def _joined(
    index: FolderIndex, names: ImageNames, tables: list[PlacedTable], layout: Layout
) -> FolderIndex:
    options = index.options
    joined = join_tables(
        names,
        tables,
        options.columns,
        options.kind,
        options.allow_missing,
        _split_folders(layout),
        options.group_column,
    )
    labels, splits = joined.labels, np.where(joined.splits != "", joined.splits, index.splits)
    # An image of unknown tags does no harm, unless it is all that a split holds.
    labelled = joined.listed if labels.kind == "tags" and not any(splits) else labels.known
    files = ", ".join(dict.fromkeys(placed.table.path.name for placed in tables))
    absent = Omission(f"listed in {files}, but not found", joined.absent, missing=True)
    return dataclasses.replace(
        index,
        labels=labels,
        labelled=labelled,
        splits=splits,
        tables=tables,
        origin=files,
        why_unlabelled=f"no label in {files}",
        left_out=(*index.left_out, absent),
    )


def _batches(pairs: set[tuple[str, str]], differing: set[tuple[str, str]]) -> set[str]:
    """Finds folders such as `unsorted`, whose images the table puts in several classes."""
    named = {name_key(in_table) for in_table, _ in pairs}
    classes_in = collections.Counter(folder for _, folder in pairs if pairs - differing)
    return {name for name, count in classes_in.items() if count > 1 and name_key(name) not in named}


def _reconciled(folders: FolderIndex, table: FolderIndex, path: Path) -> FolderIndex | None:
    """Merges the classes of the sub-folders and of a table, or chooses between them."""
    in_folder, in_table = folders.labels.class_of_each(), table.labels.class_of_each()
    pairs = {(a, b) for a, b in zip(in_table, in_folder, strict=True) if a and b}
    folder_names = {name_key(name) for name in folders.labels.names}
    shared = {name for name in table.labels.names if name_key(name) in folder_names}
    differing = {(a, b) for a, b in pairs if name_key(a) != name_key(b)}
    # A table may number the classes that the folders name. It then covers every image.
    one_to_one = len(pairs) == len(dict(pairs)) == len({b for _, b in pairs})
    renames = not shared and one_to_one and table.labelled[folders.labelled].all()
    if renames and (all(map(str.isdecimal, table.labels.names)) or not _is_label_table(path)):
        in_table = [dict(pairs).get(name, name) if name else None for name in in_table]
    elif not _is_label_table(path) and (differing or not shared):
        both = (
            f"The sub-folders of {folders.folder} ({first_few(folders.labels.names, 3)}) and "
            f"{table.origin} ({first_few(table.labels.names, 3)}) give different classes. "
            f"--labels-from-folders uses the first, and --labels {path} the second."
        )
        if folders.options.kind is None:
            raise InputError(both)
        _LOG.warning("%s The folders are used.", both)
        return None
    elif not shared:
        _LOG.info(
            "%s: the classes are those of %s; --labels-from-folders takes the sub-folders instead.",
            *(folders.folder, table.origin),
        )
        return table
    elif differing:
        rows = zip(folders.names, in_table, in_folder, strict=True)
        moved = [f"{name} is {a}" for name, a, b in rows if (a, b) in differing]
        _LOG.warning(
            "%s overrules the folder of %s, unless you add --labels-from-folders: %s.",
            *(table.origin, counted(len(moved), "image"), first_few(moved, 3)),
        )
    batches = _batches(pairs, differing)
    merged = [a or (None if b in batches else b) for a, b in zip(in_table, in_folder, strict=True)]
    used = {name_key(name) for name in merged if name}
    labels = Labels.of_classes(merged, [n for n in folders.labels.names if name_key(n) in used])
    return dataclasses.replace(
        table,
        labels=labels,
        labelled=labels.values != UNKNOWN,
        origin=f"the class folders and {table.origin}",
    )
