"""Omniglot."""

import functools
from pathlib import Path

from PIL import Image

from input_pipelines.datasets.builder import Builder, Catalogue, Example, lines, png
from input_pipelines.datasets.raw_files import RawFile
from input_pipelines.image_set import TEST, TRAIN, VALIDATION

_IMAGE_SITE = "https://github.com/brendenlake/omniglot/raw/master/python"
_SPLIT_SITE = "https://github.com/jakesnell/prototypical-networks/raw/master/data/omniglot"
# As TFDS publishes them for the same addresses.
_SHA256 = {
    "images_background": "ad41ab679c8b5d90b271ef46be6987cc81211774a695c29dcc5367b2b26ee640",
    "images_evaluation": "1f61a8f3366785b057fc117d9228e78a16e3d976c8953b2a10fcc74cf0609cee",
}
_IMAGES = tuple(
    RawFile("omniglot", f"{name}.zip", f"{_IMAGE_SITE}/{name}.zip", name, sha256)
    for name, sha256 in _SHA256.items()
)
_SPLITS = {
    split: RawFile(
        "omniglot", file, f"{_SPLIT_SITE}/splits/vinyals/{file}", f"splits/vinyals/{file}"
    )
    for split, file in ((TRAIN, "train.txt"), (VALIDATION, "val.txt"), (TEST, "test.txt"))
}
_DRAWINGS = 20


class Omniglot(Builder):
    """Omniglot (Lake, Salakhutdinov and Tenenbaum, 2015), split as by Vinyals et al. (2016).

    Each of a character's four rotations is a class.
    """

    RAW = (*_IMAGES, *_SPLITS.values())

    def catalogue(self, raw: dict[RawFile, Path]) -> Catalogue:
        classes: list[str] = []
        examples, missing = [], []
        for split, listing in _SPLITS.items():
            for name in lines(raw[listing]):
                character, _, angle = name.rpartition("/rot")
                paths = [p for part in _IMAGES for p in (raw[part] / character).glob("[!.]*.png")]
                missing += [f"{name} (a drawing)"] * (_DRAWINGS - len(paths))
                for path in paths:
                    image = functools.partial(_rotated, path, int(angle))
                    examples.append(Example(f"{name}/{path.name}", image, len(classes), split))
                classes.append(name)
        return Catalogue(classes, examples, missing=missing)


def _rotated(path: Path, angle: int) -> bytes:
    with Image.open(path) as image:
        return png(image.rotate(angle))
