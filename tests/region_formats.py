"""Writes the same outlines as each labelling tool saves them."""

import base64
import itertools
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from pycocotools import mask as coco_masks

from input_pipelines.tables.writing import to_csv
from tests.support import encoded
from tests.tool_formats import Files

WIDTH, HEIGHT = 160, 120
NAMES = ("background", "cat", "dog")
COLOURS = np.array([(0, 0, 0), (200, 30, 30), (20, 40, 220)], np.uint8)


class Thing(NamedTuple):
    """An L: a box without its top right quarter. Its sides are even."""

    label: str
    left: int
    top: int
    right: int
    bottom: int

    @property
    def corners(self) -> list[list[int]]:
        _, left, top, right, bottom = self
        x, y = (left + right) // 2, (top + bottom) // 2
        return [[left, top], [x, top], [x, y], [right, y], [right, bottom], [left, bottom]]

    @property
    def pixels(self) -> np.ndarray:
        covered, (x, y) = np.zeros((HEIGHT, WIDTH), bool), self.corners[2]
        covered[self.top : self.bottom, self.left : x] = True
        covered[y : self.bottom, self.left : self.right] = True
        return covered

    @property
    def cropped(self) -> np.ndarray:
        return self.pixels[self.top : self.bottom, self.left : self.right]


Scenes = Sequence[Sequence[Thing]]  # The things in 0.jpg, 1.jpg, …


def numbers_of(things: Sequence[Thing]) -> np.ndarray:
    numbers = np.zeros((HEIGHT, WIDTH), np.uint8)
    for thing in things:
        numbers[thing.pixels] = NAMES.index(thing.label)
    return numbers


def with_palette(numbers: np.ndarray, colours: np.ndarray = COLOURS) -> Image.Image:
    picture = Image.fromarray(numbers)
    picture.putpalette(colours.tobytes())
    return picture


def runs_of(covered: np.ndarray) -> list[int]:
    flat = covered.ravel().tolist()
    return [0] * flat[0] + [len(list(run)) for _, run in itertools.groupby(flat)]


def brush_of(covered: np.ndarray) -> list[int]:
    """Label Studio's packed RGBA. Short runs are written value by value."""
    bits = f"{covered.size * 4:032b}{7:05b}" + "".join(f"{n - 1:04b}" for n in (3, 4, 8, 16))
    for at, pixels in enumerate(runs_of(covered)):
        value = f"{at % 2 * 255:08b}"
        for start in range(0, 4 * pixels, 2**16):
            length = min(4 * pixels - start, 2**16)
            is_short = length <= 8
            bits += f"000{length - 1:03b}{value * length}" if is_short else f"111{length - 1:016b}"
            bits += "" if is_short else value
    return [int(bits[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(bits), 8)]


def coco(scenes: Scenes, segmentation: Callable[[Thing], Any]) -> Files:
    size = {"width": WIDTH, "height": HEIGHT}
    content = {
        "categories": [{"id": name, "name": name} for name in NAMES[1:]],
        "images": [{"id": at, "file_name": f"{at}.jpg", **size} for at in range(len(scenes))],
        "annotations": [
            {"image_id": at, "category_id": thing.label, "segmentation": segmentation(thing)}
            for at, things in enumerate(scenes)
            for thing in things
        ],
    }
    return {"instances.json": json.dumps(content)}


def yolo(scenes: Scenes) -> Files:
    def line(thing: Thing) -> str:
        shares = np.divide(thing.corners, (WIDTH, HEIGHT)).ravel()
        return f"{NAMES.index(thing.label) - 1} " + " ".join(f"{share:f}" for share in shares)

    files = {f"labels/{at}.txt": "\n".join(map(line, things)) for at, things in enumerate(scenes)}
    return files | {"data.yaml": "task: segment\nnames: [cat, dog]"}


def labelme(shapes: Sequence[Sequence[dict[str, Any]]]) -> Files:
    facts = {"imagePath": "", "imageWidth": WIDTH, "imageHeight": HEIGHT}
    return {f"images/{n}.json": json.dumps({"shapes": s} | facts) for n, s in enumerate(shapes)}


def cvat(shapes: Sequence[Sequence[str]]) -> Files:
    images = (
        f'<image name="{at}.jpg" width="{WIDTH}" height="{HEIGHT}">{"".join(own)}</image>'
        for at, own in enumerate(shapes)
    )
    return {"annotations.xml": f"<annotations>{''.join(images)}</annotations>"}


def studio(values: Sequence[Sequence[dict[str, Any]]], form: str = "JSON") -> Files:
    size = {"original_width": WIDTH, "original_height": HEIGHT}
    tasks, records = [], []
    for at, own in enumerate(values):
        data = {"image": f"/data/upload/1/0a5d2f34-{at}.jpg"}
        results = [{"from_name": "label", "value": value, **size} for value in own]
        tasks.append({"data": data, "annotations": [{"result": results}]})
        regions = [value | size for value in own]
        cell = json.dumps(regions) if form == "CSV" else regions
        records.append(data | {"annotation_id": at, "annotator": 1, "label": cell})
    if form == "CSV":
        return {"project.csv": to_csv([list(records[0]), *(list(r.values()) for r in records)])}
    return {"project.json": json.dumps(tasks if form == "JSON" else records)}


def _each(scenes: Scenes, write: Callable[[Thing], Any]) -> list[list[Any]]:
    return [list(map(write, things)) for things in scenes]


def _coco_text(thing: Thing) -> dict[str, Any]:
    runs = coco_masks.encode(np.asfortranarray(thing.pixels, np.uint8))
    return {"size": runs["size"], "counts": runs["counts"].decode()}


def _labelme_mask(thing: Thing) -> dict[str, Any]:
    points = [[thing.left, thing.top], [thing.right - 1, thing.bottom - 1]]
    png = base64.b64encode(encoded(thing.cropped.astype(np.uint8))).decode()
    return {"label": thing.label, "shape_type": "mask", "points": points, "mask": png}


def _cvat_polygon(thing: Thing) -> str:
    points = ";".join(f"{x},{y}" for x, y in thing.corners)
    return f'<polygon label="{thing.label}" points="{points}"/>'


def _cvat_mask(thing: Thing) -> str:
    height, width = thing.cropped.shape
    place = f'left="{thing.left}" top="{thing.top}" width="{width}" height="{height}"'
    return f'<mask label="{thing.label}" rle="{str(runs_of(thing.cropped))[1:-1]}" {place}/>'


def _studio_polygon(thing: Thing) -> dict[str, Any]:
    points = np.divide(thing.corners, (WIDTH / 100, HEIGHT / 100)).tolist()
    return {"points": points, "polygonlabels": [thing.label]}


def _pictures(scenes: Scenes, name: str, picture: Callable[[np.ndarray], Any]) -> dict[str, Any]:
    return {name.format(n): encoded(picture(numbers_of(s))) for n, s in enumerate(scenes)}


_LISTED = {"classes.txt": "\n".join(NAMES)}
_LABEL_MAP = "# label:color_rgb:parts:actions\n" + "\n".join(
    "{}:{},{},{}::".format(name, *colour) for name, colour in zip(NAMES, COLOURS, strict=True)
)

OF_OUTLINES: dict[str, Callable[[Scenes], Files]] = {
    "COCO polygons": lambda s: coco(s, lambda t: [np.ravel(t.corners).tolist()]),
    "COCO runs": lambda s: coco(
        s, lambda t: {"size": [HEIGHT, WIDTH], "counts": runs_of(t.pixels.T)}
    ),
    "COCO packed runs": lambda s: coco(s, _coco_text),
    "YOLO": yolo,
    "LabelMe polygons": lambda s: labelme(
        _each(s, lambda t: {"label": t.label, "points": t.corners})
    ),
    "LabelMe masks": lambda s: labelme(_each(s, _labelme_mask)),
    "CVAT polygons": lambda s: cvat(_each(s, _cvat_polygon)),
    "CVAT masks": lambda s: cvat(_each(s, _cvat_mask)),
    "Label Studio polygons": lambda s: studio(_each(s, _studio_polygon)),
    "Label Studio JSON-MIN": lambda s: studio(_each(s, _studio_polygon), "JSON-MIN"),
    "Label Studio CSV": lambda s: studio(_each(s, _studio_polygon), "CSV"),
    "Label Studio brushes": lambda s: studio(
        _each(s, lambda t: {"rle": brush_of(t.pixels), "brushlabels": [t.label]})
    ),
}
OF_PICTURES: dict[str, Callable[[Scenes], Files]] = {
    "Numbers": lambda s: _pictures(s, "masks/{}.png", np.asarray) | _LISTED,
    "16 bits": lambda s: _pictures(s, "images/{}.png", lambda n: n.astype(np.uint16)) | _LISTED,
    "A palette": lambda s: _pictures(s, "SegmentationClass/{}.png", with_palette) | _LISTED,
    "Colours": lambda s: (
        _pictures(s, "gt/{}.png", COLOURS.__getitem__) | {"labelmap.txt": _LABEL_MAP}
    ),
    "Roboflow": lambda s: (
        _pictures(s, "images/{}_mask.png", np.asarray)
        | {"images/_classes.csv": "Pixel Value, Class\n0, background\n1, cat\n2, dog"}
    ),
}
