"""Cuts a large picture into tiles that a backbone can take. Calls run in NumPy or in a graph."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from keras_attr._types import Ops, Tensor
from keras_attr.preprocessing.tiling import Tiling

# Left, top, right and bottom, as shares of a picture's width and height.
Window = tuple[float, float, float, float]
WHOLE: Window = (0.0, 0.0, 1.0, 1.0)
_MOST_MOVE, _MOST_LIGHT, _MOST_BLUR = 0.03, 0.12, 1 / 900  # The first and last are of the side.


class Framing(NamedTuple):
    """An image is read at `side` × `side` pixels, and its `window` cut into `tiles` × `tiles`."""

    side: int
    window: Window = WHOLE
    tiles: int = 1

    def features(
        self, network: Callable[[Tensor], dict[str, Tensor]], pixels: Tensor, size: int, ops: Ops
    ) -> dict[str, Tensor]:
        """The joined features of float32 `pixels`, from a `network` for tiles of `size`."""
        return self.joined(network(self.cut(pixels, size, ops)), ops)

    def cut(self, pixels: Tensor, size: int, ops: Ops = np) -> Tensor:
        """Float32 `[N, side, side, 3]` to whole numbers in `[N · tiles², size, size, 3]`."""
        (left, top, right, bottom), length = self.window, size * self.tiles
        if (self.side, self.window) != (length, WHOLE):
            rows = resampling(self.side, length, top, bottom)
            columns = resampling(self.side, length, left, right)
            planes = ops.matmul(ops.matmul(rows, ops.transpose(pixels, (0, 3, 1, 2))), columns.T)
            pixels = ops.round(ops.transpose(planes, (0, 2, 3, 1)))
        strips = ops.reshape(pixels, (-1, size, self.tiles, size * 3))
        return ops.reshape(ops.transpose(strips, (0, 2, 1, 3)), (-1, size, size, 3))

    def joined(self, features: dict[str, Tensor], ops: Ops = np) -> dict[str, Tensor]:
        """Joins the tiles' features: the maps side by side, and the summaries as their mean."""
        count, summary = self.tiles, features["summary"]
        found = {"summary": ops.mean(ops.reshape(summary, (-1, count**2, summary.shape[1])), 1)}
        for name, maps in features.items():
            if name != "summary":
                _, side, _, channels = maps.shape
                strips = ops.reshape(maps, (-1, count, side, side * channels))
                shape = (-1, count * side, count * side, channels)
                found[name] = ops.reshape(ops.transpose(strips, (0, 2, 1, 3)), shape)
        return found


def framing_of(stored: Sequence[Any] | None) -> Framing | Tiling | None:
    """Restores either from JSON, which turns tuples into lists."""
    if not stored:
        return None
    if len(stored) == len(Tiling._fields):
        return Tiling(*stored)
    return Framing(stored[0], tuple(stored[1]), stored[2])


def resampling(old: int, new: int, start: float = 0.0, end: float = 1.0) -> np.ndarray:
    """`[new, old]`: bilinear weights for the stretch between two shares. Beyond 0–1 they are 0."""
    step = (end - start) * old / new
    centres = start * old + step * (np.arange(new)[:, None] + 0.5)
    weights = (1 - abs(np.arange(old) + 0.5 - centres) / max(step, 1)).clip(0)
    weights *= (centres >= 0) & (centres <= old)
    return (weights / (weights.sum(axis=1, keepdims=True) + 1e-12)).astype(np.float32)


def varied(pixels: np.ndarray, seed: int) -> np.ndarray:
    """A square picture as it might be on another day: a little moved, relit and out of focus."""
    rng, side = np.random.default_rng(seed), len(pixels)
    left, top = rng.uniform(0, _MOST_MOVE * side, 2)
    box = (left, top, left + (1 - _MOST_MOVE) * side, top + (1 - _MOST_MOVE) * side)
    picture = Image.fromarray(pixels).resize((side, side), box=box)
    picture = ImageEnhance.Brightness(picture).enhance(1 + _MOST_LIGHT * rng.uniform(-1, 1))
    return np.asarray(picture.filter(ImageFilter.GaussianBlur(_MOST_BLUR * side * rng.random())))


def turned(pixels: np.ndarray, degrees: float) -> np.ndarray:
    """Rotates a square picture about its centre, and fills the corners from its edges."""
    side, margin = len(pixels), len(pixels) // 4
    padded = Image.fromarray(np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), "edge"))
    whole = np.asarray(padded.rotate(degrees, Image.Resampling.BICUBIC))
    return whole[margin : margin + side, margin : margin + side]
