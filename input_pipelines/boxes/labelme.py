"""Reads LabelMe: a JSON file for each photograph."""

import base64
import collections
import functools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from input_pipelines.boxes import formats
from input_pipelines.boxes.formats import Annotated, Box, box_around, finite_numbers, label_of
from input_pipelines.boxes.outlines import Bitmap, Line, Polygon
from input_pipelines.documents import JSON_START, read_json
from input_pipelines.image_files import stem_of
from keras_attr.preprocessing.files import decode

_SIGNS = JSON_START + rb'\{(?=.*?"shapes"\s*:\s*\[).*?"imagePath"'
_CLICKS = ("point", "points")
_LINES = ("line", "linestrip")


def _read(path: Path, file: str) -> Iterator[Annotated]:
    content, marks = read_json(path), []
    things: dict[tuple[str, object], list[Box]] = collections.defaultdict(list)
    groups = {s.get("group_id") for s in content["shapes"] if s.get("shape_type") not in _CLICKS}
    for number, shape in enumerate(content["shapes"]):
        form, group = shape.get("shape_type") or "polygon", shape.get("group_id")
        label, points = label_of(shape["label"]), [n for point in shape["points"] for n in point]
        if form in _CLICKS:
            # In a group with another shape, they are that thing's keypoints.
            is_keypoint = group is not None and group in groups
            marks += [] if is_keypoint else formats.clicks(label, finite_numbers(points))
            continue
        # LabelMe paints later shapes over earlier ones.
        box = _box(label, form, finite_numbers(points), shape.get("mask"))._replace(layer=number)
        if form in _LINES or label == "__ignore__":
            marks.append(box._replace(is_ignored=label == "__ignore__"))
        else:
            things[label, f"shape {number}" if group is None else group].append(box)
    boxes = list(map(_joined, things.values()))
    boxes += [Box(label_of(flag), None) for flag, on in (content.get("flags") or {}).items() if on]
    names = (stem_of(file), *filter(None, [str(content.get("imagePath") or "")]))
    size = formats.stated_size(content.get("imageWidth"), content.get("imageHeight"))
    yield Annotated(file, names, boxes, size, is_upright=True, marks=marks)


def _box(label: str, form: str, points: list[float], bitmap: Any) -> Box:
    if form == "circle":
        x, y, radius = points[0], points[1], math.dist(points[:2], points[2:])
        edges = x - radius, y - radius, x + radius, y + radius
        return Box(label, edges, [Polygon.ellipse(x, y, radius, radius)])
    left, top, right, bottom = edges = box_around(points)
    if form == "mask" and bitmap:
        # Its corners are its first and its last pixel.
        place = int(left), int(top), int(right) + 1, int(bottom) + 1
        return Box(label, edges, [Bitmap(functools.partial(_decode, bitmap), place)])
    if form in _LINES:
        return Box(label, edges, [Line(points)])
    return Box(label, edges, [] if form in ("rectangle", "mask") else [Polygon(np.array(points))])


def _joined(parts: Sequence[Box]) -> Box:
    """The shapes of one group are the visible parts of one thing."""
    if len(parts) == 1:
        return parts[0]
    outlines = [outline for part in parts for outline in part.filled]
    edges = box_around([edge for part in parts for edge in part.edges or ()])
    return parts[-1]._replace(edges=edges, outlines=outlines)


def _decode(png: str) -> np.ndarray:
    return decode(base64.b64decode(png))[..., 0] > 0


LABELME = formats.Format("LabelMe", formats.marked_by(".json", _SIGNS), formats.each_file(_read))
