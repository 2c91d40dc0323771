"""Small sets of real images: sixteen with one class an image, and two with tags."""

import collections
import csv
import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from input_pipelines.folders import read_folder

EVERYDAY = ("waste", "products", "objects", "textures", "animals", "steel", "scenes", "birds")
OF_CLASSES = (
    *("road_signs", "colours", "land_use", "warblers"),
    *("hand_signs", "potato_leaves", "steel_sheets", "pet_breeds"),
    *EVERYDAY,
)
OF_TAGS = ("products", "safety_gear")
# No headline may quote these.
CHOSE_SETTINGS = {*OF_CLASSES[:4], *EVERYDAY[:5], "screw", "magnetic_tile", "circuit_board"}
CHOSE_SETTINGS |= {"clothes", "boxes/raccoons", "boxes/cars", "boxes/aquarium"}
CHOSE_SETTINGS |= {"masks/weeds", "masks/cracks"}
_IMAGES_A_CLASS = {"animals": 30, "objects": 20, "scenes": 20, "textures": 20}
_PRODUCTS, _FEWEST_PRODUCTS = 1200, 25


class Images(NamedTuple):
    """`labels` index `names`, or for tags have a column for each."""

    paths: list[Path]
    labels: np.ndarray
    names: list[str]
    groups: np.ndarray

    @property
    def rows(self) -> np.ndarray:
        return np.arange(len(self.paths))

    def files(self, rows: Iterable[int]) -> list[Path]:
        return [self.paths[row] for row in rows]


def data_folder() -> Path:
    return Path(os.environ["KERAS_ATTR_DATA"])


@functools.cache
def classified(name: str) -> Images:
    class_of = _class_of(name)
    paths = sorted(class_of)
    classes, labels = np.unique([class_of[path] for path in paths], return_inverse=True)
    return Images(paths, labels, classes.tolist(), digests(paths))


@functools.cache
def tagged(name: str) -> Images:
    """The products have the colours, genders and uses that 25 of them share."""
    if name == "products":
        rows = products()[:_PRODUCTS]
        tags = [
            (column, value)
            for column in ("baseColour", "gender", "usage")
            for value, count in collections.Counter(row[column] for row in rows).items()
            if count >= _FEWEST_PRODUCTS
        ]
        return tagged_products(rows, tags)
    folder = data_folder() / "field" / name
    images = read_folder(folder)
    assert images.attributes is not None
    paths = [folder / image for image in images.images]
    return Images(paths, images.attributes, list(images.attribute_names), images.groups)


def products() -> list[dict[str, str]]:
    return read_csv(data_folder() / "field/products/styles.csv")


def tagged_products(rows: list[dict[str, str]], tags: list[tuple[str, str]]) -> Images:
    """A tag is a column and a value."""
    paths = [_photograph_of(row) for row in rows]
    labels = np.array([[row[column] == value for column, value in tags] for row in rows], np.int8)
    names = [f"{column}: {value}" for column, value in tags]
    return Images(paths, labels, names, digests(paths))


def birds_folder() -> Path:
    return data_folder() / "cub/CUB_200_2011/images"


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def _class_of(name: str) -> dict[Path, str]:
    data = data_folder()
    if name in ("birds", "warblers"):
        unseen = (data / "xlsa17/data/CUB/testclasses.txt").read_text().split()
        if name == "birds":
            return _some_of_each([birds_folder() / bird for bird in unseen], 16)
        warblers = sorted(birds_folder().glob("*Warbler"))
        return _some_of_each([bird for bird in warblers if bird.name not in unseen][:12], 25)
    if name == "twenty_birds":
        unseen = (data / "xlsa17/data/CUB/testclasses.txt").read_text().split()
        return _some_of_each([birds_folder() / bird for bird in sorted(unseen)[::2][:20]], 60)
    if name in ("all_scenes", "all_textures"):
        folders = (data / "attribute_domains" / name.removeprefix("all_") / "images").iterdir()
        return _some_of_each(sorted(folders), 100)
    if name == "clothes":
        return _commonest("articleType", 10)
    if name == "genders":
        return _commonest("gender", 2)
    if name in _IMAGES_A_CLASS:
        folders = (data / "attribute_domains" / name / "images").iterdir()
        return _some_of_each(sorted(folders), _IMAGES_A_CLASS[name])
    if name == "steel":
        return {path: path.stem.rpartition("_")[0] for path in data.glob("field/steel/*.jpg")}
    if name == "waste":
        return _waste()
    if name == "products":
        return _article_types()
    if name == "colours":
        return _colours()
    return _some_of_each(sorted((data / "kinds" / name).iterdir()), 45)


def _waste() -> dict[Path, str]:
    return {
        table.parent / row["filename"]: name
        for table in data_folder().glob("field/waste/*/_classes.csv")
        for row in read_csv(table)
        for name, cell in row.items()
        if cell == "1"
    }


def _article_types() -> dict[Path, str]:
    rows = products()[:_PRODUCTS]
    counts = collections.Counter(row["articleType"] for row in rows)
    common = (row for row in rows if counts[row["articleType"]] >= _FEWEST_PRODUCTS)
    return {_photograph_of(row): row["articleType"] for row in common}


def _commonest(column: str, count: int) -> dict[Path, str]:
    """All products that have one of the column's commonest values."""
    rows = [row for row in products() if _photograph_of(row).exists()]
    commonest = dict(collections.Counter(row[column] for row in rows).most_common(count))
    return {_photograph_of(row): row[column] for row in rows if row[column] in commonest}


def _colours() -> dict[Path, str]:
    """The first 40 products of each of the eight commonest colours."""
    by_colour = collections.defaultdict(list)
    for row in products():
        if (path := _photograph_of(row)).exists():
            by_colour[row["baseColour"]].append(path)
    commonest = sorted(by_colour, key=lambda colour: -len(by_colour[colour]))[:8]
    return {path: colour for colour in commonest for path in by_colour[colour][:40]}


def _photograph_of(product: dict[str, str]) -> Path:
    return data_folder() / "field/products/images" / f"{product['id']}.jpg"


def _some_of_each(class_folders: list[Path], most: int) -> dict[Path, str]:
    rng, class_of = np.random.default_rng(0), dict[Path, str]()
    for folder in class_folders:
        paths = sorted(folder.iterdir())
        class_of |= {paths[row]: folder.name for row in rng.permutation(len(paths))[:most]}
    return class_of


def digests(paths: list[Path]) -> np.ndarray:
    return np.array([hashlib.sha256(path.read_bytes()).hexdigest() for path in paths])
