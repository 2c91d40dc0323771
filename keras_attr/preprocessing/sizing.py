"""Brings an image to the shape that a model takes."""

from typing import NamedTuple

import numpy as np

from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.files import ImageLike, load_image
from keras_attr.preprocessing.framing import Framing
from keras_attr.preprocessing.tiling import Tiling
from keras_attr.regions import Size


class Loaded(NamedTuple):
    """`size` is the upright image's own, for a model that says where things lie."""

    pixels: np.ndarray
    size: Size | None = None

    @property
    def size_feature(self) -> dict[str, np.ndarray]:
        return {"image_size": np.array([self.size], np.float32)} if self.size else {}


class Sizing(NamedTuple):
    """An image is squashed to a square of `side`, or else fitted on the canvas of a `tiling`."""

    side: int
    levels: Levels | None = None
    tiling: Tiling | None = None

    @classmethod
    def of(cls, side: int, levels: Levels | None, framing: Framing | Tiling | None) -> "Sizing":
        return cls(side, levels, framing if isinstance(framing, Tiling) else None)

    @property
    def shape(self) -> tuple[int, int, int]:
        width, height = self.tiling.canvas if self.tiling else (self.side, self.side)
        return height, width, 3

    def unpadded(self, image: ImageLike) -> Loaded:
        if not self.tiling:
            return self.load(image)
        picture, size = self.tiling.fitted(image, self.levels)
        return Loaded(np.asarray(picture), size)

    def load(self, image: ImageLike) -> Loaded:
        if not self.tiling:
            return Loaded(load_image(image, self.side, self.levels))
        picture, size = self.tiling.fitted(image, self.levels)
        return Loaded(self.tiling.padded(picture), size)

    def filling(self, pixels: np.ndarray) -> Loaded:
        """For pixels that have the `shape` already."""
        return Loaded(pixels, self.tiling.canvas if self.tiling else None)
