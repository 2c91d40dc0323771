"""miniImageNet."""

import csv
from pathlib import Path

from input_pipelines.datasets.builder import Builder, Catalogue, Example, lines
from input_pipelines.datasets.raw_files import RawFile
from input_pipelines.image_set import TEST, TRAIN, VALIDATION

_IMAGES = RawFile("mini_imagenet", "images.zip", None, "images")
_SPLITS = {
    split: RawFile("mini_imagenet", file, None)
    for split, file in ((TRAIN, "train.csv"), (VALIDATION, "val.csv"), (TEST, "test.csv"))
}


class MiniImagenet(Builder):
    """miniImageNet (Vinyals et al., 2016), split by Ravi and Larochelle (2017).

    ImageNet's terms allow no public download.
    """

    RAW = (_IMAGES, *_SPLITS.values())

    def catalogue(self, raw: dict[RawFile, Path]) -> Catalogue:
        listed = [
            (row["filename"], row["label"], split)
            for split, listing in _SPLITS.items()
            for row in csv.DictReader(lines(raw[listing]))
        ]
        classes = sorted({label for _, label, _ in listed})
        examples = [
            Example(name, raw[_IMAGES] / name, classes.index(label), split)
            for name, label, split in listed
        ]
        return Catalogue(classes, examples)
