"""The one rule that brings an image of more than 8 bits down to 8.

An image that uses more than a quarter of its full scale keeps that scale, and so does an 8-bit
picture that was only saved with 16. Any other, such as a 12-bit or a thermal one, is stretched
from its darkest value to its brightest. `graph/contrast.py` does the same for 16-bit PNG.
"""

import numpy as np

FULL_16_BITS = 2**16
WIDENED_STEP = 257  # 8-bit values are saved in 16 bits as multiples of this.
NARROW_SHARE = 0.25
# One value in this many is ignored at each end, so that a dead or hot pixel sets no scale.
OUTLIER_ONE_IN = 1000


def to_8_bits(values: np.ndarray) -> np.ndarray:
    """Integers or floats of any shape to uint8. Not-a-number is black."""
    black, white = _black_and_white(values)
    levels = (values.astype(np.float64) - black) * 256 / (white - black)
    return np.nan_to_num(levels, copy=False).clip(0, 255).astype(np.uint8)


def _black_and_white(values: np.ndarray) -> tuple[float, float]:
    is_16_bits = values.dtype.itemsize == 2
    finite = values[np.isfinite(values)]
    if not finite.size or (is_16_bits and not (finite % WIDENED_STEP).any()):
        return 0, FULL_16_BITS

    outliers = finite.size // OUTLIER_ONE_IN
    ranks = [outliers, finite.size - 1 - outliers]
    low, high = map(float, np.partition(finite, ranks)[ranks])
    if low == high:
        low, high = float(finite.min()), float(finite.max())

    # Floats and 32-bit integers state no scale, so the usual ones are tried in turn.
    scales = [FULL_16_BITS] if is_16_bits else [1, 256, FULL_16_BITS]
    full = next((scale for scale in scales if high <= scale), FULL_16_BITS)
    fits = low >= 0 and high <= full
    if low == high or (fits and high - low > NARROW_SHARE * full):
        return 0, full
    return low, high
