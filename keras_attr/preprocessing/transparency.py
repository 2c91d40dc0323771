"""Lays a picture over a plain background. `graph/formats.py` and `alone.pixels.js` do the same."""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageStat

# A drawing whose mean level passes this would vanish over white, so it is laid over black.
NEARLY_WHITE = 240
_STRIP_PIXELS = 2**18


def flattened(image: Image.Image, factor: int = 1) -> Image.Image:
    """A new RGB image, `factor` times smaller. Strip by strip, so that nothing else is copied."""
    background = _background(image) if image.has_transparency_data else None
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
