"""What a person has drawn on one image, and its form in the page's JSON."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from input_pipelines.boxes.formats import finite_numbers
from input_pipelines.masks.names import is_background, is_unlabelled
from input_pipelines.masks.painting import held_size
from keras_attr.errors import InputError
from keras_attr.kinds.boxes.head import MOST_OBJECTS
from keras_attr.regions import BACKGROUND, MOST_CLASSES, UNLABELLED, Mask, Size
from train.curation.answers import checked_name
from train.curation.workbench import Json

DRAWN_TASKS = ("boxes", "masks")

Edges = tuple[float, ...]  # Left, top, right and bottom, in pixels of the upright image.


class DrawnBox(NamedTuple):
    """One without a width and a height is a point."""

    label: str
    edges: Edges


@dataclasses.dataclass(frozen=True)
class BoxMarks:
    """`dismissed` are the proposals that were deleted. Another tool's `crowds` are only kept."""

    size: Size
    boxes: Sequence[DrawnBox] = ()
    dismissed: Sequence[Edges] = ()
    crowds: Sequence[Edges] = ()
    is_done: bool = False

    @classmethod
    def from_json(cls, fields: Mapping[str, Any], size: Size) -> "BoxMarks":
        if len(fields["boxes"]) > MOST_OBJECTS:
            raise InputError(f"An image may have {MOST_OBJECTS:,} boxes.")
        boxes = [
            DrawnBox(checked_name(b["label"]), _edges(b["box"], size)) for b in fields["boxes"]
        ]
        dismissed, crowds = (
            [_edges(box, size) for box in fields.get(name, [])[-MOST_OBJECTS:]]
            for name in ("dismissed", "crowds")
        )
        return cls(size, boxes, dismissed, crowds, fields["done"] is True)

    def to_json(self) -> Json:
        boxes = [{"label": box.label, "box": box.edges} for box in self.boxes]
        others = {"dismissed": self.dismissed, "crowds": self.crowds}
        return {"boxes": boxes, **others, "done": self.is_done}

    @functools.cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(box.label for box in self.boxes))

    @property
    def is_empty(self) -> bool:
        return not (self.boxes or self.dismissed or self.is_done)

    @staticmethod
    def checked_name(name: str) -> str:
        return checked_name(name)

    def at_size(self, size: Size) -> "BoxMarks":
        """Follows an image that was resized after it was marked."""
        if size == self.size:
            return self
        scale = np.tile(np.divide(size, self.size), 2)

        def scaled(edges: Edges) -> Edges:
            return tuple(np.multiply(edges, scale).round(1).tolist())

        boxes = [box._replace(edges=scaled(box.edges)) for box in self.boxes]
        dismissed, crowds = (list(map(scaled, one)) for one in (self.dismissed, self.crowds))
        return BoxMarks(size, boxes, dismissed, crowds, self.is_done)

    def renamed(self, rename: Callable[[str], str]) -> "BoxMarks":
        boxes = [box._replace(label=rename(box.label)) for box in self.boxes]
        return dataclasses.replace(self, boxes=boxes)


@dataclasses.dataclass(frozen=True)
class MaskMarks:
    """`whole` is the finished mask, if the image is done. The numbers in both are of `classes`."""

    size: Size
    classes: Sequence[str] = ()
    strokes: Mask | None = None
    whole: Mask | None = None

    @classmethod
    def from_json(cls, fields: Mapping[str, Any], size: Size) -> "MaskMarks":
        classes = list(map(cls.checked_name, fields["classes"]))
        if len(classes) > MOST_CLASSES:
            raise InputError(f"Masks may have {MOST_CLASSES} classes.")
        strokes, whole = (_mask_of(fields[key], size, len(classes)) for key in ("strokes", "whole"))
        return cls(
            size, classes, strokes if strokes and strokes.amounts(UNLABELLED).any() else None, whole
        )

    def to_json(self) -> Json:
        strokes, whole = (
            mask and run_lengths(np.asarray(mask.picture(held_size(self.size))))
            for mask in (self.strokes, self.whole)
        )
        return {"classes": self.classes, "strokes": strokes, "whole": whole, "done": self.is_done}

    @property
    def is_done(self) -> bool:
        return self.whole is not None

    @property
    def is_empty(self) -> bool:
        return not (self.strokes or self.whole)

    @functools.cached_property
    def names(self) -> list[str]:
        """The classes that some pixel has."""
        amounts = (mask.amounts(len(self.classes)) for mask in (self.strokes, self.whole) if mask)
        return [self.classes[at] for at in np.flatnonzero(sum(amounts)).tolist()]

    @staticmethod
    def checked_name(name: str) -> str:
        if is_unlabelled(name):
            raise InputError(f"Tools read {name!r} as pixels without a label. Choose another name.")
        return BACKGROUND if is_background(name) else checked_name(name)

    def at_size(self, size: Size) -> "MaskMarks":
        return self if size == self.size else dataclasses.replace(self, size=size)

    def renamed(self, rename: Callable[[str], str]) -> "MaskMarks":
        return dataclasses.replace(self, classes=list(map(rename, self.classes)))

    def numbered_by(self, classes: Sequence[str]) -> "MaskMarks":
        """`classes` has all the `names`."""
        if list(classes[: len(self.classes)]) == list(self.classes):
            return dataclasses.replace(self, classes=classes)
        numbers = np.array([classes.index(n) if n in self.names else 0 for n in self.classes])
        strokes, whole = (mask and mask.renumbered(numbers) for mask in (self.strokes, self.whole))
        return MaskMarks(self.size, classes, strokes, whole)


class AnyMarks(Protocol):
    """What the marks of either kind can do."""

    def __init__(self, size: Size) -> None: ...

    @classmethod
    def from_json(cls, fields: Mapping[str, Any], size: Size) -> Self: ...

    @staticmethod
    def checked_name(name: str) -> str: ...

    @property
    def names(self) -> list[str]: ...

    @property
    def is_done(self) -> bool: ...

    @property
    def is_empty(self) -> bool: ...

    def to_json(self) -> Json: ...

    def at_size(self, size: Size) -> Self: ...

    def renamed(self, rename: Callable[[str], str]) -> Self: ...


Marks = TypeVar("Marks", bound=AnyMarks)


def run_lengths(numbers: np.ndarray) -> list[int]:
    """Returns a number, how many pixels in a row have it, the next number, and so on."""
    flat = numbers.ravel()
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    return np.column_stack([flat[starts], np.diff(starts, append=len(flat))]).ravel().tolist()


def _mask_of(runs: Sequence[int] | None, size: Size, classes: int) -> Mask | None:
    if runs is None:
        return None
    (width, height), (numbers, counts) = held_size(size), np.array(runs, np.int32).reshape(-1, 2).T
    is_known = ((numbers >= 0) & (numbers < classes)) | (numbers == UNLABELLED)
    if not is_known.all() or counts.min() < 0 or counts.sum(dtype=int) != width * height:
        raise InputError("The mask does not fit the image and its classes.")
    return Mask.of(np.repeat(numbers.astype(np.uint8), counts).reshape(height, width), size)


def _edges(box: Sequence[float], size: Size) -> Edges:
    left, top, right, bottom = (round(edge, 1) for edge in finite_numbers(box))
    is_inside = 0 <= left <= right <= size[0] and 0 <= top <= bottom <= size[1]
    if not is_inside or (left == right) != (top == bottom):
        raise InputError("A box must lie within its image, and have both a width and a height.")
    return left, top, right, bottom
