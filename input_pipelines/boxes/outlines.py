"""The exact shapes of things: polygons, lines and bitmaps. Each can say which pixels it covers."""

import dataclasses
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from keras_attr.preprocessing.limits import MAX_PIXELS
from keras_attr.regions import Size

# pycocotools hands its masks to NumPy in an outdated way, which gives the right pixels.
warnings.filterwarnings("ignore", "__array__", DeprecationWarning, "pycocotools")

MAX_PERIMETER = 2_000_000  # In pixels. Filling a polygon takes memory for each.
_LINE_WIDTH = 10  # In the photograph's pixels, as LabelMe draws it.
_ELLIPSE_CORNERS = 64

Edges = tuple[float, float, float, float]  # Left, top, right and bottom.
Points = Sequence[float] | np.ndarray  # x, y, x, y, …


class Patch(NamedTuple):
    """Some pixels of a canvas. `covered` lies within it."""

    left: int
    top: int
    covered: np.ndarray


@dataclasses.dataclass(frozen=True)
class Polygon:
    points: Points
    is_round: bool = False

    @classmethod
    def rectangle(cls, edges: Edges) -> "Polygon":
        left, top, right, bottom = edges
        return cls([left, top, right, top, right, bottom, left, bottom])

    @classmethod
    def ellipse(cls, x: float, y: float, across: float, down: float) -> "Polygon":
        angles = np.linspace(0, math.tau, _ELLIPSE_CORNERS, endpoint=False)
        corners = np.column_stack([x + across * np.cos(angles), y + down * np.sin(angles)])
        return cls(corners.ravel(), is_round=True)

    def turned(self, degrees: float, x: float, y: float) -> "Polygon":
        """Turns it clockwise about a point."""
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        corners = (_pairs(self.points) - (x, y)) @ np.array([[cos, sin], [-sin, cos]]) + (x, y)
        return dataclasses.replace(self, points=corners.ravel())

    @property
    def is_traced(self) -> bool:
        """Whether it says more than a box does. Tools also write boxes as four corners."""
        is_closed = len(self.points) == 10 and list(self.points[:2]) == list(self.points[8:])
        if len(self.points) != 8 and not is_closed:
            return not self.is_round
        a, b, c, d = corners = _pairs(self.points[:8])
        return bool(abs(a + c - b - d).max() > 0.01 * np.ptp(corners, axis=0).max())

    def patch(self, scale: np.ndarray, canvas: Size) -> Patch | None:
        from pycocotools import mask as coco

        if len(corners := _on_canvas(self.points, scale, canvas)) < 3:
            return None
        if abs(corners - np.roll(corners, 1, axis=0)).sum() > MAX_PERIMETER:
            raise ValueError(f"an outline is over {MAX_PERIMETER:,} pixels long")
        start, (width, height) = _window(corners, canvas)
        if not (width and height):
            return None
        runs = coco.frPyObjects([(corners - start).ravel().tolist()], height, width)[0]
        return Patch(start[0], start[1], decode_coco(runs))


@dataclasses.dataclass(frozen=True)
class Line:
    points: Points
    is_traced = True

    def patch(self, scale: np.ndarray, canvas: Size) -> Patch | None:
        picture, width = Image.new("1", canvas), max(round(_LINE_WIDTH * min(*scale, 1)), 1)
        corners = _on_canvas(self.points, scale, canvas).ravel().tolist()
        ImageDraw.Draw(picture).line(corners, 1, width, joint="curve")
        box = picture.getbbox()
        return Patch(box[0], box[1], np.asarray(picture.crop(box))) if box else None


@dataclasses.dataclass(frozen=True)
class Bitmap:
    """It is decoded only when it is painted, since thousands would not fit in memory."""

    decode: Callable[[], np.ndarray]
    place: Edges | None = None  # None is the whole photograph.
    is_traced = True

    def patch(self, scale: np.ndarray, canvas: Size) -> Patch | None:
        picture = Image.fromarray(np.ascontiguousarray(self.decode(), np.uint8))
        ends = _pairs(self.place) * scale if self.place else np.array([(0, 0), canvas])
        start, size = _window(ends.round(), canvas)
        if not all(size):
            return None
        shown = (np.array([start, np.add(start, size)]) - ends[0]) / (ends[1] - ends[0])
        left, top, right, bottom = (shown.clip(0, 1) * picture.size).ravel()
        picture = picture.resize(size, Image.Resampling.NEAREST, (left, top, right, bottom))
        return Patch(start[0], start[1], np.asarray(picture) > 0)


Outline = Polygon | Line | Bitmap


def check_pixels(width: float, height: float) -> None:
    if min(width, height) < 1 or width * height > MAX_PIXELS:
        raise ValueError(f"a mask has {width:g} × {height:g} pixels, not 1 to {MAX_PIXELS:,}")


def decode_runs(counts: Sequence[int], width: int, height: int) -> np.ndarray:
    """Decodes lengths that go row by row, and start with what is not covered."""
    check_pixels(width, height)
    if min(counts) < 0 or sum(counts) != width * height:
        raise ValueError(f"a mask's run lengths do not add up to {width} × {height} pixels")
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(height, width)


def decode_coco(runs: Any) -> np.ndarray:
    """Decodes COCO's lengths, which go column by column, as a list or packed into text."""
    from pycocotools import mask as coco

    height, width = map(int, runs["size"])
    if isinstance(runs["counts"], list):
        return decode_runs(runs["counts"], height, width).T
    check_pixels(width, height)
    covered = coco.decode(runs)
    # pycocotools leaves stray memory past runs that end early.
    if np.count_nonzero(covered) != coco.area(runs):
        raise ValueError(f"a mask's run lengths do not add up to {width} × {height} pixels")
    return covered.view(bool)


def edges_of(covered: np.ndarray) -> Edges:
    """The box around a bitmap's pixels, which is empty if it has none."""
    return Image.fromarray(np.ascontiguousarray(covered)).getbbox() or (0, 0, 0, 0)


def _pairs(points: Points) -> np.ndarray:
    pairs = np.array(points, float).reshape(-1, 2)
    if not np.isfinite(pairs).all():
        raise ValueError("a number is not finite")
    return pairs


def _on_canvas(points: Points, scale: np.ndarray, canvas: Size) -> np.ndarray:
    return (_pairs(points) * scale).clip(-np.array(canvas), 2 * np.array(canvas))


def _window(corners: np.ndarray, canvas: Size) -> tuple[Size, Size]:
    """The first pixel and the size of the part of the canvas that holds these corners."""
    left, top = np.floor(corners.min(axis=0)).clip(0, canvas).astype(int).tolist()
    right, bottom = np.ceil(corners.max(axis=0)).clip(0, canvas).astype(int).tolist()
    return (left, top), (right - left, bottom - top)
