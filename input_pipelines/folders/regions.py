"""Chooses where whole photographs get their boxes or masks from."""

import dataclasses

from input_pipelines.boxes.label_studio import LABEL_STUDIO
from input_pipelines.folders.annotated import FORMATS, Annotations, find_box_files, read_annotations
from input_pipelines.folders.from_masks import with_mask_pictures
from input_pipelines.folders.from_painted import with_workbench_masks
from input_pipelines.folders.from_shapes import with_boxes, with_painted_masks
from input_pipelines.folders.index import FolderIndex
from input_pipelines.folders.layout import Layout
from input_pipelines.folders.table_search import gives_labels
from input_pipelines.image_files import Listing
from input_pipelines.masks.class_lists import class_list_files
from keras_attr.core.labels import LabelType
from keras_attr.errors import InputError, first_few


def regions_as_asked(index: FolderIndex, listing: Listing) -> FolderIndex:
    """Reads boxes or masks, whatever other labels the folder has."""
    kind, table = index.options.kind, index.options.table
    if kind == "masks" and listing.painted and not table:
        return _with_painted(index, listing)
    if kind == "masks" and index.masks and not table:
        return with_mask_pictures(index, listing)
    if found := find_box_files(index, listing, (*FORMATS, LABEL_STUDIO)):
        return _from_shapes(index, read_annotations(index, listing, *found), kind)
    formats = "COCO, YOLO, CVAT, LabelMe or Label Studio"
    if kind == "boxes":
        advice = (
            " It has masks, which --task masks learns." if index.masks or listing.painted else ""
        )
        raise InputError(f"{table or index.folder} has no boxes as PASCAL VOC, {formats}.{advice}")
    raise InputError(
        f"{table or index.folder} has no masks. The mask of a.jpg is masks/a.png or a_mask.png, "
        f"or its outlines are in {formats}. The images are {first_few(index.names, 3)}."
    )


def regions_if_meant(
    index: FolderIndex, listing: Listing, layout: Layout, boxes: Annotations | None
) -> FolderIndex | None:
    """Reads boxes or masks, unless class folders or a table give the labels.

    `boxes` are those that have already been preferred to both.
    """
    options = index.options
    # A few masks beside many boxes are an extra, as in PASCAL VOC.
    count = len(set(index.masks.values())) + len(listing.painted)
    has_outlines = bool(listing.painted and boxes and boxes.kind == "masks")
    has_enough = has_outlines or 2 * count >= len(boxes.of_photograph if boxes else ())
    # One painted image beside class folders was only a trial.
    is_painted = len(listing.painted) > index.has_class_folders
    is_meant = is_painted or bool(index.masks and not _has_classes(index))
    if is_meant and has_enough and not options.names_labels:
        lists = class_list_files(index.folder, listing)
        if not _has_table(index, listing, layout, lists):
            return (_with_painted if listing.painted else with_mask_pictures)(index, listing)
    if not (boxes or options.columns or options.from_names or options.from_folders):
        found = find_box_files(index, listing, [LABEL_STUDIO])
        if found and (options.table or not _has_table(index, listing, layout, found[1])):
            is_meant = bool(options.table or not index.has_class_folders)
            boxes = read_annotations(index, listing, *found) if is_meant else None
    return _from_shapes(index, boxes, kind) if boxes and (kind := boxes.kind) else None


def other_regions(index: FolderIndex, listing: Listing, kind: LabelType) -> FolderIndex | None:
    """Reads the boxes or masks that other tools have left in the folder."""
    options = dataclasses.replace(index.options, kind=kind, without_workbench=True)
    others = dataclasses.replace(index, options=options)
    if kind == "masks" and index.masks:
        others = with_mask_pictures(others, listing)
    elif found := find_box_files(others, listing, (*FORMATS, LABEL_STUDIO)):
        shapes = read_annotations(others, listing, *found)
        if shapes.kind not in ("masks", kind):
            return None
        others = _from_shapes(others, shapes, kind)
    else:
        return None
    return dataclasses.replace(others, options=index.options)


def _with_painted(index: FolderIndex, listing: Listing) -> FolderIndex:
    return with_workbench_masks(other_regions(index, listing, "masks") or index, listing)


def _from_shapes(index: FolderIndex, shapes: Annotations, kind: LabelType | None) -> FolderIndex:
    return (with_boxes if kind == "boxes" else with_painted_masks)(shapes.noted_in(index), shapes)


def _has_classes(index: FolderIndex) -> bool:
    """A lone sub-folder is a class if only other images have masks, as beside `good`."""
    in_class = {path for path, flag in zip(index.paths, index.labelled, strict=True) if flag}
    return index.has_class_folders or (bool(in_class) and in_class.isdisjoint(index.masks.values()))


def _has_table(index: FolderIndex, listing: Listing, layout: Layout, but: list[str]) -> bool:
    others = dataclasses.replace(listing, other_files=sorted({*listing.other_files} - {*but}))
    return gives_labels(index.folder, others, layout, index.names, None)
