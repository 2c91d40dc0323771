"""Draws the synthetic creatures of the demo data set."""

import numpy as np
from PIL import Image, ImageDraw

PARTS = ("head", "body", "tail", "feet")
COLOURS = {
    "red": (215, 55, 50),
    "yellow": (235, 200, 45),
    "green": (50, 160, 75),
    "blue": (55, 95, 215),
}
SHAPES = ("round", "square", "pointed")
SIZE = 64

# Each part's centre and radius, as shares of the side.
_LAYOUT = {
    "body": (0.48, 0.50, 0.19),
    "tail": (0.20, 0.38, 0.11),
    "feet": (0.48, 0.80, 0.10),
    "head": (0.75, 0.27, 0.14),
}
_OVERSAMPLING = 3


def draw(
    appearance: dict[str, tuple[str, str]], sketch: bool, rng: np.random.Generator
) -> tuple[Image.Image, np.ndarray]:
    """A creature with each part's (colour, shape), and its parts' centres `[parts, 2]` in 0–1.

    It is painted on a dark ground, or sketched in pale fills and outlines on paper.
    """
    side = SIZE * _OVERSAMPLING
    ground = rng.integers(200, 245) if sketch else rng.integers(20, 70)
    image = Image.new("RGB", (side, side), tuple(ground + rng.integers(-10, 10, 3)))
    pen = ImageDraw.Draw(image)
    scale, offset = rng.uniform(0.8, 1.0), rng.uniform(-0.07, 0.07, 2)
    centres = {}
    for part, (x, y, radius) in _LAYOUT.items():
        colour, shape = appearance[part]
        centres[part] = 0.5 + (np.array([x, y]) - 0.5) * scale + offset + rng.normal(0, 0.012, 2)
        paint = np.clip(np.array(COLOURS[colour]) + rng.normal(0, 12, 3), 0, 255)
        corners = {"round": 24, "square": 4, "pointed": 3}[shape]
        reach = radius * scale * side * (1 if shape == "round" else 1.25)
        pen.regular_polygon(
            (*(centres[part] * side).tolist(), reach),
            corners,
            rotation=rng.uniform(-12, 12),
            fill=tuple((paint * 0.75 + 55 if sketch else paint).astype(int)),
            outline=tuple((paint * 0.5).astype(int)) if sketch else None,
            width=_OVERSAMPLING if sketch else 0,
        )
    return image.reduce(_OVERSAMPLING), np.array([centres[part] for part in PARTS])
