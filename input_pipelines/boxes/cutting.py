"""Cuts a photograph's boxes out, each with a margin."""

import io
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from PIL import ExifTags, Image

from input_pipelines.boxes.formats import Edges
from keras_attr.preprocessing.files import inspect, open_deep_grey, open_picture
from keras_attr.preprocessing.metadata import JPEG, separate
from keras_attr.preprocessing.sources import content_of, listed

MARGIN = 0.1  # Of the box's width or height, on each side.
SMALLEST_SIDE = 2
_LONGEST_SIDE = 1024

Size = tuple[float, float]
Pixels = tuple[int, int, int, int]  # Left, top, width and height, in the upright photograph.


class Crop(NamedTuple):
    place: Pixels
    image: bytes
    share: float  # Of the photograph's area.


class Photograph:
    def __init__(self, encoded: bytes) -> None:
        self._encoded = encoded
        self._taken = inspect(encoded, header_only=True)
        # A deep image keeps its depth, so that the folder's one scale applies to its boxes.
        self._picture = open_deep_grey(encoded) or open_picture(encoded)
        metadata = separate(encoded)[1]
        self._orientation = metadata.orientation() if metadata else 1
        self.is_turned = self._orientation > 1

    def is_stored_size(self, size: Size | None) -> bool | None:
        """Whether `size` is that of the stored image, not the upright one. None if both."""
        if not self.is_turned:
            return False
        width, height = self._picture.size
        agreement = (size[0] - size[1]) * (width - height) if size else 0
        return agreement < 0 if agreement and self._orientation >= 5 else None

    def cut_out(self, edges: Edges, drawn_on: Size | None, as_stored: bool) -> Crop | None:
        """Returns the crop, or None if it is empty. `edges` refer to the size `drawn_on`."""
        size, orientation = self._picture.size, self._orientation if as_stored else 1
        drawn_on = drawn_on or (size[::-1] if orientation >= 5 else size)
        shares = [edge / side for edge, side in zip(edges, drawn_on * 2, strict=True)]
        shares = [min(max(share, 0), 1) for share in _turned(shares, orientation)]
        left, top, right, bottom = (
            round(s * side) for s, side in zip(shares, size * 2, strict=True)
        )
        width, height = right - left, bottom - top
        if min(width, height) < SMALLEST_SIDE:
            return None
        across, down = round(MARGIN * width), round(MARGIN * height)
        wider = (left - across, top - down, right + across, bottom + down)
        crop = self._picture.crop(_within(wider, size))
        image = self._encoded if crop.size == size else _saved(crop, self._encoded, self._taken)
        return Crop((left, top, width, height), image, width * height / math.prod(size))


def _turned(shares: Sequence[float], orientation: int) -> Edges:
    """A box's edges, moved as EXIF's orientation moves the pixels."""
    left, top, right, bottom = shares
    if orientation >= 5:
        left, top, right, bottom = top, left, bottom, right
    if orientation in (2, 3, 6, 7):
        left, right = 1 - right, 1 - left
    if orientation in (3, 4, 7, 8):
        top, bottom = 1 - bottom, 1 - top
    return left, top, right, bottom


def _within(edges: Sequence[int], size: tuple[int, int]) -> Pixels:
    return max(edges[0], 0), max(edges[1], 0), min(edges[2], size[0]), min(edges[3], size[1])


def _saved(crop: Image.Image, photograph: bytes, taken: float | None) -> bytes:
    if crop.mode != "RGB":
        return content_of(listed(crop)[0])
    crop = crop.reduce(math.ceil(max(crop.size) / _LONGEST_SIDE))
    buffer = io.BytesIO()
    exif = Image.Exif()
    crop.info = {}
    if taken is not None:  # So that the photographs of a burst still stay together.
        time = datetime.fromtimestamp(max(taken, 0), UTC).strftime("%Y:%m:%d %H:%M:%S")
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = time
    if photograph.startswith(JPEG):
        crop.save(buffer, "JPEG", quality=95, subsampling=0, exif=exif)
    else:
        crop.save(buffer, "PNG", compress_level=1, exif=exif)
    return buffer.getvalue()
