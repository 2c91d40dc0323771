"""Eight small sets of real images, with one class an image."""

import collections
import csv
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from input_pipelines.image_set import TRAIN, ImageSet
from keras_attr.names import content_digest

# Settings were chosen on these, and the others only report. All but the last also chose how words,
# unlabelled images and copies are treated.
FOR_CHOOSING = ("waste", "products", "objects", "textures", "animals")
_IMAGES_A_CLASS = {"animals": 30, "objects": 20, "scenes": 20, "textures": 20}


class SmallSet(NamedTuple):
    paths: list[Path]
    labels: np.ndarray
    classes: list[str]


def data_folder() -> Path:
    return Path(os.environ["KERAS_ATTR_DATA"])


def small_sets() -> dict[str, SmallSet]:
    data = data_folder()
    field, birds = data / "field", data / "cub/CUB_200_2011/images"
    unseen_birds = (data / "xlsa17/data/CUB/testclasses.txt").read_text().split()
    labelled = {
        "waste": _waste(field / "waste"),
        "steel": {path: path.stem.rpartition("_")[0] for path in field.glob("steel/*.jpg")},
        "products": _products(field / "products"),
        **{
            name: _some_of_each(
                sorted((data / "attribute_domains" / name / "images").iterdir()), most
            )
            for name, most in _IMAGES_A_CLASS.items()
        },
        "birds": _some_of_each([birds / name for name in unseen_birds], 16),
    }
    return {name: _numbered(class_of) for name, class_of in labelled.items()}


def image_set(small: SmallSet) -> ImageSet:
    """As a run would read it from a folder, with every image in training."""
    digests = np.array([content_digest(path.read_bytes()) for path in small.paths], object)
    return ImageSet(
        name="small",
        read=lambda row: small.paths[row].read_bytes(),
        images=np.array([str(path) for path in small.paths], object),
        digests=digests,
        labels=small.labels,
        splits=np.full(len(digests), TRAIN, object),
        groups=digests,
        classes=tuple(small.classes),
        is_folder=True,
    )


def _rows(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _waste(folder: Path) -> dict[Path, str]:
    return {
        table.parent / row["filename"]: name
        for table in folder.glob("*/_classes.csv")
        for row in _rows(table)
        for name, cell in row.items()
        if cell == "1"
    }


def _products(folder: Path) -> dict[Path, str]:
    """The article types with 25 images or more among the first 1,200 rows."""
    rows = _rows(folder / "styles.csv")[:1200]
    counts = collections.Counter(row["articleType"] for row in rows)
    return {
        folder / "images" / f"{row['id']}.jpg": row["articleType"]
        for row in rows
        if counts[row["articleType"]] >= 25
    }


def _some_of_each(class_folders: list[Path], most: int) -> dict[Path, str]:
    rng, class_of = np.random.default_rng(0), dict[Path, str]()
    for folder in class_folders:
        paths = sorted(folder.iterdir())
        class_of |= {paths[at]: folder.name for at in rng.permutation(len(paths))[:most]}
    return class_of


def _numbered(class_of: dict[Path, str]) -> SmallSet:
    paths = sorted(class_of)
    classes, labels = np.unique([class_of[path] for path in paths], return_inverse=True)
    return SmallSet(paths, labels, classes.tolist())
