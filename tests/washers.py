"""Draws synthetic washers, good or scratched."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

_SIDE = 448


def washer(seed: int, flawed: bool = False, side: int = _SIDE) -> tuple[Image.Image, Image.Image]:
    """The picture, and the mask of its flaw."""
    rng = np.random.default_rng(seed)
    image, mask = Image.new("RGB", (_SIDE, _SIDE), (40, 60, 70)), Image.new("L", (_SIDE, _SIDE))
    centre, pen = _SIDE / 2 + rng.uniform(-8, 8, 2), ImageDraw.Draw(image)
    for radius, colour in ((150, (205, 205, 210)), (138, (170, 172, 178)), (55, (40, 60, 70))):
        pen.circle(centre.tolist(), radius, colour)
    if flawed:
        angles = rng.uniform(0, 2 * np.pi) + np.array([0, 0.45])
        ends = centre + [[85], [120]] * np.column_stack([np.cos(angles), np.sin(angles)])
        pen.line(ends.ravel().tolist(), (150, 70, 25), 14)
        ImageDraw.Draw(mask).line(ends.ravel().tolist(), 255, 14)
    smooth = image.filter(ImageFilter.GaussianBlur(1.5)).resize((side, side))
    grainy = np.asarray(smooth) + rng.normal(0, 3, (side, side, 1))
    return Image.fromarray(grainy.clip(0, 255).astype(np.uint8)), mask.resize((side, side))
