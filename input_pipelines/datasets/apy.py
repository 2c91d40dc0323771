"""aPascal and aYahoo."""

import collections
import functools
from pathlib import Path

from PIL import Image

from input_pipelines.datasets.builder import Catalogue, Example, lines, png
from input_pipelines.datasets.proposed_split import ZeroShotBuilder
from input_pipelines.datasets.raw_files import RawFile

_SITE = "http://vision.cs.uiuc.edu/attributes"
_LABELS = RawFile(
    "apy",
    "attribute_data.tar.gz",
    f"{_SITE}/attribute_data.tar.gz",
    "attribute_data",
    reported_dead=True,
)
_PASCAL = RawFile(
    "apy",
    "VOCtrainval_14-Jul-2008.tar",
    "http://host.robots.ox.ac.uk/pascal/VOC/voc2008/VOCtrainval_14-Jul-2008.tar",
    "VOCdevkit/VOC2008/JPEGImages",
    images_only=True,
)
_YAHOO = RawFile(
    "apy",
    "ayahoo_test_images.tar.gz",
    f"{_SITE}/ayahoo_test_images.tar.gz",
    "ayahoo_test_images",
    images_only=True,
    reported_dead=True,
)


class Apy(ZeroShotBuilder):
    """aPascal and aYahoo (Farhadi, Endres, Hoiem and Forsyth, 2009). An example is one box."""

    SPLIT_NAME = "APY"
    RAW = (_LABELS, _PASCAL, _YAHOO)

    def catalogue(self, raw: dict[RawFile, Path]) -> Catalogue:
        root = raw[_LABELS]
        classes, attributes = lines(root / "class_names.txt"), lines(root / "attribute_names.txt")
        examples = []
        boxes: collections.Counter[str] = collections.Counter()
        for listing, images in (
            ("apascal_train", _PASCAL),
            ("apascal_test", _PASCAL),
            ("ayahoo_test", _YAHOO),
        ):
            for line in lines(root / f"{listing}.txt"):
                file, name, *words = line.split()
                numbers = [int(word) for word in words]
                path = raw.get(images, root / images.contains) / file
                boxes[file] += 1
                examples.append(
                    Example(
                        f"{file}#{boxes[file]}",
                        functools.partial(_crop, path, *numbers[:4]) if path.is_file() else path,
                        classes.index(name),
                        group=file,
                        attributes=numbers[4:],
                    )
                )
        return self.with_split(Catalogue(classes, examples, None, attributes), raw, attributes)


def _crop(path: Path, left: int, top: int, right: int, bottom: int) -> bytes:
    """Boxes count from 1 and include both ends. An empty one stands for the whole photograph."""
    with Image.open(path) as image:
        box = (
            max(left - 1, 0),
            max(top - 1, 0),
            min(right, image.width),
            min(bottom, image.height),
        )
        empty = box[2] - box[0] < 2 or box[3] - box[1] < 2
        return png((image if empty else image.crop(box)).convert("RGB"))
