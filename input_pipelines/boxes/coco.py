"""Reads COCO's JSON, with its boxes, polygons and run lengths."""

import collections
import functools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from input_pipelines.boxes import formats
from input_pipelines.boxes.formats import Annotated, Box, box_around, finite_numbers, label_of
from input_pipelines.boxes.outlines import Bitmap, Edges, Outline, Polygon, decode_coco, edges_of
from input_pipelines.documents import JSON_START, read_json
from keras_attr.errors import InputError
from keras_attr.names import counted

_LOG = logging.getLogger(__name__)

_SIGNS = JSON_START + rb'\{.*?"category_id"'


def read(path: Path, file: str) -> Iterator[Annotated]:
    content = read_json(path)
    boxes: dict[str, list[Box]] = collections.defaultdict(list)
    marks: dict[str, list[Box]] = collections.defaultdict(list)
    labels = {str(category["id"]): category["name"] for category in content["categories"]}
    images = {str(image["id"]): image for image in content["images"]}
    crowds = _crowds(path, content["annotations"])
    for number, annotation in enumerate(content["annotations"]):
        image, category = str(annotation["image_id"]), str(annotation["category_id"])
        if image not in images or category not in labels:
            which = f"image {image}" if image not in images else f"category {category}"
            raise InputError(f"{path} has a box of {which[:100]}, which it does not list.")
        label, outlines = label_of(labels[category]), _outlines(annotation.get("segmentation"))
        box = Box(label, _edges(annotation), outlines, is_ignored=number in crowds)
        (marks if box.is_ignored else boxes)[image].append(box)
    for key, image in images.items():
        size = formats.stated_size(image.get("width"), image.get("height"))
        yield Annotated(file, (label_of(image["file_name"]),), boxes[key], size, marks=marks[key])


def _crowds(path: Path, annotations: Sequence[dict[str, Any]]) -> set[int]:
    """Finds the annotations that surround many objects. CVAT marks each mask so too."""
    marked = {n: entry for n, entry in enumerate(annotations) if entry.get("iscrowd")}
    masks = {n for n, entry in marked.items() if isinstance(entry.get("segmentation"), dict)}
    is_cvat = path.name == "instances_default.json" or any("attributes" in marked[n] for n in masks)
    crowds = marked.keys() - (masks if is_cvat or 2 * len(masks) > len(annotations) else set())
    if crowds:
        _LOG.info(
            "%s: %s marked `iscrowd` and not used as single objects.",
            path,
            counted(len(crowds), "box is", "boxes are"),
        )
    return crowds


def _outlines(segmentation: Any) -> list[Outline]:
    if isinstance(segmentation, dict):
        has_runs = bool(segmentation.get("counts"))
        return [Bitmap(functools.partial(decode_coco, segmentation))] if has_runs else []
    return [Polygon(points) for points in _polygons(segmentation) if len(points) >= 6]


def _polygons(segmentation: Any) -> list[list[float]]:
    if not (segmentation and isinstance(segmentation, list)):
        return []
    # Some tools write a single polygon without the list around it.
    return segmentation if isinstance(segmentation[0], list) else [segmentation]


def _edges(annotation: dict[str, Any]) -> Edges | None:
    if annotation.get("bbox"):
        left, top, width, height = finite_numbers(annotation["bbox"][:4])
        return box_around([left, top, left + width, top + height])
    segmentation = annotation.get("segmentation")
    if segmentation and isinstance(segmentation, dict):
        return edges_of(decode_coco(segmentation))
    points = finite_numbers(n for polygon in _polygons(segmentation) for n in polygon)
    return box_around(points) if points else None


COCO = formats.Format("COCO", formats.marked_by(".json", _SIGNS), formats.each_file(read))
