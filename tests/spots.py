"""Synthetic images of red and blue spots, with their boxes and masks."""

import json
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

NAMES = ["background", "red", "blue"]
_COLOURS = [None, (220, 40, 40), (40, 60, 220)]
_CELL = 30


class Spotted(NamedTuple):
    picture: Image.Image
    boxes: list
    mask: np.ndarray


def spotted(seed, size=(150, 90)):
    rng, mask, boxes = np.random.default_rng(seed), Image.new("L", size), []
    picture = Image.fromarray(rng.integers(140, 190, (*size[::-1], 3), np.uint8))
    cells = rng.permutation(list(np.ndindex(size[0] // _CELL, size[1] // _CELL)))
    for number, cell in enumerate(cells[: rng.integers(3, 7)]):
        label, corner = 1 + number % 2, _CELL * cell + rng.integers(0, 8, 2)
        box = [*corner.tolist(), *(corner + rng.integers(14, 21, 2)).tolist()]
        for target, fill in ((picture, _COLOURS[label]), (mask, label)):
            ImageDraw.Draw(target).ellipse(np.subtract(box, [0, 0, 1, 1]).tolist(), fill)
        boxes.append((NAMES[label], *box))
    return Spotted(picture, boxes, np.asarray(mask))


def write_spots(folder, kind, seeds, size=(150, 90)):
    """Writes LabelMe's boxes, or masks. Returns the images' paths."""
    (images := folder / "images").mkdir(parents=True)
    for seed in seeds:
        picture, boxes, mask = spotted(seed, size)
        picture.save(images / f"{seed}.png")
        if kind == "masks":
            (folder / "masks").mkdir(exist_ok=True)
            Image.fromarray(mask).save(folder / f"masks/{seed}.png")
            (folder / "classes.txt").write_text("\n".join(NAMES))
        else:
            shapes = [
                {"label": name, "shape_type": "rectangle", "points": [box[:2], box[2:]]}
                for name, *box in boxes
            ]
            about = {"imagePath": f"{seed}.png", "imageWidth": size[0], "imageHeight": size[1]}
            (images / f"{seed}.json").write_text(json.dumps(about | {"shapes": shapes}))
    return [images / f"{seed}.png" for seed in seeds]
