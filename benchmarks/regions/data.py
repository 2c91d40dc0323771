"""The sets of boxes and masks, in the form that the estimators take, and draws from them."""

import functools
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.sets import data_folder
from input_pipelines.folders import read_folder

OF_BOXES = ("boxes/raccoons", "boxes/cars", "boxes/aquarium", "boxes/steel", "boxes/nuclei")
OF_MASKS = ("masks/weeds", "masks/cracks", "masks/white_cells", "masks/nuclei")
UNLABELLED = 255
_STROKE_SHARE, _STROKE_STEPS = 0.02, 12


class Annotated(NamedTuple):
    """`truths` has a list of boxes or a mask for each image, and `shown` its classes."""

    paths: list[Any]
    truths: list[Any]
    shown: np.ndarray
    names: list[str]

    def take(self, rows: np.ndarray) -> "Annotated":
        paths, truths = ([values[row] for row in rows] for values in self[:2])
        return Annotated(paths, truths, self.shown[rows], self.names)


@functools.cache
def train_and_test(name: str) -> tuple[Annotated, Annotated]:
    images = read_folder(folder := data_folder() / name)
    assert images.regions is not None
    paths, names = [folder / image for image in images.images], list(images.classes)
    truths = [
        np.asarray(regions) if "masks" in name else _boxes(regions, Image.open(path).size, names)
        for path, regions in zip(paths, images.regions, strict=True)
    ]
    shown = np.array([regions.amounts(len(names)) > 0 for regions in images.regions])
    everything = Annotated(paths, truths, shown, names)
    return everything.take(images.rows("train", "validation")), everything.take(images.rows("test"))


def drawn(images: Annotated, count: int, seed: int) -> Annotated:
    """Draws again until the images hold every class."""
    rng = np.random.default_rng(seed)
    while True:
        some = images.take(np.sort(rng.permutation(len(images.paths))[:count]))
        if (some.shown.any(axis=0) == images.shown.any(axis=0)).all():
            return some


def strokes_of(mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Keeps 2% of the pixels: wandering lines, in each class in turn, cut off at its edge."""
    strokes, side = np.full_like(mask, UNLABELLED), max(mask.shape)
    places = [np.argwhere(mask == label) for label in np.unique(mask[mask != UNLABELLED])]
    while True:
        for pixels in places:
            start = pixels[rng.integers(len(pixels))]
            angles = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.3, _STROKE_STEPS).cumsum()
            path = start[::-1] + side / 80 * np.stack([np.cos(angles), np.sin(angles)], 1).cumsum(0)
            line, points = Image.new("1", mask.shape[::-1]), [start[::-1], *path]
            ImageDraw.Draw(line).line(list(map(tuple, points)), 1, max(side // 120, 2))
            more = np.where(np.asarray(line) & (mask == mask[tuple(start)]), mask, strokes)
            if (more != UNLABELLED).mean() > _STROKE_SHARE:
                return strokes
            strokes = more


def _boxes(boxes: Any, size: tuple[int, int], names: list[str]) -> list[tuple]:
    edges = (boxes.edges * np.tile(size, 2)).tolist()
    return [(names[c], *box) for c, box in zip(boxes.classes, edges, strict=True) if c >= 0]
