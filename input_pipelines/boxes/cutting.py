"""Cuts a photograph's boxes out, each with a margin."""

import io
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from PIL import ExifTags, Image

from input_pipelines.boxes.frame import Frame, orientation_of
from input_pipelines.boxes.outlines import Edges
from keras_attr.preprocessing.files import inspect, open_deep_grey, open_picture
from keras_attr.preprocessing.metadata import JPEG
from keras_attr.preprocessing.sources import content_of, listed

MARGIN = 0.1  # Of the box's width or height, on each side.
SMALLEST_SIDE = 2
_LONGEST_SIDE = 1024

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
        self.frame = Frame(self._picture.size, orientation_of(encoded))

    def cut_out(self, shares: Edges) -> Crop | None:
        """Returns the crop, or None if it is empty."""
        size = self._picture.size
        left, top, right, bottom = (
            round(min(max(s, 0), 1) * side) for s, side in zip(shares, size * 2, strict=True)
        )
        width, height = right - left, bottom - top
        if min(width, height) < SMALLEST_SIDE:
            return None
        across, down = round(MARGIN * width), round(MARGIN * height)
        wider = (left - across, top - down, right + across, bottom + down)
        crop = self._picture.crop(_within(wider, size))
        image = self._encoded if crop.size == size else _saved(crop, self._encoded, self._taken)
        return Crop((left, top, width, height), image, width * height / math.prod(size))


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
