"""Random crops of an image, for training on more views of it."""

import numpy as np
from PIL import Image

from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.files import load_image

_LEAST_SIDE, _MOST_DEGREES = 0.7, 10


def random_crop(
    content: bytes, size: int, levels: Levels | None, rng: np.random.Generator
) -> np.ndarray:
    """Returns a slightly turned crop of that size. It is never mirrored, since signs have sides."""
    whole = round(size / _LEAST_SIDE)
    picture = Image.fromarray(load_image(content, whole, levels))
    angle = rng.uniform(-_MOST_DEGREES, _MOST_DEGREES)
    picture = picture.rotate(angle, Image.Resampling.BILINEAR, fillcolor=picture.getpixel((0, 0)))
    sides = rng.uniform(size, whole, 2)
    corner = rng.uniform(0, whole - sides)
    return np.asarray(picture.resize((size, size), box=(*corner, *(corner + sides))))
