"""Decides where a folder's labels come from: class folders, a table, or the files' names."""

import collections
import dataclasses
import logging
import posixpath
from pathlib import Path

import numpy as np

from input_pipelines.folders.file_names import classes_in_names
from input_pipelines.folders.layout import Layout, find_layout, home_of
from input_pipelines.folders.own_tables import LABEL_TABLES, find_label_tables
from input_pipelines.folders.reading import Reading
from input_pipelines.image_files import Listing, as_text, list_folder
from input_pipelines.image_set import UNKNOWN, Omission
from input_pipelines.labels import Labels
from input_pipelines.tables import grids
from input_pipelines.tables.image_labels import PlacedTable, join_tables
from input_pipelines.tables.image_names import ImageNames
from input_pipelines.tables.table import read_table
from keras_attr.errors import InputError, first_few
from keras_attr.names import name_key

_LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class FolderIndex:
    """Each list and array has an entry for every image file, labelled or not."""

    folder: Path
    reading: Reading
    paths: list[str]
    labels: Labels
    labelled: np.ndarray
    splits: np.ndarray
    groups: np.ndarray
    origin: str  # Where the labels come from, such as "the class folders".
    why_unlabelled: str
    left_out: tuple[Omission, ...]
    has_class_folders: bool

    @property
    def names(self) -> list[str]:
        return [as_text(path) for path in self.paths]


def index_folder(folder: Path, reading: Reading) -> FolderIndex:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder.")
    listing = list_folder(folder)
    if not listing.images:
        reasons = (f" Left out, {one.reason}: {first_few(one.names)}." for one in listing.left_out)
        raise InputError(f"{folder} holds no images.{''.join(reasons)}")
    layout = find_layout(folder, listing, reading.from_folders)
    by_folders = _from_folders(folder, reading, listing, layout)
    if reading.from_names and not (reading.shares_flags and by_folders.has_class_folders):
        return _from_names(by_folders)
    if not reading.from_folders and (by_table := _from_own_table(by_folders, listing, layout)):
        return by_table
    if reading.columns and not reading.shares_flags:
        raise InputError(
            f"--label-column needs a table, and {folder} has none. Add --labels TABLE."
        )
    if reading.kind == "tags" and not reading.from_folders:
        raise InputError(
            f"{folder} has no attributes.csv, nor any other table of its images' tags. Add one, "
            "or name it with --labels TABLE."
        )
    if not by_folders.labelled.any() and not reading.labels_optional:
        raise InputError(_advice_for_flat_folder(by_folders, listing))
    _refuse_namesakes(folder, layout)
    return _as_asked(by_folders)


def _from_folders(folder: Path, reading: Reading, listing: Listing, layout: Layout) -> FolderIndex:
    class_of = {home: as_text(posixpath.basename(home)) for home in layout.classes}
    # Each split has a folder for the class, perhaps in another case.
    spelling = {name_key(name): name for name in reversed(class_of.values())}
    own_order = len(spelling) == len(class_of) and not layout.splits
    classes = list(class_of.values()) if own_order else sorted(spelling.values())
    paths = listing.images
    labels = Labels.of_classes([class_of.get(home_of(p, class_of) or "") for p in paths], classes)
    splits = [layout.splits.get(home_of(path, layout.splits) or "", "") for path in paths]
    # A table is either used or mentioned, and a read-me is nobody's loss.
    others = [
        as_text(path)
        for path in listing.other_files
        if posixpath.splitext(path)[1].lower() not in grids.SUFFIXES
        and not posixpath.basename(path).lower().startswith(("readme", "licen"))
    ]
    return FolderIndex(
        folder,
        reading,
        paths,
        labels,
        labelled=labels.values != UNKNOWN,
        splits=np.array(splits, object),
        groups=np.full(len(paths), "", object),
        origin="the class folders",
        why_unlabelled="not in a class folder" + " of a split" * bool(layout.splits),
        left_out=(*listing.left_out, Omission("not named as an image", tuple(others))),
        has_class_folders=len(set(labels.values) - {UNKNOWN}) > 1,
    )


def _from_names(index: FolderIndex) -> FolderIndex:
    labels = Labels.of_classes(classes_in_names(index.names))
    if not labels.names and not index.reading.labels_optional:
        raise InputError(
            f"--labels-from-names expects names such as cat_12.jpg, and {index.folder} has "
            f"{first_few(index.names, 3)}."
        )
    return _as_asked(
        dataclasses.replace(
            index,
            labels=labels,
            labelled=labels.values != UNKNOWN,
            origin="the file names",
            why_unlabelled="no class in its name",
        )
    )


def _as_asked(index: FolderIndex) -> FolderIndex:
    wants_tags = index.reading.kind == "tags"
    return dataclasses.replace(index, labels=index.labels.as_tags()) if wants_tags else index


def _from_own_table(index: FolderIndex, listing: Listing, layout: Layout) -> FolderIndex | None:
    """The labels of a table, unless there is none, or the class folders are to give them."""
    reading, folder = index.reading, index.folder
    has_tables = any(path.lower().endswith(grids.SUFFIXES) for path in listing.other_files)
    if not (reading.table or has_tables):
        return None
    names = ImageNames(index.names)
    if reading.table:
        table = read_table(reading.table, "image", names.knows)
        beside = reading.table.resolve().parent
        inside = beside != folder.resolve() and beside.is_relative_to(folder.resolve())
        homes = [as_text(beside.relative_to(folder.resolve()).as_posix())] if inside else []
        return _from_tables(index, names, [PlacedTable(table, likely_homes=homes)], layout)

    has_fallback = reading.labels_optional or (index.has_class_folders and reading.kind != "tags")
    has_fallback = has_fallback and (reading.shares_flags or not reading.columns)
    if has_fallback and reading.kind == "classes":
        # Beside class folders, attributes.csv is there for the task that learns tags.
        files = [path for path in listing.other_files if Path(path).stem.lower() != "attributes"]
        listing = dataclasses.replace(listing, other_files=files)
    try:
        tables = find_label_tables(folder, listing, layout, names, reading.kind)
        by_table = _from_tables(index, names, tables, layout) if tables else None
    except InputError as error:
        outside = [path for path in listing.other_files if not home_of(path, layout.classes)]
        if not has_fallback or any(_is_label_table(Path(path)) for path in outside):
            raise
        _LOG.warning("A table in %s is not used. %s", folder, error)
        return None
    if by_table and index.has_class_folders and by_table.labels.kind == "classes":
        return by_table if reading.columns else _reconciled(index, by_table, tables[0].table.path)
    return by_table


def _is_label_table(path: Path) -> bool:
    return path.stem.lower() in LABEL_TABLES and path.suffix.lower() in grids.SUFFIXES


def _from_tables(
    index: FolderIndex, names: ImageNames, tables: list[PlacedTable], layout: Layout
) -> FolderIndex:
    reading = index.reading
    split_folders = {as_text(home): split for home, split in layout.splits.items()}
    joined = join_tables(
        names, tables, reading.columns, reading.kind, reading.allow_missing, split_folders
    )
    labels, splits = joined.labels, np.where(joined.splits != "", joined.splits, index.splits)
    known = (labels.values != UNKNOWN).reshape(len(index.paths), -1).any(axis=1)
    # An image of unknown tags does no harm, unless it is all that a split holds.
    labelled = joined.listed if labels.kind == "tags" and not any(splits) else known
    files = ", ".join(dict.fromkeys(placed.table.path.name for placed in tables))
    absent = Omission(f"listed in {files}, but not found", joined.absent, missing=True)
    return dataclasses.replace(
        index,
        labels=labels,
        labelled=labelled,
        splits=splits,
        groups=joined.groups,
        origin=files,
        why_unlabelled=f"no label in {files}",
        left_out=(*index.left_out, absent),
    )


def _reconciled(folders: FolderIndex, table: FolderIndex, path: Path) -> FolderIndex | None:
    """Both the sub-folders and a table give classes. The folders may be mere batches."""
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
        if folders.reading.kind is None:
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
            "%s overrules the folder of %d image(s), unless you add --labels-from-folders: %s.",
            *(table.origin, len(moved), first_few(moved, 3)),
        )
    merged = [a or b for a, b in zip(in_table, in_folder, strict=True)]
    used = {name_key(name) for name in merged if name}
    labels = Labels.of_classes(merged, [n for n in folders.labels.names if name_key(n) in used])
    return dataclasses.replace(
        table,
        labels=labels,
        labelled=labels.values != UNKNOWN,
        origin=f"the class folders and {table.origin}",
    )


def _refuse_namesakes(folder: Path, layout: Layout) -> None:
    keys = (posixpath.split(home) for home in layout.classes)
    counts = collections.Counter((parent, name_key(name)) for parent, name in keys)
    for (parent, name), count in counts.items():
        if count > 1:
            raise InputError(
                f"{folder / parent} has {count} class folders named {name!r}. Merge them."
            )


def _advice_for_flat_folder(index: FolderIndex, listing: Listing) -> str:
    advice = (
        f"{index.folder} needs one sub-folder of images for each class, a table of labels "
        "(--labels TABLE), or classes in its file names (--labels-from-names)."
    )
    classes = Labels.of_classes(classes_in_names(index.names)).names
    if 2 <= len(classes) <= len(index.paths) / 2:
        advice += f" --labels-from-names would find {len(classes)}: {first_few(classes)}."
    if tables := [path for path in listing.other_files if path.lower().endswith(grids.SUFFIXES)]:
        advice += f" No labels of its images were found in {first_few(map(as_text, tables), 3)}."
    return advice
