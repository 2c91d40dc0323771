"""Reads the regions in Label Studio's JSON, JSON-MIN and CSV. Its choices are read as a table."""

import csv
import functools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from input_pipelines.boxes import formats
from input_pipelines.boxes.formats import Annotated, Box, box_around, finite_numbers, label_of
from input_pipelines.boxes.outlines import Bitmap, Polygon, check_pixels, edges_of
from input_pipelines.documents import JSON_START, MAX_BYTES, read_json, read_lines
from input_pipelines.image_files import Listing
from input_pipelines.tables.label_studio import annotations_of, is_whole_export, paths_in
from input_pipelines.tables.table import looks_like_image

_SIGNS = JSON_START + rb'\[(?=.*?"(annotation_id|annotations|completions)"\s*:).*?"original_width"'
_CSV_SIGNS = rb'(?s)\A[^\n]*annotation_id.*?""original_width""'
_CHANNELS = 4  # A brush is stored as RGBA.

Region = dict[str, Any]  # As JSON-MIN has it: a result's value, with the photograph's size.


def _read(path: Path, file: str) -> Iterator[Annotated]:
    tasks = _csv_records(path) if file.lower().endswith(".csv") else read_json(path)
    # Of several annotations of one photograph, the last is taken.
    drawn = dict(_in_tasks(tasks) if is_whole_export(tasks) else _in_records(tasks))
    for address, regions in drawn.items():
        sizes = (formats.stated_size(r["original_width"], r["original_height"]) for r in regions)
        size = next(sizes, None) or (100, 100)
        found = [box for region in regions for box in _boxes(region, size)]
        boxes, marks = [b for b in found if not b.is_point], [b for b in found if b.is_point]
        # A browser shows a photograph upright.
        yield Annotated(file, (address,), boxes, size if regions else None, "", True, marks)


def _csv_records(path: Path) -> list[dict[str, Any]]:
    """A cell holds a question's regions as JSON."""
    csv.field_size_limit(MAX_BYTES)
    return [
        {key: json.loads(cell) if '"original_width"' in str(cell) else cell for key, cell in row}
        for row in map(dict.items, csv.DictReader(read_lines(path)))
    ]


def _in_tasks(tasks: Sequence[Any]) -> Iterator[tuple[str, list[Region]]]:
    for task in tasks:
        for annotation in annotations_of(task):
            # A shape and its label may be two results with one id.
            regions: dict[object, Region] = {}
            for number, result in enumerate(annotation.get("result") or []):
                if "original_width" in result:
                    region = regions.setdefault(result.get("id", number), {})
                    region |= result | result["value"]
            yield _address(task["data"]), list(regions.values())


def _in_records(records: Sequence[Any]) -> Iterator[tuple[str, list[Region]]]:
    for record in records:
        if record.get("annotation_id") not in (None, ""):
            items = (item for cell in record.values() if isinstance(cell, list) for item in cell)
            regions = [
                item for item in items if isinstance(item, dict) and "original_width" in item
            ]
            yield _address(record), regions


def _address(facts: dict[str, Any]) -> str:
    texts = [text for text in (facts.get("image"), *facts.values()) if isinstance(text, str)]
    if address := next((text for text in texts if looks_like_image(text) or paths_in(text)), None):
        return address
    raise KeyError("image")


def _boxes(region: Region, size: tuple[float, float]) -> Iterator[Box]:
    """Places are percentages of the photograph."""

    def pixels(*percentages: Any) -> list[float]:
        return [n * size[at % 2] / 100 for at, n in enumerate(finite_numbers(percentages))]

    labels = [value[0] for key, value in region.items() if key.endswith("labels") and value]
    # A tool without labels draws things of one kind, and is named after them.
    label = label_of(next(iter(labels), region.get("from_name", "object")))
    degrees = finite_numbers([region.get("rotation") or 0])[0]
    if "rle" in region:
        decode = functools.partial(_decode_brush, bytes(region["rle"]), *map(int, size))
        yield Box(label, edges_of(decode()), [Bitmap(decode)])
    elif "points" in region:
        points = pixels(*(n for point in region["points"] for n in point))
        yield Box(label, box_around(points), [Polygon(points)])
    elif "radiusX" in region:
        x, y, across, down = pixels(*(region[key] for key in ("x", "y", "radiusX", "radiusY")))
        ellipse = Polygon.ellipse(x, y, across, down).turned(degrees, x, y)
        yield Box(label, box_around(list(ellipse.points)), [ellipse])
    elif "height" in region:
        x, y, width, height = pixels(*(region[key] for key in ("x", "y", "width", "height")))
        turned = Polygon.rectangle((x, y, x + width, y + height)).turned(degrees, x, y)
        yield Box(label, box_around(list(turned.points)), [turned] if degrees else [])
    elif "x" in region:
        yield from formats.clicks(label, pixels(region["x"], region["y"]))


def _decode_brush(packed: bytes, width: int, height: int) -> np.ndarray:
    """Unpacks @thi.ng/rle-pack's bits. Label Studio's own decoder comes only with its whole SDK."""
    check_pixels(width, height)
    position = 0

    def take(bits: int) -> int:
        nonlocal position
        first, position = position // 8, position + bits
        if (last := -(-position // 8)) > len(packed):
            raise ValueError("a brush's run lengths end early")
        return int.from_bytes(packed[first:last]) >> (-position % 8) & (1 << bits) - 1

    count, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    if count != width * height * _CHANNELS:
        raise ValueError(f"a brush's run lengths do not add up to {width} × {height} pixels")
    alpha, at = np.zeros(width * height, np.uint8), 0
    while at < count:
        is_run, length = take(1), take(length_bits[take(2)]) + 1
        for step in [length] if is_run else [1] * length:
            # This slice holds the pixels whose last channel is among the next values.
            alpha[at // _CHANNELS : (at + step) // _CHANNELS] = take(value_bits)
            at += step
    return alpha.reshape(height, width) > alpha.max() // 2


def _files(folder: Path, listing: Listing) -> list[str]:
    in_json = formats.marked_by(".json", _SIGNS)(folder, listing)
    return in_json or formats.marked_by(".csv", _CSV_SIGNS)(folder, listing)


LABEL_STUDIO = formats.Format("Label Studio", _files, formats.each_file(_read))
