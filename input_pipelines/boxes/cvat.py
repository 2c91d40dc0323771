"""Reads CVAT for images: one XML file with the shapes and tags of every photograph."""

import functools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from input_pipelines.boxes import formats
from input_pipelines.boxes.formats import Annotated, Box, box_around, finite_numbers, label_of
from input_pipelines.boxes.outlines import Bitmap, Edges, Line, Outline, Polygon, decode_runs
from input_pipelines.documents import xml_children
from input_pipelines.splits import SPELLINGS
from keras_attr.errors import InputError

_SIGNS = rb"(?s)\A(?>.*?<annotations>).*?<(image|track) "


def _read(path: Path, file: str) -> Iterator[Annotated]:
    for image in xml_children(path):
        if image.tag == "track":
            raise InputError(f"{path} is 'CVAT for video'. Export the task as 'CVAT for images'.")
        if image.tag == "image":
            forms = ("box", "polygon", "ellipse", "mask", "tag")
            boxes = [_box(shape, *_place(shape)) for shape in image if shape.tag in forms]
            size = formats.stated_size(image.get("width"), image.get("height"))
            split = SPELLINGS.get(image.get("subset", "").lower(), "")
            yield Annotated(file, (image.attrib["name"],), boxes, size, split, marks=_marks(image))


def _marks(image: Element) -> list[Box]:
    marks = []
    groups = {shape.get("group_id") for shape in image if shape.tag != "points"} - {None, "0"}
    for shape in image:
        if shape.tag == "polyline":
            marks.append(_box(shape, box_around(_points(shape)), [Line(_points(shape))]))
        # In a group with another shape, they are that thing's keypoints.
        elif shape.tag == "points" and shape.get("group_id") not in groups:
            marks += formats.clicks(label_of(shape.get("label")), _points(shape))
    return marks


def _box(shape: Element, edges: Edges | None, outlines: list[Outline]) -> Box:
    return Box(label_of(shape.get("label")), edges, outlines, int(shape.get("z_order") or 0))


def _points(shape: Element) -> list[float]:
    return finite_numbers(re.split("[,;]", shape.attrib["points"]))


def _place(shape: Element) -> tuple[Edges | None, list[Outline]]:
    def numbers(*names: str) -> list[float]:
        return finite_numbers(shape.attrib[name] for name in names)

    if shape.tag == "tag":
        return None, []
    if shape.tag == "polygon":
        return box_around(points := _points(shape)), [Polygon(np.array(points))]
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        edges = left, top, left + width, top + height
        decode = functools.partial(_decode, shape.get("rle", ""), int(width), int(height))
        return edges, [Bitmap(decode, edges)]
    if shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        polygon = Polygon.ellipse(x, y, across, down)
    else:
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        x, y = (left + right) / 2, (top + bottom) / 2
        across, down = abs(right - x), abs(bottom - y)
        polygon = Polygon.rectangle((left, top, right, bottom))
    # It is turned about its centre.
    degrees = finite_numbers([shape.get("rotation", 0)])[0]
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    across, down = across * cos + down * sin, across * sin + down * cos
    edges = x - across, y - down, x + across, y + down
    return edges, [polygon.turned(degrees, x, y)] if degrees or polygon.is_round else []


def _decode(lengths: str, width: int, height: int) -> np.ndarray:
    return decode_runs([int(length) for length in lengths.split(",")], width, height)


CVAT = formats.Format("CVAT", formats.marked_by(".xml", _SIGNS), formats.each_file(_read))
