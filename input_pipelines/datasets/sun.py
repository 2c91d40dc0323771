"""The SUN attribute database."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from input_pipelines.datasets.builder import Catalogue, Example
from input_pipelines.datasets.proposed_split import ZeroShotBuilder
from input_pipelines.datasets.raw_files import RawFile
from keras_attr.core.labels import UNKNOWN

_SITE = "https://cs.brown.edu/~gmpatter/Attributes"
_LABELS = RawFile(
    "sun", "SUNAttributeDB.tar.gz", f"{_SITE}/SUNAttributeDB.tar.gz", "SUNAttributeDB"
)
_IMAGES = RawFile(
    "sun", "SUNAttributeDB_Images.tar.gz", f"{_SITE}/SUNAttributeDB_Images.tar.gz", "images"
)


class Sun(ZeroShotBuilder):
    """SUN attributes (Patterson and Hays, 2012)."""

    SPLIT_NAME = "SUN"
    RAW = (_LABELS, _IMAGES)

    def catalogue(self, raw: dict[RawFile, Path]) -> Catalogue:
        def field(filename: str, name: str) -> Any:
            with (raw[_LABELS] / filename).open("rb") as file:
                return scipy.io.loadmat(file, simplify_cells=True)[name]

        names = field("images.mat", "images")
        attributes = list(field("attributes.mat", "attributes"))
        shares = field("attributeLabels_continuous.mat", "labels_cv")
        # Of three votes, two make an attribute present, none absent, and one unknown.
        binary = np.select([shares > 0.5, shares == 0], [1, 0], UNKNOWN)
        class_names = ["_".join(name.split("/")[1:-1]) for name in names]
        classes, labels = np.unique(class_names, return_inverse=True)
        examples = [
            Example(name, raw[_IMAGES] / name, int(label), attributes=row)
            for name, label, row in zip(names, labels, binary, strict=True)
        ]
        examples.sort(key=lambda example: example.name)
        catalogue = Catalogue(classes.tolist(), examples, None, attributes)
        return self.with_split(catalogue, raw, attributes)
