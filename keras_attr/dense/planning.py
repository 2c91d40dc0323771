"""Chooses the canvas and its tiles from the sizes of the images and of the things in them."""

import math
from collections.abc import Sequence

import numpy as np

from keras_attr import presets
from keras_attr.errors import UsageError
from keras_attr.features.encoder import Encoder
from keras_attr.preprocessing.tiling import OVERLAP, Tiling
from keras_attr.regions import Size

MOST_TILES = 36
_TILE_SIDES = range(20, 37, 2)  # In patches, as all lengths here.
_SLACK = 0.93  # A canvas may be this much of what was wished for.
_PATCHES_OF_EQUAL_ATTENTION = 1100  # In a tile of so many, attention takes half of the time.


def stride_of(backbone: Encoder) -> int:
    stride, rest = divmod(backbone.image_size, backbone.shapes["maps"][0])
    if rest or stride % 2:
        raise UsageError(
            "Boxes and masks need a backbone whose maps have a cell for an even number of pixels, "
            f"such as {presets.DEFAULT_BACKBONE}. This one gives {backbone.shapes['maps'][0]} "
            f"cells for {backbone.image_size} pixels."
        )
    return stride


def shape_of(sizes: Sequence[Size]) -> np.ndarray:
    """The width and height of a canvas that suits nearly all images, if their longer side is 1."""
    return np.quantile(np.array(sizes) / np.max(sizes, axis=1, keepdims=True), 0.9, axis=0)


def tiling_for(backbone: Encoder, wished: np.ndarray) -> Tiling:
    """Returns the quickest tiling that has about the `wished` width and height, in patches.

    The tiles keep the backbone's size if the user chose it, or if it cannot be opened at another.
    """
    stride = stride_of(backbone)
    is_free = backbone.image_size == presets.DEFAULT_IMAGE_SIZE and backbone.takes_other_sizes
    sides = _TILE_SIDES if is_free else [backbone.image_size // stride]
    if sides[0] <= OVERLAP:
        raise UsageError(f"An image size of {backbone.image_size} is too small for tiles.")

    def covering(side: int) -> Tiling:
        columns, rows = np.ceil((_SLACK * wished - OVERLAP) / (side - OVERLAP)).clip(1).astype(int)
        return Tiling(side * stride, stride, int(rows), int(columns))

    def cost(tiling: Tiling) -> float:
        patches = (tiling.tile // stride) ** 2
        return tiling.tiles * patches * (1 + patches / _PATCHES_OF_EQUAL_ATTENTION)

    allowed = [tiling for tiling in map(covering, sides) if tiling.tiles <= MOST_TILES]
    return min(allowed, key=cost) if allowed else tiling_for(backbone, 0.95 * wished)


def side_for_area(shape: np.ndarray, side_of_square: float) -> float:
    """The longer side of an image whose canvas has as many patches as that square."""
    return side_of_square / math.sqrt(shape.prod())
