"""Finds the tables that lie in a folder."""

import collections
import contextlib
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path

from input_pipelines.documents import mentions
from input_pipelines.folders.layout import Layout, folders_above, parents, splits_named
from input_pipelines.image_files import Listing, as_text, is_archive
from input_pipelines.packed.files import archive_at, container_of, span_of
from input_pipelines.tables import label_studio
from input_pipelines.tables.grids import PLAIN_SUFFIXES
from input_pipelines.tables.image_labels import PlacedTable
from input_pipelines.tables.image_names import ImageNames
from input_pipelines.tables.label_columns import CLASS_HEADINGS, TAG_HEADINGS
from input_pipelines.tables.reading import read_table
from input_pipelines.tables.table import (
    IMAGE_HEADINGS,
    Table,
    heading_key,
    is_row_id,
    looks_like_image,
)
from keras_attr.core.labels import LabelType
from keras_attr.errors import InputError

# A table of one of these names is there to give labels, whatever else the folder holds.
LABEL_TABLES = ("labels", "_classes", "attributes")
_NEVER_LABELS = {"splits", "sample_submission", "samplesubmission", "submission", "predictions"}
_MOST_OTHER_TABLES = 50


def find_class_table(folder: Path) -> Path | None:
    """The folder's `classes.csv`, unless that only lists the classes or labels the images."""
    name = _named(folder, _tables_in(folder), "classes")
    return folder / name if name and describes_classes(folder / name) else None


def require_class_table(folder: Path) -> Path:
    if name := _named(folder, _tables_in(folder), "classes"):
        return folder / name
    raise InputError(f"{folder} has no classes.csv (or .tsv or .xlsx). Add one.")


def describes_classes(path: Path) -> bool:
    """Whether a table has a row of attributes for each class, and not a row for each image."""
    try:
        table = read_table(path, "class", quiet=True)
    except InputError:
        return True  # Whoever uses the table reports the mistake.
    columns = {table.key_heading: table.keys} | table.columns
    lists_images = any(
        heading_key(name) in IMAGE_HEADINGS or looks_like_image(cells[0])
        for name, cells in columns.items()
    )
    attributes = [name for name, cells in table.columns.items() if not is_row_id(name, cells)]
    # A mere list of the classes has their names, and perhaps their numbers.
    only_names = len(attributes) < 1 + is_row_id(table.key_heading, table.keys)
    return not lists_images and not only_names


def find_label_tables(
    folder: Path, listing: Listing, layout: Layout, names: ImageNames, kind: LabelType | None
) -> list[PlacedTable]:
    """Finds one table of labels for the whole folder, or one for each split."""
    by_folder, possible = collections.defaultdict(list), _possible_tables(folder, listing)
    containers = {container_of(path) for path in listing.images if "#row=" in path}
    holders = sorted(containers & {*possible})
    if holders and not any(_stem(path) in LABEL_TABLES for path in {*possible} - {*holders}):
        return [_parquet_table(folder, path, names) for path in holders]
    for path in possible:
        by_folder[posixpath.dirname(path)].append(path)

    def tables_among(paths: list[str]) -> list[PlacedTable]:
        order = ("attributes", *LABEL_TABLES) if kind == "tags" else LABEL_TABLES
        for stem in order:
            if path := _named(folder, paths, stem):
                return [PlacedTable(read_table(folder / path, "image", names.knows))]
        tables = {p: table for p in paths if (table := _if_it_lists_images(folder / p, names))}
        splits = splits_named(posixpath.splitext(path)[0] for path in tables)
        if len(set(splits.values())) > 1:
            return [
                PlacedTable(table, split=splits[stem])
                for path, table in tables.items()
                if (stem := posixpath.splitext(path)[0]) in splits
            ]
        if len(tables) > 1 and (path := _named(folder, list(tables), "metadata")):
            return [PlacedTable(tables[path])]
        if len(tables) > 1:
            first, second, *_ = (folder / path for path in tables)
            raise InputError(
                f"Both {first} and {second} list images. Choose one with --labels TABLE."
            )
        # A lone train.csv speaks of the training folder, if there is one.
        likely = [as_text(name) for split in splits.values() for name in layout.folders_of(split)]
        return [PlacedTable(table, likely_subdirs=likely) for table in tables.values()]

    # At the top, or in a folder beside the images such as annotations/.
    tops = [*reversed(list(parents(layout.root))), layout.root]
    beside = [
        child
        for top in tops
        for child in listing.sub_folders[top]
        if child not in layout.splits and child not in tops
    ]
    if found := tables_among([path for top in tops for path in by_folder[top]]):
        return found
    # Each split, or each batch of images, may have its own.
    filled = folders_above(listing.images)
    for subdirs in (layout.splits, [child for child in beside if child in filled]):
        if found := [
            placed._replace(subdir=as_text(subdir)) if len(subdirs) > 1 else placed
            for subdir in subdirs
            for placed in tables_among(by_folder[subdir])
        ]:
            return found
    return tables_among([path for child in beside for path in by_folder[child]])


def gives_labels(
    folder: Path, listing: Listing, layout: Layout, names: Sequence[str], kind: LabelType | None
) -> bool:
    """Whether a table is plainly there for its labels, and not only to name groups."""
    try:
        tables = find_label_tables(folder, listing, layout, ImageNames(names), None)
    except InputError:
        return False
    return any(
        kind == "numbers"
        or placed.table.path.stem.lower() in LABEL_TABLES
        or not (CLASS_HEADINGS | TAG_HEADINGS).isdisjoint(map(heading_key, placed.table.columns))
        for placed in tables
        # Such a table has the same boxes again, as TensorFlow's tools list them.
        if "xmin" not in placed.table.columns
    )


def _parquet_table(folder: Path, path: str, names: ImageNames) -> PlacedTable:
    """Reads a parquet file of images, with the split in a name like `train-00000-of-00002`."""
    subdir, name = posixpath.split(path)
    split = splits_named([re.sub(r"(-\d{5}-of-\d{5}.*)?\.\w+$", "", name)])
    table = read_table(folder / path, "image", names.knows)
    return PlacedTable(table, as_text(subdir), split=next(iter(split.values()), ""))


def other_tables(
    folder: Path, listing: Listing, layout: Layout, names: ImageNames, read: Sequence[PlacedTable]
) -> list[PlacedTable]:
    """Finds the unread tables near the top that list images, since they may name groups."""
    seen, found = {placed.table.path.resolve() for placed in read}, []
    tops = {layout.root, *parents(layout.root)}
    near = tops | {child for top in tops for child in listing.sub_folders[top]}
    paths = [p for p in _possible_tables(folder, listing) if posixpath.dirname(p) in near]
    for path in paths[:_MOST_OTHER_TABLES]:
        with contextlib.suppress(InputError):
            if (folder / path).resolve() not in seen:
                table = _if_it_lists_images(folder / path, names, quiet=True)
                subdirs = [as_text(posixpath.dirname(path))] if "/" in path else []
                found += [PlacedTable(table, likely_subdirs=subdirs)] if table else []
    return found


def _possible_tables(folder: Path, listing: Listing) -> list[str]:
    paths = [path for path in listing.other_files if path.lower().endswith(PLAIN_SUFFIXES)]
    in_json = [path for path in listing.other_files if path.lower().endswith(".json")]
    in_json = sorted(in_json, key=lambda path: path.count("/"))[:_MOST_OTHER_TABLES]
    paths += [path for path in in_json if mentions(folder / path, label_studio.JSON_SIGNS)]
    return [path for path in paths if _stem(path) not in _NEVER_LABELS]


def _tables_in(folder: Path) -> list[str]:
    if folder.is_dir():
        names = [path.name for path in folder.iterdir()]
    else:
        names = archive_at(folder).names if is_archive(folder.name) else []
    return [name for name in names if "/" not in name and name.lower().endswith(PLAIN_SUFFIXES)]


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0].lower()


def _named(folder: Path, paths: Sequence[str], stem: str) -> str | None:
    found = sorted(path for path in paths if _stem(path) == stem)
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0]} and {found[1]}. Keep one.")
    return found[0] if found else None


def _if_it_lists_images(path: Path, names: ImageNames, quiet: bool = False) -> Table | None:
    try:
        table = read_table(path, "image", names.knows, quiet)
    except InputError:
        # A faulty table that mentions the images is no stray file.
        text = span_of(path).part(0, 2**16).read().decode(errors="replace")
        text = text.replace("\\/", "/")  # As Label Studio's JSON writes a slash.
        if any(map(names.knows, re.findall(r"(?<![^\s,;\"])[^\s,;\"]+\.\w+", text))):
            raise
        return None
    known = sum(map(names.knows, table.keys))
    if heading_key(table.key_heading) in IMAGE_HEADINGS or looks_like_image(table.keys[0]):
        return table if known else None
    # Bare numbers or words may match some files by chance, as the classes' own numbers do.
    return table if 2 * known > len(table.keys) and path.stem.lower() != "classes" else None
