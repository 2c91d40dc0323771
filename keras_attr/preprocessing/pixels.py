"""Resizes a picture, and lays a transparent one over a plain background.

`graph/formats.py` and `alone.pixels.js` follow the same rules.
"""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageStat

from keras_attr._types import Tensor

# A drawing whose mean level passes this would vanish over white, so it is laid over black.
NEARLY_WHITE = 240
_STRIP_PIXELS = 2**18


def resize(pixels: Tensor, size: int) -> Tensor:
    """Squashes uint8 `[H, W, 3]` to uint8 `[size, size, 3]`; nothing is cropped."""
    import tensorflow as tf  # Looking through a folder decodes images, and does without it.

    resized = tf.image.resize(pixels, (size, size), method="bilinear", antialias=True)
    return tf.saturate_cast(tf.round(resized), tf.uint8)


def resize_array(pixels: np.ndarray, size: int) -> np.ndarray:
    """`resize` without TensorFlow. It rounds in the same order, so every pixel is the same."""
    columns_first = _resample_rows(pixels, size).transpose(1, 0, 2)
    resized = _resample_rows(np.ascontiguousarray(columns_first), size).transpose(1, 0, 2)
    return resized.round().clip(0, 255).astype(np.uint8, order="C")


def _resample_rows(values: np.ndarray, count: int) -> np.ndarray:
    """Each new row is a weighted mean of old ones, under a triangle that widens as they shrink."""
    if len(values) == count:
        return values.astype(np.float32)
    step = 1 / (np.float32(count) / np.float32(len(values)))
    radius = max(step, np.float32(1))
    centres = (np.arange(count, dtype=np.float32) + 0.5) * step
    first = np.ceil(centres - radius - 0.5).clip(0, None)
    last = np.floor(centres + radius - 0.5).clip(None, len(values) - 1)
    sources = first + np.arange((last - first).max() + 1, dtype=np.float32)[:, None]
    weights = (1 - abs((sources + 0.5 - centres) * (1 / radius))).clip(0, None) * (sources <= last)
    weights *= 1 / weights.cumsum(axis=0)[-1]
    resampled = np.zeros((count, *values.shape[1:]), np.float32)
    for rows, shares in zip(np.minimum(sources, last).astype(int), weights, strict=True):
        resampled += shares[:, None, None] * values[rows]
    return resampled


def flattened(image: Image.Image, factor: int = 1) -> Image.Image:
    """A new RGB image, `factor` times smaller. Strip by strip, so that nothing else is copied."""
    background = _background(image) if image.has_transparency_data else None
    if image.mode in ("RGB", "L") and factor == 1 and not background:
        plain = image.convert("RGB")
        plain.info = {}
        return plain
    result = Image.new("RGB", (math.ceil(image.width / factor), math.ceil(image.height / factor)))
    for top, strip in _strips(image, factor):
        if background:
            ground = Image.new("RGBA", strip.size, background)
            strip = Image.alpha_composite(ground, strip.convert("RGBA"))
        result.paste(strip.convert("RGB").reduce(factor), (0, top // factor))
    return result


def _background(image: Image.Image) -> str:
    premultiplied = (strip.convert("RGBA").convert("RGBa") for _, strip in _strips(image))
    *colours, alpha = np.sum([ImageStat.Stat(strip).sum for strip in premultiplied], axis=0)
    return "black" if 255 * sum(colours) > 3 * NEARLY_WHITE * alpha else "white"


def _strips(image: Image.Image, multiple: int = 1) -> Iterator[tuple[int, Image.Image]]:
    rows = multiple * max(_STRIP_PIXELS // (multiple * image.width), 1)
    for top in range(0, image.height, rows):
        yield top, image.crop((0, top, image.width, min(top + rows, image.height)))
