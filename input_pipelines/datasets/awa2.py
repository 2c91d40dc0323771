"""Animals with Attributes 2."""

from pathlib import Path

import numpy as np

from input_pipelines.datasets.builder import Catalogue, Example, lines, numbered
from input_pipelines.datasets.proposed_split import ZeroShotBuilder
from input_pipelines.datasets.raw_files import RawFile

_IMAGES = 37_322
_FIRST_NUMBER = 10_001


class Awa2(ZeroShotBuilder):
    """Animals with Attributes 2 (Lampert, Nickisch and Harmeling, 2009; Xian et al., 2018)."""

    SPLIT_NAME = "AWA2"
    RAW = (
        RawFile(
            "awa2",
            "AwA2-data.zip",
            "https://cvml.ista.ac.at/AwA2/AwA2-data.zip",
            "Animals_with_Attributes2",
        ),
    )

    def catalogue(self, raw: dict[RawFile, Path]) -> Catalogue:
        root = raw[self.RAW[0]]
        classes, attributes = numbered(root / "classes.txt"), numbered(root / "predicates.txt")
        binary = np.loadtxt(lines(root / "predicate-matrix-binary.txt"), dtype=int)
        examples, gaps = [], []
        for label, name in enumerate(classes):
            paths = list((root / "JPEGImages" / name).glob(f"{name}_*.jpg"))
            examples += [
                Example(f"{name}/{path.name}", path, label, attributes=binary[label])
                for path in paths
            ]
            # No file lists the images, but they are numbered in sequence.
            expected = {f"{name}_{_FIRST_NUMBER + n}.jpg" for n in range(max(len(paths), 1))}
            gaps += [f"{name}/{file}" for file in sorted(expected - {p.name for p in paths})]
        examples.sort(key=lambda example: example.name)
        absent = max(_IMAGES - len(examples), 0)
        catalogue = Catalogue(classes, examples, None, attributes, gaps[:absent])
        catalogue.unnamed_missing = absent - len(catalogue.missing)
        return self.with_split(catalogue, raw, attributes)
