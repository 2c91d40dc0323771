"""Decides where a folder's labels come from: class folders, a table, regions, or file names."""

import collections
import dataclasses
import logging
import posixpath
from pathlib import Path

import numpy as np

from input_pipelines.boxes.drawn import DRAWN
from input_pipelines.documents import mentions
from input_pipelines.folders.annotated import Annotations, find_box_files, read_annotations
from input_pipelines.folders.frames import with_frames
from input_pipelines.folders.from_boxes import boxes_over_folders, from_boxes, of_photographs
from input_pipelines.folders.from_names import (
    classes_in_names,
    numbers_in_folders,
    numbers_in_names,
)
from input_pipelines.folders.from_tables import from_tables, groupings_from_tables
from input_pipelines.folders.index import FolderIndex, ReadOptions
from input_pipelines.folders.layout import Layout, find_layout, folder_name, parent_among, takes_in
from input_pipelines.folders.regions import other_regions, regions_as_asked, regions_if_meant
from input_pipelines.folders.table_search import gives_labels
from input_pipelines.folders.unpacking import answers_file, contents_of
from input_pipelines.grouping import NO_GROUPING, names_the_classes
from input_pipelines.image_files import Listing, as_text
from input_pipelines.image_set import Omission
from input_pipelines.tables import grids
from keras_attr.core.labels import UNKNOWN, Labels, LabelType
from keras_attr.errors import InputError, first_few
from keras_attr.names import name_key

_LOG = logging.getLogger(__name__)


def index_pile(given: Path, skim: bool = False, whole_images: bool = False) -> FolderIndex:
    """Indexes every image below the folder, and ignores sub-folders and tables as labels.

    Where a run would take frames for the images, so does this. Boxes are cut out too, unless
    `whole_images`.
    """
    options = ReadOptions(labels_optional=True, skim=skim, allow_missing=True, kind="classes")
    folder, listing, _ = contents_of(given)
    index = _from_folders(folder, options, listing, Layout("", {}, []))
    if not whole_images and find_box_files(index, listing):
        layout = find_layout(folder, listing, prefer_classes=True)
        if boxes := _boxes(_from_folders(folder, options, listing, layout), listing, layout):
            options, boxes = dataclasses.replace(options, kind=None), boxes.with_points_as_boxes()
            whole = of_photographs(dataclasses.replace(index, options=options), boxes)
            cut = from_boxes(whole, boxes)
            nothing = Labels.of_classes([None] * len(cut.paths))
            index = dataclasses.replace(cut, labels=nothing, labelled=nothing.values != UNKNOWN)
    return with_frames(index)


def index_other_regions(given: Path, kind: LabelType) -> FolderIndex | None:
    """Indexes the boxes or masks that other tools have made, which the workbench starts from."""
    folder, listing, masks = contents_of(given)
    index = _from_folders(
        folder, ReadOptions(allow_missing=True), listing, find_layout(folder, listing, False)
    )
    return other_regions(dataclasses.replace(index, masks=masks), listing, kind)


def index_folder(given: Path, options: ReadOptions) -> FolderIndex:
    """Finds the label and split of each image in a folder, an archive or a parquet file."""
    folder, listing, masks = contents_of(given, wants_masks=options.kind == "masks")
    if given.is_file() and answers_file(given).exists() and not options.names_labels:
        _LOG.warning("What `label` wrote is not used. --labels %s uses it.", answers_file(given))
    layout = find_layout(folder, listing, options.from_folders)
    by_folders = dataclasses.replace(_from_folders(folder, options, listing, layout), masks=masks)
    if options.kind in ("boxes", "masks"):
        return with_frames(_grouped(regions_as_asked(by_folders, listing), None, listing, layout))
    # Optional labels and a table of crops are for a model that names whole images or crops.
    is_free = not (options.kind or options.labels_optional or _table_names(by_folders, b"#xywh="))
    boxes = _boxes(by_folders, listing, layout)
    if is_free and (regions := regions_if_meant(by_folders, listing, layout, boxes)):
        return with_frames(_grouped(regions, None, listing, layout))
    if boxes:
        boxes = boxes.with_points_as_boxes()
        whole = _grouped(of_photographs(by_folders, boxes), None, listing, layout)
        return with_frames(_relabelled(from_boxes(whole, boxes), listing, layout))
    if _table_names(by_folders, b"#t="):
        by_folders = with_frames(by_folders)
    index = _grouped(_labelled(by_folders, listing, layout), by_folders, listing, layout)
    if options.kind == "numbers" and index.labels.kind == "classes":
        # Only now, since folders that give the labels must not be taken for groups.
        index = dataclasses.replace(index, labels=numbers_in_folders(folder, index.labels))
    return with_frames(index)


def _boxes(by_folders: FolderIndex, listing: Listing, layout: Layout) -> Annotations | None:
    """Reads the folder's boxes, unless its labels come from elsewhere."""
    options, names_boxes = by_folders.options, _table_names(by_folders, b"#xywh=")
    if (options.columns or options.from_names or options.from_folders) and not names_boxes:
        return None
    unasked = dataclasses.replace(by_folders, options=ReadOptions())
    if not (found := find_box_files(unasked if names_boxes else by_folders, listing)):
        return None
    if options.table or names_boxes:
        return read_annotations(by_folders, listing, *found)
    if gives_labels(by_folders.folder, listing, layout, by_folders.names, options.kind):
        _LOG.info(
            "A table gives the labels. --labels %s takes boxes.", unasked.folder / found[1][0]
        )
        return None
    is_drawn = not options.kind and DRAWN.files_in(by_folders.folder, listing)
    if is_drawn or not by_folders.has_class_folders:
        return read_annotations(by_folders, listing, *found)
    return boxes_over_folders(by_folders, listing, *found)


def _table_names(index: FolderIndex, piece: bytes) -> bool:
    """Whether single frames or boxes have rows, as they do in the table that `label` writes."""
    return mentions(index.options.table or index.folder / "labels.csv", piece)


def _relabelled(by_boxes: FolderIndex, listing: Listing, layout: Layout) -> FolderIndex:
    """Lets `labels.csv` overrule a box's label, and `--labels` replace them all."""
    if by_boxes.labels.kind != "classes" or not _table_names(by_boxes, b"#xywh="):
        return by_boxes
    by_table = from_tables(by_boxes, listing, layout) or by_boxes
    if by_boxes.options.table or by_table.labels.kind != "classes":
        return by_table
    pairs = zip(by_table.labels.class_of_each(), by_boxes.labels.class_of_each(), strict=True)
    labels = Labels.of_classes([in_table or of_box for in_table, of_box in pairs])
    origin = f"{by_boxes.origin} and {by_table.origin}"
    return dataclasses.replace(
        by_table, labels=labels, labelled=labels.values != UNKNOWN, origin=origin
    )


def _grouped(
    index: FolderIndex, by_folders: FolderIndex | None, listing: Listing, layout: Layout
) -> FolderIndex:
    options = index.options
    if name_key(options.group_column or "") == NO_GROUPING:
        return index
    groupings = [*index.groupings, *groupings_from_tables(index, listing, layout)]
    if not options.group_column and by_folders is None:
        groupings += [take for take in takes_in(index.paths, layout, False) if take.sure]
    elif not options.group_column and by_folders:
        # A table may also give the classes that the folders are named after.
        classes = set(map(name_key, index.labels.names))
        by_class = not classes.isdisjoint(map(name_key, by_folders.labels.names))
        by_class = by_class or names_the_classes(by_folders.labels.class_of_each(), index.labels)
        found = takes_in(index.paths, layout, by_class)
        # Beside a table of tags, plain sub-folders are kinds of thing, as class folders are.
        groupings += [take for take in found if take.sure or index.labels.kind != "tags"]
    return dataclasses.replace(index, groupings=groupings)


def _labelled(by_folders: FolderIndex, listing: Listing, layout: Layout) -> FolderIndex:
    folder, options = by_folders.folder, by_folders.options
    if options.from_names and not (options.shares_flags and by_folders.has_class_folders):
        return _from_names(by_folders)
    if not options.from_folders and (by_table := from_tables(by_folders, listing, layout)):
        return _with_tables_used(by_table)
    if options.columns and not options.shares_flags:
        raise InputError(
            f"--label-column needs a table, and {folder} has none. Add --labels TABLE."
        )
    if options.kind == "tags" and not options.from_folders:
        raise InputError(
            f"{folder} has no attributes.csv, nor any other table of its images' tags. Add one, "
            "or name it with --labels TABLE."
        )
    if not by_folders.labelled.any() and not options.labels_optional:
        raise InputError(_advice_for_flat_folder(by_folders, listing))
    _refuse_duplicate_names(folder, layout)
    return _as_asked(by_folders)


def _with_tables_used(index: FolderIndex) -> FolderIndex:
    """Takes the tables that gave the labels off the list of unused files."""
    read = {placed.table.path for placed in index.tables}
    names = {
        as_text(p.relative_to(index.folder).as_posix()) for p in read if index.folder in p.parents
    }
    return index.not_leaving_out(names)


def _from_folders(
    folder: Path, options: ReadOptions, listing: Listing, layout: Layout
) -> FolderIndex:
    class_of = {subdir: as_text(folder_name(subdir)) for subdir in layout.classes}
    # Each split has a folder for the class, perhaps in another case.
    spelling = {name_key(name): name for name in reversed(class_of.values())}
    keeps_order = len(spelling) == len(class_of) and not layout.splits
    classes = list(class_of.values()) if keeps_order else sorted(spelling.values())
    paths = listing.images
    labels = Labels.of_classes(
        [class_of.get(parent_among(p, class_of) or "") for p in paths], classes
    )
    splits = [layout.splits.get(parent_among(path, layout.splits) or "", "") for path in paths]
    # Tables and read-me files hide no image.
    others = [
        as_text(path)
        for path in listing.other_files
        if not path.lower().endswith(grids.PLAIN_SUFFIXES)
        and not posixpath.basename(path).lower().startswith(("readme", "licen"))
    ]
    return FolderIndex(
        folder,
        options,
        paths,
        labels,
        labelled=labels.values != UNKNOWN,
        splits=np.array(splits, object),
        origin="the class folders",
        why_unlabelled="not in a class folder" + " of a split" * bool(layout.splits),
        left_out=(*listing.left_out, Omission("not named as an image", tuple(others))),
        has_class_folders=len(set(labels.values) - {UNKNOWN}) > 1,
    )


def _from_names(index: FolderIndex) -> FolderIndex:
    if index.options.kind == "numbers":
        labels = numbers_in_names(index.folder, index.names)
    else:
        labels = Labels.of_classes(classes_in_names(index.names))
    if not labels.names and not index.options.labels_optional:
        raise InputError(
            f"--labels-from-names expects names such as cat_12.jpg, and {index.folder} has "
            f"{first_few(index.names, 3)}."
        )
    return _as_asked(
        dataclasses.replace(
            index,
            labels=labels,
            labelled=labels.known,
            origin="the file names",
            why_unlabelled=f"no {'number' if labels.kind == 'numbers' else 'class'} in its name",
        )
    )


def _as_asked(index: FolderIndex) -> FolderIndex:
    wants_tags = index.options.kind == "tags"
    return dataclasses.replace(index, labels=index.labels.as_tags()) if wants_tags else index


def _refuse_duplicate_names(folder: Path, layout: Layout) -> None:
    keys = (posixpath.split(subdir) for subdir in layout.classes)
    counts = collections.Counter((parent, name_key(name)) for parent, name in keys)
    for (parent, name), count in counts.items():
        if count > 1:
            raise InputError(
                f"{folder / parent} has {count} class folders named {name!r}. Merge them."
            )


def _advice_for_flat_folder(index: FolderIndex, listing: Listing) -> str:
    if index.options.kind == "numbers":
        return (
            f"{index.folder} needs a table of its images' numbers (--labels TABLE), a sub-folder "
            "for each number, or numbers in its file names (--labels-from-names)."
        )
    advice = (
        f"{index.folder} needs one sub-folder of images for each class, a table of labels "
        "(--labels TABLE), or classes in its file names (--labels-from-names). If all its "
        "images show good parts, --task defects learns to find bad ones."
    )
    classes = Labels.of_classes(classes_in_names(index.names)).names
    if 2 <= len(classes) <= len(index.paths) / 2:
        advice += f" --labels-from-names would find {len(classes)}: {first_few(classes)}."
    if tables := [path for path in listing.other_files if path.lower().endswith(grids.SUFFIXES)]:
        advice += f" No labels of its images were found in {first_few(map(as_text, tables), 3)}."
    return advice
