"""Changes that turn a set of images into another domain. Each takes and gives a Pillow image."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

Shift = Callable[[Image.Image, np.random.Generator], Image.Image]


def over_photographs(paths: Sequence[Path]) -> Shift:
    """The difference from a patch of a photograph, which is how MNIST-M is made."""
    return lambda image, rng: ImageChops.difference(_patch(paths, image.width, rng), image)


def over_textures(paths: Sequence[Path]) -> Shift:
    """Ink of a random colour on a patch of a texture."""

    def shift(image: Image.Image, rng: np.random.Generator) -> Image.Image:
        patch = ImageOps.autocontrast(_patch(paths, image.width, rng), preserve_tone=True)
        return Image.composite(_plain(image, rng), patch, image.convert("L"))

    return shift


def coloured(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """One random colour on another."""
    return Image.composite(_plain(image, rng), _plain(image, rng), image.convert("L"))


def inverted(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return ImageOps.invert(image)


def blurred(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(image.width * rng.uniform(0.06, 0.1)))


def cluttered(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Crossed by two thin lines, and speckled."""
    pixels = np.array(image)
    pixels[rng.random(pixels.shape[:2]) < 0.05] = 255
    image = Image.fromarray(pixels)
    for ends in rng.integers(image.width, size=(2, 4)):
        ImageDraw.Draw(image).line(ends.tolist(), "white")
    return image


def outlined(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Dark edges on white, like a sketch."""
    edges = image.convert("L").filter(ImageFilter.GaussianBlur(0.7)).filter(ImageFilter.FIND_EDGES)
    edges = ImageOps.expand(ImageOps.crop(edges, 1), 1)
    return ImageOps.invert(ImageOps.autocontrast(edges, cutoff=2)).convert("RGB")


def low_resolution(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """A fifth of the side."""
    return image.reduce(5).resize(image.size, Image.Resampling.BILINEAR)


def grey(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return image.convert("L").convert("RGB")


def turned(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """By 60°, which makes some digits look like others."""
    return image.rotate(60, Image.Resampling.BILINEAR)


def _patch(paths: Sequence[Path], side: int, rng: np.random.Generator) -> Image.Image:
    with Image.open(paths[int(rng.integers(len(paths)))]) as picture:
        left, top = (int(rng.integers(max(length - side, 1))) for length in picture.size)
        return picture.convert("RGB").crop((left, top, left + side, top + side))


def _plain(like: Image.Image, rng: np.random.Generator) -> Image.Image:
    return Image.new("RGB", like.size, tuple(rng.integers(256, size=3).tolist()))
