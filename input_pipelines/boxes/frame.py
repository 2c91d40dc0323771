"""Moves what was drawn on a photograph to its place in the upright one."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from input_pipelines.boxes.outlines import Edges
from keras_attr.preprocessing.files import inspect, open_picture
from keras_attr.preprocessing.metadata import separate
from keras_attr.regions import Size

_MIRRORED, _UPENDED = (2, 3, 6, 7), (3, 4, 7, 8)  # After any transposing.

DrawnOn = tuple[float, float] | None  # The width and height that a file of labels goes by.


class Frame(NamedTuple):
    size: Size  # Upright.
    orientation: int  # EXIF's number.

    @classmethod
    def of(cls, encoded: bytes) -> "Frame":
        """Of a JPEG, a PNG or a WebP, it reads only the header."""
        inspect(encoded, header_only=True)
        content, metadata = separate(encoded)
        if metadata is None:
            return cls(open_picture(encoded).size, 1)
        size = Image.open(io.BytesIO(content), formats=["JPEG", "PNG", "WEBP"]).size
        return cls(size[::-1] if metadata.orientation() >= 5 else size, metadata.orientation())

    @property
    def is_turned(self) -> bool:
        return self.orientation > 1

    def is_stored_size(self, size: DrawnOn) -> bool | None:
        """Whether `size` is that of the stored image, not the upright one. None if both."""
        if not self.is_turned:
            return False
        width, height = self.size
        agreement = (size[0] - size[1]) * (width - height) if size else 0
        return agreement < 0 if agreement and self.orientation >= 5 else None

    def as_shown(self, as_stored: bool) -> "Frame":
        """The frame for a tool that did or did not ignore the orientation."""
        return self if as_stored else self._replace(orientation=1)

    @property
    def stored_size(self) -> Size:
        return self.size[::-1] if self.orientation >= 5 else self.size

    def shares(self, edges: Edges, drawn_on: DrawnOn) -> Edges:
        """A stored box's edges as shares of the upright image. They may lie outside it."""
        sides = (drawn_on or self.stored_size) * 2
        return _turned([e / side for e, side in zip(edges, sides, strict=True)], self.orientation)

    def upright(self, stored: np.ndarray) -> np.ndarray:
        return self._flipped(stored.T if self.orientation >= 5 else stored)

    def stored(self, upright: np.ndarray) -> np.ndarray:
        """A view, so what is painted on it lands in `upright`."""
        return self._flipped(upright).T if self.orientation >= 5 else self._flipped(upright)

    def _flipped(self, pixels: np.ndarray) -> np.ndarray:
        down, across = (-1 if self.orientation in turns else 1 for turns in (_UPENDED, _MIRRORED))
        return pixels[::down, ::across]


def orientation_of(encoded: bytes) -> int:
    metadata = separate(encoded)[1]
    return metadata.orientation() if metadata else 1


def _turned(shares: Sequence[float], orientation: int) -> Edges:
    """A box's edges, moved as EXIF's orientation moves the pixels."""
    left, top, right, bottom = shares
    if orientation >= 5:
        left, top, right, bottom = top, left, bottom, right
    if orientation in _MIRRORED:
        left, right = 1 - right, 1 - left
    if orientation in _UPENDED:
        top, bottom = 1 - bottom, 1 - top
    return left, top, right, bottom
