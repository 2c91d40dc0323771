"""Opens a mask picture of any depth as one value for each pixel."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image

from input_pipelines.boxes.frame import Frame, orientation_of
from input_pipelines.masks.painting import held_size
from keras_attr.preprocessing.files import inspect, open_deep_grey
from keras_attr.preprocessing.metadata import JPEG
from keras_attr.regions import UNLABELLED

# A value is a grey level or number as it is, a colour as COLOUR + 0xRRGGBB, or TRANSPARENT.
TRANSPARENT = -1
COLOUR = 1 << 30
WHITE = 255

_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")


class Picture(NamedTuple):
    values: np.ndarray  # No larger than a mask is held.
    indices: dict[int, int]  # With a palette: each value's place in it.
    is_lossy: bool
    is_upright: bool  # It has an orientation of its own, which has been applied.


def open_mask(encoded: bytes) -> Picture:
    inspect(encoded, header_only=True)
    orientation, indices = orientation_of(encoded), dict[int, int]()
    if deep := open_deep_grey(encoded):
        numbers = np.asarray(_reduced(deep))
        # Floats are shares. The largest 16-bit number, like 255, is white.
        is_share = numbers.dtype.kind == "f" and numbers.max() <= 1 and (numbers % 1).any()
        numbers = np.nan_to_num(numbers * WHITE if is_share else numbers).round()
        values = np.where((numbers < 0) | (numbers == 65535), UNLABELLED, numbers).astype(np.int32)
        return Picture(values, indices, False, orientation > 1)
    picture = _reduced(Image.open(io.BytesIO(encoded), formats=_FORMATS))
    if picture.mode == "P":
        values, indices = _from_palette(picture)
    elif picture.mode in ("1", "L") and not picture.has_transparency_data:
        values = np.asarray(picture.convert("L"), np.int32)
    else:
        values = _from_rgba(np.asarray(picture.convert("RGBA")))
    values = Frame(picture.size, orientation).upright(values)
    return Picture(values, indices, encoded.startswith(JPEG), orientation > 1)


def value_of(red: int, green: int, blue: int) -> int:
    return red if red == green == blue else COLOUR + (red << 16) + (green << 8) + blue


def rgb_of(values: np.ndarray) -> np.ndarray:
    """`[N, 3]`, as floats."""
    column = np.asarray(values, np.int64)[:, None]
    return np.where(column >= COLOUR, column >> [16, 8, 0] & 255, column).astype(np.float32)


def _reduced(picture: Image.Image) -> Image.Image:
    return picture.resize(held_size(picture.size), Image.Resampling.NEAREST)


def _from_palette(picture: Image.Image) -> tuple[np.ndarray, dict[int, int]]:
    places, strip = np.asarray(picture), picture.crop((0, 0, 256, 1))
    strip.frombytes(bytes(range(256)))
    used, table = np.flatnonzero(picture.histogram()), np.zeros(256, np.int32)
    table[used] = _from_rgba(np.asarray(strip.convert("RGBA"))[0, used])
    shown = table[used][table[used] != TRANSPARENT]
    if len(set(shown)) < len(shown):  # The palette is a stand-in, and only the numbers count.
        return places.astype(np.int32), {}
    return table[places], dict(zip(table[used].tolist(), used.tolist(), strict=True))


def _from_rgba(pixels: np.ndarray) -> np.ndarray:
    red, green, blue, alpha = np.moveaxis(pixels, -1, 0).astype(np.int32)
    is_grey = (red == green) & (green == blue)
    values = np.where(is_grey, red, COLOUR + (red << 16) + (green << 8) + blue)
    # A whole overlay may be half clear, so that the photograph shows through.
    return np.where(alpha > alpha.max() // 2, values, TRANSPARENT)
