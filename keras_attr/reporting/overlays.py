"""Draws boxes and masks on a picture."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from keras_attr.names import name_key
from keras_attr.regions import BACKGROUND

_COLOURS = (
    *("#ffd60a", "#32d7ff", "#ff6ec7", "#66ff66", "#ff9f40"),
    *("#b79cff", "#ff6b6b", "#00e0b8", "#d6c5a0", "#8fb4ff"),
)
_OPACITY = 0.45


def colours_of(names: Sequence[str]) -> list[str | None]:
    """The background gets none."""
    things = [name for name in names if name_key(name) != BACKGROUND]
    colour_of = {name: _COLOURS[place % len(_COLOURS)] for place, name in enumerate(things)}
    return list(map(colour_of.get, names))


def with_boxes(
    picture: Image.Image, edges: np.ndarray, colours: Sequence[str | None]
) -> Image.Image:
    """`edges` are shares of the picture. A point is drawn as a small box."""
    picture, width = picture.convert("RGB"), max(round(max(picture.size) / 300), 1)
    pen = ImageDraw.Draw(picture)
    for box, colour in zip(edges * np.tile(picture.size, 2), colours, strict=True):
        box += width * np.array([-1, -1, 1, 1]) * (3 if (box[:2] == box[2:]).all() else 1)
        pen.rectangle(box.tolist(), outline=colour or "white", width=width)
    return picture


def with_mask(
    picture: Image.Image, mask: Image.Image, colours: Sequence[str | None]
) -> Image.Image:
    """Tints each pixel in the colour of its number in `mask`, which has the picture's size."""
    palette = np.zeros((256, 4), np.uint8)
    for number, colour in enumerate(colours):
        if colour:
            palette[number] = (*ImageColor.getrgb(colour), round(255 * _OPACITY))
    tint = mask.copy()
    tint.putpalette(palette.tobytes(), "RGBA")
    picture, tint = picture.convert("RGB"), tint.convert("RGBA")
    picture.paste(tint, mask=tint)
    return picture
