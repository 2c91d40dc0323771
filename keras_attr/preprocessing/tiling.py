"""Fits an image on a canvas without distorting it, and cuts that into overlapping tiles.

As in `framing`, the calls that take `ops` run in NumPy or in a graph.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_attr._types import Ops, Tensor
from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.files import ImageLike, load_resized, upright_size
from keras_attr.preprocessing.sources import content_of
from keras_attr.regions import Size

PADDING = 114  # The grey beside an image that does not fill the canvas.
OVERLAP = 2  # In patches. Each of two tiles gives up its outermost one.


class Tiling(NamedTuple):
    """`rows` × `columns` tiles of `tile` pixels. A patch of the backbone has `stride` pixels."""

    tile: int
    stride: int
    rows: int
    columns: int

    @property
    def tiles(self) -> int:
        return self.rows * self.columns

    @property
    def canvas(self) -> Size:
        return self._starts(self.columns)[-1] + self.tile, self._starts(self.rows)[-1] + self.tile

    def fitted(self, image: ImageLike, levels: Levels | None) -> tuple[Image.Image, Size]:
        """Returns the upright image as large as the canvas allows, and its own size."""
        size = upright_size(content := content_of(image))
        width, height = extent_of(np.array([size], np.float32), self.canvas)[0].astype(int).tolist()
        return load_resized(content, (width, height), levels), size

    def padded(self, picture: Image.Image, corner: tuple[int, int] = (0, 0)) -> np.ndarray:
        canvas = Image.new("RGB", self.canvas, (PADDING,) * 3)
        canvas.paste(picture, corner)
        return np.asarray(canvas)

    def features(
        self, network: Callable[[Tensor], dict[str, Tensor]], pixels: Tensor, size: int, ops: Ops
    ) -> dict[str, Tensor]:
        """The joined features of float32 `pixels`, and those pixels as the `canvas`."""
        return self.joined(network(self.cut(pixels, size, ops)), ops) | {"canvas": pixels}

    def cut(self, pixels: Tensor, size: int, ops: Ops = np) -> Tensor:
        """`[N, height, width, 3]` to `[N · tiles, size, size, 3]`."""
        strips = [pixels[:, top : top + size] for top in self._starts(self.rows)]
        lefts = self._starts(self.columns)
        tiles = [strip[:, :, left : left + size] for strip in strips for left in lefts]
        return ops.reshape(ops.concatenate(tiles, axis=1), (-1, size, size, 3))

    def joined(self, features: dict[str, Tensor], ops: Ops = np) -> dict[str, Tensor]:
        """Joins the tiles' features: the maps side by side, and the summaries as their mean."""
        summary = features["summary"]
        found = {"summary": ops.mean(ops.reshape(summary, (-1, self.tiles, summary.shape[1])), 1)}
        for name, maps in features.items():
            if name != "summary":
                _, side, _, channels = maps.shape
                strips = ops.reshape(maps, (-1, self.columns, side, side * channels))
                strips = ops.reshape(
                    ops.transpose(strips, (0, 2, 1, 3)),
                    (-1, self.rows * side, self.columns * side, channels),
                )
                strips = ops.take(strips, _kept(self.rows, side), axis=1)
                found[name] = ops.take(strips, _kept(self.columns, side), axis=2)
        return found

    def _starts(self, count: int) -> list[int]:
        return [number * (self.tile - OVERLAP * self.stride) for number in range(count)]


def extent_of(size: Tensor, canvas: Size, ops: Ops = np) -> Tensor:
    """The width and height `[N, 2]` that images of this `size` have on the canvas."""
    scale = ops.min(np.array(canvas, np.float32) / size, axis=1, keepdims=True)
    return ops.maximum(ops.round(size * scale), 1.0)


def _kept(tiles: int, side: int) -> np.ndarray:
    """Of the patches of so many tiles in a line, those that are not in an overlap's outer half."""
    tile, place = np.divmod(np.arange(tiles * side), side)
    is_after_seam = (tile > 0) & (place < OVERLAP // 2)
    is_before_seam = (tile < tiles - 1) & (place >= side - OVERLAP // 2)
    return np.flatnonzero(~(is_after_seam | is_before_seam))
