"""Reads PASCAL VOC, COCO, CVAT and LabelMe files as lists of annotated photographs."""

import collections
import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from input_pipelines.documents import JSON_START, mentions, read_json, xml_children
from input_pipelines.image_files import Listing, stem_of
from input_pipelines.splits import SPELLINGS
from keras_attr.errors import InputError, first_line
from keras_attr.names import counted

_LOG = logging.getLogger(__name__)

MAX_BOXES_A_PHOTOGRAPH = 10_000
SAMPLED_FILES = 50
_CVAT_SIGNS = rb"(?s)\A(?>.*?<annotations>).*?<(image|track) "
_COCO_SIGNS = JSON_START + rb'\{.*?"category_id"'
_LABELME_SIGNS = JSON_START + rb'\{(?>.*?"shapes"\s*:\s*\[).*?"imagePath"'

Edges = tuple[float, float, float, float]  # Left, top, right and bottom.


class Box(NamedTuple):
    label: str
    edges: Edges | None  # None for a label of the whole photograph.


class Annotated(NamedTuple):
    file: str  # The one that says this.
    names: tuple[str, ...]  # What the photograph may be called, the likeliest first.
    boxes: list[Box]
    size: tuple[float, float] | None = None  # The width and height that the edges go by.
    split: str = ""
    is_upright: bool = False  # The format always goes by the photograph as EXIF turns it.


class Format(NamedTuple):
    name: str
    files_in: Callable[[Path, Listing], list[str]]
    read: Callable[[Path, Listing, list[str]], Iterator[Annotated]]


def check_count(path: Path, boxes: Sequence[Box]) -> None:
    if len(boxes) > MAX_BOXES_A_PHOTOGRAPH:
        raise InputError(f"{path} has over {MAX_BOXES_A_PHOTOGRAPH:,} boxes on one photograph.")


def with_suffix(listing: Listing, suffix: str) -> list[str]:
    return [path for path in listing.other_files if path.lower().endswith(suffix)]


def _marked(folder: Path, paths: Sequence[str], pattern: bytes) -> list[str]:
    """Returns the files that match `pattern`. It reads all only if one of a sample does."""
    by_depth = sorted(paths, key=lambda path: path.count("/"))
    sample = {*by_depth[:SAMPLED_FILES], *paths[:: len(paths) // SAMPLED_FILES + 1]}
    if not any(mentions(folder / path, pattern) for path in sorted(sample)):
        return []
    return [path for path in paths if mentions(folder / path, pattern)]


def each_file(
    read: Callable[[Path, str], Iterable[Annotated]],
) -> Callable[[Path, Listing, list[str]], Iterator[Annotated]]:
    def read_all(folder: Path, listing: Listing, files: list[str]) -> Iterator[Annotated]:
        for file in files:
            try:
                yield from read(folder / file, file)
            except InputError:
                raise
            except KeyError as error:
                raise InputError(f"{folder / file} lacks {str(error)[:100]}.") from error
            except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
                raise InputError(
                    f"{folder / file} has a faulty box: {first_line(error)}"
                ) from error

    return read_all


def finite_numbers(values: Iterable[Any]) -> list[float]:
    numbers = list(map(float, values))
    if not all(map(math.isfinite, numbers)):
        raise ValueError("a number is not finite")
    return numbers


def box_around(points: Sequence[float]) -> Edges:
    """The box around x, y, x, y, …"""
    xs, ys = points[0::2], points[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def _size(width: Any, height: Any) -> tuple[float, float] | None:
    width, height = finite_numbers([width or 0, height or 0])
    return (width, height) if min(width, height) >= 1 else None


def label_of(name: object) -> str:
    if not isinstance(name, str | int) or not str(name).strip():
        raise ValueError("it has no label")
    return str(name).strip()


def _voc(path: Path, file: str) -> Iterator[Annotated]:
    # The name inside is often from before the files were renamed.
    names, boxes, size = [stem_of(file)], [], None
    for element in xml_children(path):
        if element.tag == "filename" and element.text:
            names.append(element.text.strip())
        elif element.tag == "size":
            size = _size(*(element.findtext(side, "").strip() for side in ("width", "height")))
        elif element.tag == "object":
            given = {corner.tag: corner.text for corner in element.iterfind("bndbox/*")}
            corners = finite_numbers(given[name] for name in ("xmin", "ymin", "xmax", "ymax"))
            boxes.append(Box(label_of(element.findtext("name")), box_around(corners)))
            check_count(path, boxes)
    yield Annotated(file, tuple(names), boxes, size)


def _coco(path: Path, file: str) -> Iterator[Annotated]:
    content, boxes = read_json(path), collections.defaultdict(list)
    labels = {str(category["id"]): category["name"] for category in content["categories"]}
    images = {str(image["id"]): image for image in content["images"]}
    crowds = _crowds(path, content["annotations"])
    for number, annotation in enumerate(content["annotations"]):
        image, category = str(annotation["image_id"]), str(annotation["category_id"])
        if image not in images or category not in labels:
            which = f"image {image}" if image not in images else f"category {category}"
            raise InputError(f"{path} has a box of {which[:100]}, which it does not list.")
        if number not in crowds:
            boxes[image].append(Box(label_of(labels[category]), _coco_edges(annotation)))
    for key, image in images.items():
        size = _size(image.get("width"), image.get("height"))
        yield Annotated(file, (label_of(image["file_name"]),), boxes[key], size)


def _crowds(path: Path, annotations: Sequence[dict[str, Any]]) -> set[int]:
    """Finds the annotations that surround many objects. CVAT marks each mask so too."""
    marked = {n: entry for n, entry in enumerate(annotations) if entry.get("iscrowd")}
    masks = {n for n, entry in marked.items() if isinstance(entry.get("segmentation"), dict)}
    is_cvat = path.name == "instances_default.json" or any("attributes" in marked[n] for n in masks)
    crowds = marked.keys() - (masks if is_cvat or 2 * len(masks) > len(annotations) else set())
    if crowds:
        _LOG.info(
            "%s: %s marked `iscrowd` and not used.",
            path,
            counted(len(crowds), "box is", "boxes are"),
        )
    return crowds


def _coco_edges(annotation: dict[str, Any]) -> Edges | None:
    if annotation.get("bbox"):
        left, top, width, height = finite_numbers(annotation["bbox"][:4])
        return box_around([left, top, left + width, top + height])
    outlines = annotation.get("segmentation")
    return (
        box_around(finite_numbers(n for outline in outlines for n in outline)) if outlines else None
    )


def _cvat(path: Path, file: str) -> Iterator[Annotated]:
    for image in xml_children(path):
        if image.tag == "track":
            raise InputError(f"{path} is 'CVAT for video'. Export the task as 'CVAT for images'.")
        if image.tag == "image":
            forms = ("box", "polygon", "ellipse", "mask", "tag")
            shapes = [shape for shape in image if shape.tag in forms]
            boxes = [Box(label_of(shape.get("label")), _cvat_edges(shape)) for shape in shapes]
            size = _size(image.get("width"), image.get("height"))
            split = SPELLINGS.get(image.get("subset", "").lower(), "")
            yield Annotated(file, (image.attrib["name"],), boxes, size, split)


def _cvat_edges(shape: Element) -> Edges | None:
    def numbers(*names: str) -> list[float]:
        return finite_numbers(shape.attrib[name] for name in names)

    if shape.tag == "tag":
        return None
    if shape.tag == "polygon":
        return box_around(finite_numbers(re.split("[,;]", shape.attrib["points"])))
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return left, top, left + width, top + height
    if shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
    else:
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        x, y = (left + right) / 2, (top + bottom) / 2
        across, down = abs(right - x), abs(bottom - y)
    # It is turned about its centre.
    angle = math.radians(finite_numbers([shape.get("rotation", 0)])[0])
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    across, down = across * cos + down * sin, across * sin + down * cos
    return x - across, y - down, x + across, y + down


def _labelme(path: Path, file: str) -> Iterator[Annotated]:
    content = read_json(path)
    things: dict[tuple[str, object], list[float]] = collections.defaultdict(list)
    for number, shape in enumerate(content["shapes"]):
        form = shape.get("shape_type") or "polygon"
        if form in ("point", "points", "line", "linestrip") or shape["label"] == "__ignore__":
            continue
        points = finite_numbers(n for point in shape["points"] for n in point)
        if form == "circle":
            x, y, radius = points[0], points[1], math.dist(points[:2], points[2:])
            points = [x - radius, y - radius, x + radius, y + radius]
        # The shapes of one group are the visible parts of one thing.
        group = shape.get("group_id")
        things[label_of(shape["label"]), f"shape {number}" if group is None else group] += points
    boxes = [Box(label, box_around(points)) for (label, _), points in things.items()]
    boxes += [Box(label_of(flag), None) for flag, on in (content.get("flags") or {}).items() if on]
    names = (stem_of(file), *filter(None, [str(content.get("imagePath") or "")]))
    size = _size(content.get("imageWidth"), content.get("imageHeight"))
    yield Annotated(file, names, boxes, size, is_upright=True)


def _marked_by(suffix: str, pattern: bytes) -> Callable[[Path, Listing], list[str]]:
    return lambda folder, listing: _marked(folder, with_suffix(listing, suffix), pattern)


CVAT = Format("CVAT", _marked_by(".xml", _CVAT_SIGNS), each_file(_cvat))
COCO = Format("COCO", _marked_by(".json", _COCO_SIGNS), each_file(_coco))
VOC = Format("PASCAL VOC", _marked_by(".xml", rb"<annotation[\s>]"), each_file(_voc))
LABELME = Format("LabelMe", _marked_by(".json", _LABELME_SIGNS), each_file(_labelme))
