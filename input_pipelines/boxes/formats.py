"""What every format of boxes and outlines is read into, and what their readers share."""

import contextlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from input_pipelines.boxes.outlines import Edges, Outline, Polygon
from input_pipelines.documents import mentions
from input_pipelines.image_files import Listing
from keras_attr.errors import InputError, UnreadableImage, first_line

MAX_BOXES_A_PHOTOGRAPH = 10_000
SAMPLED_FILES = 50


class Box(NamedTuple):
    label: str
    edges: Edges | None  # None for a label of the whole photograph.
    outlines: Sequence[Outline] = ()  # What it is the box around.
    layer: int = 0  # In a mask, higher layers cover lower ones.
    is_ignored: bool = False  # A model is neither taught to find it nor blamed for finding it.

    @property
    def is_point(self) -> bool:
        return self.edges is not None and self.edges[:2] == self.edges[2:] and not self.outlines

    @property
    def filled(self) -> Sequence[Outline]:
        """What it covers in a mask."""
        return self.outlines or ([Polygon.rectangle(self.edges)] if self.edges else [])


class Annotated(NamedTuple):
    file: str  # The one that says this.
    names: tuple[str, ...]  # What the photograph may be called, the likeliest first.
    boxes: list[Box]
    size: tuple[float, float] | None = None  # The width and height that the edges go by.
    split: str = ""
    is_upright: bool = False  # The format always goes by the photograph as EXIF turns it.
    marks: Sequence[Box] = ()  # Points, lines and crowds, of which no crop is made.

    @property
    def shapes(self) -> list[Box]:
        """All that has a place."""
        return [shape for shape in (*self.marks, *self.boxes) if shape.edges]


class Format(NamedTuple):
    name: str
    files_in: Callable[[Path, Listing], list[str]]
    read: Callable[[Path, Listing, list[str]], Iterator[Annotated]]
    image_sets: str = "Main"  # The sub-folder of ImageSets that lists its splits.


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
            with naming_faults(folder / file):
                yield from read(folder / file, file)

    return read_all


@contextlib.contextmanager
def naming_faults(source: Path | str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(f"{source} lacks {str(error)[:100]}.") from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        if isinstance(error, InputError) and not isinstance(error, UnreadableImage):
            raise
        raise InputError(f"{source} has a faulty box or outline: {first_line(error)}") from error


def finite_numbers(values: Iterable[Any]) -> list[float]:
    numbers = list(map(float, values))
    if not all(map(math.isfinite, numbers)):
        raise ValueError("a number is not finite")
    return numbers


def box_around(points: Sequence[float]) -> Edges:
    """The box around x, y, x, y, …"""
    xs, ys = points[0::2], points[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    width, height = finite_numbers([width or 0, height or 0])
    return (width, height) if min(width, height) >= 1 else None


def label_of(name: object) -> str:
    if not isinstance(name, str | int) or not str(name).strip():
        raise ValueError("it has no label")
    return str(name).strip()


def clicks(label: str, points: Sequence[float]) -> list[Box]:
    """A box without a size at each of x, y, x, y, …"""
    return [Box(label, (x, y, x, y)) for x, y in zip(points[::2], points[1::2], strict=True)]


def marked_by(suffix: str, pattern: bytes) -> Callable[[Path, Listing], list[str]]:
    return lambda folder, listing: _marked(folder, with_suffix(listing, suffix), pattern)
