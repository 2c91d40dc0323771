"""The zero-shot splits of Xian, Lampert, Schiele and Akata (2018)."""

from pathlib import Path
from typing import ClassVar

import numpy as np
import scipy.io

from input_pipelines.datasets.builder import Builder, Catalogue, class_table, lines
from input_pipelines.datasets.raw_files import RawFile
from input_pipelines.image_set import TEST, TRAIN, VALIDATION
from keras_attr.errors import InputError

XLSA17 = RawFile(
    "xlsa17", "xlsa17.zip", "https://datasets.d2.mpi-inf.mpg.de/xian/xlsa17.zip", "data"
)


class ZeroShotBuilder(Builder):
    SPLIT_NAME: ClassVar[str]

    @classmethod
    def raw_files(cls, split_classes: bool) -> tuple[RawFile, ...]:
        return (*cls.RAW, XLSA17) if split_classes else cls.RAW

    def with_split(
        self, catalogue: Catalogue, raw: dict[RawFile, Path], attribute_names: list[str]
    ) -> Catalogue:
        """Adds the split and class attributes. The examples must be in the split's own order."""
        if XLSA17 not in raw:
            return catalogue
        folder = raw[XLSA17] / self.SPLIT_NAME
        with (folder / "att_splits.mat").open("rb") as file:
            split = scipy.io.loadmat(file, simplify_cells=True)
        # The arrays are uint16, and count from 1.
        trainval, seen, unseen = (
            split[f"{name}_loc"].astype(np.int64) - 1
            for name in ("trainval", "test_seen", "test_unseen")
        )
        examples, expected = catalogue.examples, len(trainval) + len(seen) + len(unseen)
        if len(examples) != expected:
            raise InputError(
                f"The proposed split of {self.SPLIT_NAME} goes by position among {expected:,} "
                f"images. With {len(examples):,} it cannot be known, even under --allow-missing."
            )
        # Some releases' own train_loc and val_loc include test images.
        validation_classes = set(lines(folder / "valclasses1.txt"))
        for row in trainval:
            held_out = catalogue.classes[examples[row].label] in validation_classes
            examples[row].split = VALIDATION if held_out else TRAIN
        for row in (*seen, *unseen):
            examples[row].split = TEST
        table = class_table(split["allclasses_names"], attribute_names, split["original_att"].T)
        catalogue.class_attributes = {name: table[name] for name in catalogue.classes}
        return catalogue
