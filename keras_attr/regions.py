"""Where things lie in an image: boxes, points and masks."""

import dataclasses
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

IGNORED = -1  # The class of a box that teaches nothing, such as one around a crowd.
UNLABELLED = 255
BACKGROUND = "background"
MOST_CLASSES = 254

Size = tuple[int, int]  # Width and height.


@dataclasses.dataclass(frozen=True, eq=False)
class Boxes:
    """`edges` `[N, 4]` are left, top, right and bottom, as shares of the upright image.

    A box without width and height is a point.
    """

    classes: np.ndarray
    edges: np.ndarray

    @classmethod
    def of(cls, classes: Sequence[int], edges: Sequence[Sequence[float]]) -> "Boxes":
        return cls(np.array(classes, int), np.array(edges, np.float32).reshape(-1, 4).clip(0, 1))

    @classmethod
    def from_bytes(cls, content: bytes) -> "Boxes":
        rows = np.frombuffer(content, "<f4").reshape(-1, 5)
        return cls(rows[:, 0].astype(int), rows[:, 1:])

    def to_bytes(self) -> bytes:
        return np.column_stack([self.classes, self.edges]).astype("<f4").tobytes()

    @property
    def are_points(self) -> np.ndarray:
        return (self.edges[:, :2] == self.edges[:, 2:]).all(axis=1)

    def amounts(self, classes: int) -> np.ndarray:
        """How many objects each class has."""
        return np.bincount(self.classes[self.classes != IGNORED], minlength=classes)

    def without(self, is_gone: np.ndarray) -> "Boxes":
        """`is_gone` has an entry for each class."""
        kept = ~np.append(is_gone, False)[self.classes]
        return Boxes(self.classes[kept], self.edges[kept])

    def renumbered(self, numbers: np.ndarray) -> "Boxes":
        """`numbers` has each class's new one. IGNORED stays."""
        return Boxes(np.append(numbers, IGNORED)[self.classes], self.edges)


@dataclasses.dataclass(frozen=True, eq=False)
class Mask:
    """A class number for each pixel, or 255 for none. `np.asarray` gives it at the image's `size`.

    It is held as a PNG, which may have fewer pixels than the image.
    """

    png: bytes = dataclasses.field(repr=False)
    size: Size

    @classmethod
    def of(cls, numbers: np.ndarray, size: Size | None = None) -> "Mask":
        picture, buffer = Image.fromarray(numbers.astype(np.uint8)), io.BytesIO()
        picture.save(buffer, "PNG", compress_level=3)
        return cls(buffer.getvalue(), size or picture.size)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Mask":
        return cls(content, Image.open(io.BytesIO(content), formats=["PNG"]).size)

    def to_bytes(self) -> bytes:
        return self.png

    def picture(self, size: Size | None = None) -> Image.Image:
        """Returns it in Pillow's mode L, by default with the pixels that it holds."""
        picture = Image.open(io.BytesIO(self.png), formats=["PNG"])
        return picture.resize(size or picture.size, Image.Resampling.NEAREST)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.picture(self.size), dtype)

    def amounts(self, classes: int) -> np.ndarray:
        """How many pixels each class has."""
        return np.array(self.picture().histogram()[:classes])

    def renumbered(self, numbers: np.ndarray) -> "Mask":
        """`numbers` has each class's new one. IGNORED makes its pixels unlabelled."""
        table = np.full(256, UNLABELLED, np.uint8)
        table[: len(numbers)] = np.where(numbers == IGNORED, UNLABELLED, numbers)
        return Mask.of(table[np.asarray(self.picture())], self.size)


Regions = Boxes | Mask
