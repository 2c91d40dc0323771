"""Small copies of images, for reports and explanations."""

import io

import numpy as np
from PIL import Image

from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.files import ImageLike, open_picture

SIDE = 112


def thumbnail(
    image: ImageLike, side: int = SIDE, levels: Levels | None = None, quality: int = 80
) -> bytes:
    """An upright JPEG that fits in `side` pixels, with none of the original's metadata."""
    small, buffer = shrunk(open_picture(image, side, levels), side), io.BytesIO()
    small.info = {}
    small.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def shrunk(picture: Image.Image, side: int) -> Image.Image:
    """Pillow's own `thumbnail` leaves no pixels of a very thin image."""
    scale = min(side / max(picture.size), 1)
    size = [max(round(scale * length), 1) for length in picture.size]
    return picture.resize(size, reducing_gap=2.0)


def light_and_focus(small: bytes) -> np.ndarray:
    """Measures a thumbnail's log brightness, and its log sharpness relative to contrast."""
    grey = np.asarray(Image.open(io.BytesIO(small)).convert("L"), np.float32)
    edged = np.pad(grey, 1, mode="edge")
    around = edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:]
    detail = np.abs(4 * grey - around).mean()
    return np.log([grey.mean() + 1, (detail + 0.1) / (grey.std() + 1)])
