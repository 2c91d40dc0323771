"""Reads the boxes and masks that an estimator is given."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from keras_attr.core.labels import UNKNOWN, Labels
from keras_attr.errors import UnreadableImage, UsageError
from keras_attr.label_cells import class_names
from keras_attr.preprocessing.files import ImageLike, upright_size
from keras_attr.preprocessing.sources import content_of, listed, name_of
from keras_attr.regions import BACKGROUND, IGNORED, UNLABELLED, Boxes, Mask, Size

_OVERHANG = 0.5  # Of the image. A box that reaches further out was made for another one.
_MOST_CONSECUTIVE = 32  # Higher numbers are taken for grey levels, and those between get no class.
_MOST_CHANGE_OF_SHAPE = 0.03


def boxes_of(files: Sequence[ImageLike], given: Sequence[Any]) -> Labels:
    rows = [
        [_box(file, box) for box in _listed(file, boxes)]
        for file, boxes in zip(files, given, strict=True)
    ]
    named = Labels.of_classes(class_names(np.array([n for row in rows for n, _ in row], object)))
    if (named.values == UNKNOWN).any():
        raise UsageError("Every box needs a label.")
    classes, regions = np.split(named.values, np.cumsum(list(map(len, rows)))[:-1]), []
    for file, row, labels in zip(files, rows, classes, strict=True):
        edges = np.array([edges for _, edges in row]).reshape(-1, 4)
        size = _size_of(file)
        shares = edges / np.tile(size, 2)
        if not (abs(shares - 0.5) <= 0.5 + _OVERHANG).all() or (edges[:, 2:] < edges[:, :2]).any():
            raise UsageError(
                f"{name_of(file)} has {size[0]} × {size[1]} pixels, and a box that does not lie in "
                "it. A box is (label, x0, y0, x1, y1): its corners, and not its width and height."
            )
        if len(edges) and edges.max() <= 1 < min(size):
            raise UsageError(f"The boxes of {name_of(file)} must be in pixels, and not in shares.")
        regions.append(Boxes.of(labels.tolist(), shares.tolist()))
    return Labels.of_regions(regions, named.names)


def masks_of(files: Sequence[ImageLike], given: Sequence[Any], known: Sequence[str]) -> Labels:
    """`known` are the classes of the model that the masks are for."""
    masks = [_mask(file, mask) for file, mask in zip(files, given, strict=True)]
    used = np.flatnonzero(np.sum([mask.amounts(256) for mask in masks], axis=0))
    # With only 0 and 255 there would be nothing to learn, if 255 were unlabelled.
    is_binary = set(used) == {0, UNLABELLED} and len(known) in (0, 2)
    numbers = class_numbers(known).tolist()
    used = np.array([0, numbers[1] if known else 1]) if is_binary else used[used != UNLABELLED]
    wanted = range(used.max(initial=0) + 1) if used.max(initial=0) < _MOST_CONSECUTIVE else used
    more = [int(number) for number in wanted if number not in numbers]
    table = np.full(256, IGNORED)
    table[numbers + more] = np.arange(len(numbers + more))
    table[UNLABELLED] = 1 if is_binary else IGNORED
    names = [*known, *(f"class {number}" if number else BACKGROUND for number in more)]
    return Labels.of_regions([mask.renumbered(table) for mask in masks], names)


def class_numbers(names: Sequence[str]) -> np.ndarray:
    """The number that each class has in a user's masks: that in its name, or else its place."""
    matches = [re.fullmatch(r"class (\d+)", name) for name in names]
    return np.array([int(m[1]) if m else place for place, m in enumerate(matches)], np.uint8)


def _listed(file: ImageLike, boxes: Any) -> list[Any]:
    if boxes is None:
        raise UsageError(
            f"{name_of(file)} has no list of boxes. An empty one says that it shows nothing."
        )
    return boxes.values.tolist() if hasattr(boxes, "columns") else list(boxes)


def _box(file: ImageLike, box: Any) -> tuple[Any, list[float]]:
    try:
        label, *numbers = (box["label"], *box["box"]) if isinstance(box, Mapping) else box
        left, top, right, bottom = map(float, numbers * 2 if len(numbers) == 2 else numbers)
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(
            f"A box is (label, x0, y0, x1, y1), and a point (label, x, y). "
            f"{name_of(file)} has {box!r}."
        ) from error
    return label, [left, top, right, bottom]


def _mask(file: ImageLike, given: Any) -> Mask:
    numbers, (width, height) = _numbers(given), _size_of(file)
    if numbers.ndim == 3 and (numbers[..., :3] == numbers[..., :1]).all():
        numbers = numbers[..., 0]
    is_grid = numbers.ndim == 2 and numbers.size and numbers.dtype.kind in "biuf"
    if not (is_grid and np.array_equal(numbers, np.nan_to_num(numbers).clip(0, 255).round())):
        raise UsageError(
            f"The mask of {name_of(file)} must have one whole number from 0 to 255 for each pixel. "
            "`keras-attr run` also reads masks of colours."
        )
    if abs(np.log(numbers.shape[1] / len(numbers) * height / width)) > _MOST_CHANGE_OF_SHAPE:
        raise UsageError(
            f"{name_of(file)} has {width} × {height} pixels when upright, and its mask "
            f"{numbers.shape[1]} × {len(numbers)}."
        )
    return Mask.of(numbers, (width, height))


def _numbers(given: Any) -> np.ndarray:
    if given is None or hasattr(given, "__array_interface__") or isinstance(given, list | Mask):
        numbers = np.asarray(given)
    else:
        content = content_of(file := listed(given)[0])
        _size_of(file)  # This refuses what is no image, or is too large.
        numbers = np.asarray(Image.open(io.BytesIO(content)))
    return numbers.astype(np.uint8) if numbers.dtype == bool else numbers


def _size_of(file: ImageLike) -> Size:
    try:
        return upright_size(content_of(file))
    except UnreadableImage as error:
        raise UnreadableImage(f"{name_of(file)}: {error}") from error
