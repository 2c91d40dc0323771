"""Gives each whole photograph its boxes, or a mask that is painted from its outlines."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from input_pipelines.boxes.formats import Annotated, Box, naming_faults
from input_pipelines.boxes.frame import Frame
from input_pipelines.folders.annotated import Annotations
from input_pipelines.folders.index import FolderIndex
from input_pipelines.folders.orientation import View, each_photograph
from input_pipelines.image_files import is_clip
from input_pipelines.image_set import Omission
from input_pipelines.masks import painting
from input_pipelines.masks.names import is_background, is_unlabelled
from input_pipelines.packed.files import read_file
from keras_attr.core.labels import Labels
from keras_attr.errors import InputError
from keras_attr.regions import BACKGROUND, IGNORED, MOST_CLASSES, UNLABELLED, Boxes, Mask, Regions

_LOG = logging.getLogger(__name__)

BLANK_MASK = Mask.of(np.zeros((1, 1)))  # For a photograph that cannot be read.

# What was drawn on a photograph, each entry with the frame that it goes by.
_Drawn = Sequence[tuple[Annotated, Frame]]


def with_boxes(index: FolderIndex, annotations: Annotations) -> FolderIndex:
    shapes = [shape for shape in annotations.shapes if _is_object(shape)]
    names, numbers = _numbered([shape.label for shape in shapes if not shape.is_ignored])
    boxes = [box for entry in annotations.entries for box in entry.boxes if box.edges]
    # Among real boxes, one without a size is a slip of the hand.
    has_real_boxes = not all(box.is_point for box in boxes)
    with_empty = set()

    def boxes_of(row: int, drawn: _Drawn) -> Boxes:
        found: dict[tuple[Any, ...], None] = {}  # Two files may have the same box.
        for entry, frame in drawn:
            slips = {id(box) for box in entry.boxes if box.is_point and has_real_boxes}
            for shape in filter(_is_object, entry.shapes):
                assert shape.edges
                edges = np.clip(shares := frame.shares(shape.edges, entry.size), 0, 1)
                is_click = shape.is_point and id(shape) not in slips and (edges == shares).all()
                if is_click or (edges[:2] < edges[2:]).all():
                    number = IGNORED if shape.is_ignored else numbers[shape.label]
                    found[number, *edges.tolist()] = None
                else:
                    with_empty.add(row)
        return Boxes.of([box[0] for box in found], [box[1:] for box in found])

    index = with_regions(index, regions_of(index, annotations, boxes_of, Boxes.of([], [])), names)
    slipped = tuple(np.array(index.names, object)[sorted(with_empty)])
    omission = Omission("an empty box in it; its others are used", slipped)
    return dataclasses.replace(index, left_out=(*index.left_out, omission))


def with_painted_masks(index: FolderIndex, annotations: Annotations) -> FolderIndex:
    if not any(shape.outlines for shape in annotations.shapes):
        raise InputError(
            f"{index.folder}: {annotations.origin} have no outlines, which masks need. Draw "
            "polygons or brush strokes, add a folder of masks, or use --task boxes."
        )
    by_entry = [_areas(entry) for entry in annotations.entries]
    labels = {shape.label for shapes in by_entry for shape in shapes}
    things = [label for label in labels if not (is_background(label) or is_unlabelled(label))]
    names, numbers = _numbered(things, first=[BACKGROUND])
    check_class_count(index, len(names))
    if are_strokes := painting.are_strokes(by_entry):
        _LOG.info("%s: the shapes are strokes, so the other pixels teach nothing.", index.folder)

    def number_of(shape: Box) -> int:
        if is_unlabelled(shape.label) or (shape.is_ignored and not shape.outlines):
            return UNLABELLED
        return 0 if is_background(shape.label) else numbers[shape.label]

    def mask_of(row: int, drawn: _Drawn) -> Mask:
        size = drawn[0][1].size
        canvas = np.full(painting.held_size(size)[::-1], UNLABELLED * are_strokes, np.uint8)
        for entry, frame in drawn:
            with naming_faults(index.folder / entry.file):
                painting.paint(canvas, _areas(entry), number_of, frame, entry.size)
        return Mask.of(canvas, size)

    return with_regions(index, regions_of(index, annotations, mask_of, BLANK_MASK), names)


def check_class_count(index: FolderIndex, count: int) -> None:
    if count > MOST_CLASSES:
        raise InputError(f"{index.folder} has {count:,} classes. Masks may have {MOST_CLASSES}.")


def regions_of(
    index: FolderIndex,
    annotations: Annotations,
    make: Callable[[int, _Drawn], Regions],
    blank: Regions,
) -> dict[int, Regions]:
    """By row. An unreadable photograph gets `blank`, and is counted when the images are opened."""

    def work(row: int, view: View) -> Regions:
        if (frame := frame_of(index, row)) is None:
            return blank
        entries = annotations.of_photograph[row]
        drawn = [(e, view.frame_for(frame, e)) for e in entries if e.shapes]
        return make(row, drawn or [(Annotated("", (), []), frame)])

    # A clip has no label file, which does not make it YOLO's background.
    rows = [row for row in sorted(annotations.of_photograph) if not is_clip(index.paths[row])]
    return dict(zip(rows, each_photograph(index, rows, work, "labels"), strict=True))


def frame_of(index: FolderIndex, row: int) -> Frame | None:
    try:
        return Frame.of(read_file(index.folder / index.paths[row]))
    except (OSError, ValueError):
        return None


def with_regions(
    index: FolderIndex, by_row: dict[int, Regions], names: Sequence[str]
) -> FolderIndex:
    """Labels the index. A name that nothing has is no class, and a mask of nothing is no label."""
    amounts = {row: regions.amounts(len(names)) for row, regions in by_row.items()}
    real = (amounts[row] for row in by_row if by_row[row] is not BLANK_MASK)
    is_shown = sum(real, np.zeros(len(names), int)) > 0
    shown = [name for name, flag in zip(names, is_shown, strict=True) if flag]
    is_masks = any(isinstance(regions, Mask) for regions in by_row.values())
    if not shown or (is_masks and shown == [BACKGROUND]):
        raise InputError(f"{index.folder}: {index.origin} mark nothing within the photographs.")
    numbers, given = np.cumsum(is_shown) - 1, list[Regions | None]([None] * len(index.paths))
    for row, regions in by_row.items():
        if not is_masks or amounts[row].any():
            given[row] = regions if is_shown.all() else regions.renumbered(numbers)
    labels = Labels.of_regions(given, shown)
    return dataclasses.replace(index, labels=labels, labelled=labels.known)


def _is_object(shape: Box) -> bool:
    return not painting.is_line(shape) and shape.label != "_background_"


def _areas(entry: Annotated) -> list[Box]:
    return [shape for shape in entry.shapes if shape.outlines or not shape.is_point]


def _numbered(
    labels: Sequence[str], first: Sequence[str] = ()
) -> tuple[tuple[str, ...], dict[str, int]]:
    """The classes' names, and each label's number. Labels that differ only in case are one."""
    classes = Labels.of_classes(labels, first)
    return classes.names, dict(zip(labels, classes.values.tolist(), strict=True))
