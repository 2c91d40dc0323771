"""The one rule that brings an image of more than 8 bits down to 8.

A set of such images shares one scale, its `Levels`, so that a warmer or denser subject stays
brighter. Without one, an image that uses more than a quarter of its full scale keeps that scale,
and any other is stretched from its darkest value to its brightest. Either way, an 8-bit picture
that was only saved with 16 stays as it was. `graph/formats.py` does the same for 16-bit PNG.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

FULL_16_BITS = 2**16
WIDENED_STEP = 257  # 8-bit values are saved in 16 bits as multiples of this.
NARROW_SHARE = 0.25
# One value in this many is ignored at each end, so that a dead or hot pixel sets no scale.
OUTLIER_ONE_IN = 1000
# Likewise of a set's images, for a frame that was blinded or shuttered.
_ODD_IMAGE_ONE_IN = 100
# A later image may lie this share of the set's range beyond it, and lose nothing.
_HEADROOM = 0.1
_ROWS_AT_ONCE = 16


class Levels(NamedTuple):
    """The values that become black and white."""

    black: float
    white: float


class Extent(NamedTuple):
    """The values that one image uses, and the full scale that it seems to be on."""

    low: float
    high: float
    full: int

    @property
    def fills_its_scale(self) -> bool:
        fits = self.low >= 0 and self.high <= self.full
        return fits and self.high - self.low > NARROW_SHARE * self.full


def to_8_bits(values: np.ndarray, levels: Levels | None = None) -> np.ndarray:
    """Integers or floats of any shape to uint8. Not-a-number is black."""
    if _is_widened(values):
        levels = Levels(0, FULL_16_BITS)
    black, white = levels if levels and levels[1] > levels[0] else _image_levels(values)
    result = np.empty(values.shape, np.uint8)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        scaled = (values[rows].astype(np.float64) - black) * 256 / (white - black)
        result[rows] = np.nan_to_num(scaled, copy=False).clip(0, 255)
    return result


def extent_of(values: np.ndarray) -> Extent | None:
    """Returns the range that an image needs on its set's scale, or None if it needs none."""
    # The smallest thermal sensors have under a thousand pixels, and dead ones too.
    return None if _is_widened(values) else _extent(values, fewest_outliers=1)


def levels_of(extents: Iterable[Extent | None]) -> Levels | None:
    """The one scale of a set of images. None if it has no deep image, or can share no scale."""
    deep = [extent for extent in extents if extent]
    if not deep:
        return None
    # Ordinary pictures keep their full scale. Floats up to 1 and 16-bit integers share none.
    filling = [extent.full for extent in deep if extent.fills_its_scale]
    if 2 * len(filling) > len(deep):
        if {1, FULL_16_BITS} <= set(filling):
            return None
        if all(extent.low >= 0 and extent.high <= max(filling) for extent in deep):
            return Levels(0.0, float(max(filling)))

    # A blank frame says nothing of the scale, unless most are blank.
    varied = [extent for extent in deep if extent.high > extent.low]
    deep = varied if 2 * len(varied) > len(deep) else deep
    odd = len(deep) // _ODD_IMAGE_ONE_IN
    low = sorted(extent.low for extent in deep)[odd]
    high = sorted(extent.high for extent in deep)[-1 - odd]
    room = _HEADROOM * (high - low or abs(high) or 1)
    black = max(low - room, 0) if low >= 0 else low - room
    # A SavedModel holds them in float32, and must give the same pixels.
    return Levels(float(np.float32(black)), float(np.float32(high + room)))


def _is_widened(values: np.ndarray) -> bool:
    return values.dtype == np.uint16 and not (values % WIDENED_STEP).any()


def _image_levels(values: np.ndarray) -> Levels:
    extent = _extent(values)
    if extent is None:
        return Levels(0, FULL_16_BITS)
    if extent.low == extent.high or extent.fills_its_scale:
        return Levels(0, extent.full)
    return Levels(extent.low, extent.high)


def _extent(values: np.ndarray, fewest_outliers: int = 0) -> Extent | None:
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values.flatten()
    if not finite.size:
        return None
    outliers = max(finite.size // OUTLIER_ONE_IN, min(fewest_outliers, finite.size // 3))
    ranks = [outliers, finite.size - 1 - outliers]
    finite.partition(ranks)
    low, high = map(float, finite[ranks])
    if low == high:
        low, high = float(finite.min()), float(finite.max())
    # Floats and 32-bit integers state no scale, so the usual ones are tried in turn.
    scales = [FULL_16_BITS] if values.dtype == np.uint16 else [1, 256, FULL_16_BITS]
    return Extent(low, high, next((scale for scale in scales if high <= scale), FULL_16_BITS))
