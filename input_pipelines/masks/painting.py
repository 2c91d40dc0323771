"""Paints a photograph's outlines into a mask."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from input_pipelines.boxes.formats import Box
from input_pipelines.boxes.frame import DrawnOn, Frame
from input_pipelines.boxes.outlines import Line
from input_pipelines.masks.names import is_background
from keras_attr.regions import Size

LONGEST_SIDE = 2048


def held_size(size: Size) -> Size:
    """The size at which a mask is held."""
    scale = min(LONGEST_SIDE / max(size), 1)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)


def paint(
    canvas: np.ndarray,
    shapes: Iterable[Box],
    number_of: Callable[[Box], int],
    frame: Frame,
    drawn_on: DrawnOn,
) -> None:
    """`canvas` is upright. Within a layer, small shapes lie on large ones, so that none is lost."""
    stored = frame.stored(canvas)
    size = stored.shape[1], stored.shape[0]
    scale = np.divide(size, drawn_on or frame.stored_size)
    for shape in sorted(shapes, key=lambda shape: (shape.layer, -_area(shape))):
        for outline in shape.filled:
            if patch := outline.patch(scale, size):
                left, top, covered = patch
                window = stored[top : top + covered.shape[0], left : left + covered.shape[1]]
                window[covered] = number_of(shape)


def are_strokes(by_photograph: Sequence[Sequence[Box]]) -> bool:
    """Whether the shapes are mere samples of their classes, which leave the rest unlabelled."""
    shapes = [shape for found in by_photograph for shape in found if not shape.is_ignored]
    if all(map(is_line, shapes)) and len({shape.label for shape in shapes}) > 1:
        return True
    # Within another shape, background is a hole.
    return any(
        is_line(shape) or not any(_holds(other, shape) for other in found)
        for found in by_photograph
        for shape in found
        if is_background(shape.label)
    )


def is_line(shape: Box) -> bool:
    return any(isinstance(outline, Line) for outline in shape.outlines)


def _holds(outer: Box, inner: Box) -> bool:
    assert outer.edges and inner.edges
    margins = np.subtract(inner.edges, outer.edges) * (1, 1, -1, -1)
    return not is_background(outer.label) and bool(margins.min() >= 0)


def _area(shape: Box) -> float:
    assert shape.edges
    return math.prod(np.subtract(shape.edges[2:], shape.edges[:2]))
