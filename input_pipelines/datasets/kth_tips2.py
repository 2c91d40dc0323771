"""KTH-TIPS2-b."""

from pathlib import Path

import numpy as np

from input_pipelines.datasets.builder import Builder, Catalogue, Example
from input_pipelines.datasets.raw_files import RawFile

_IMAGES = 4_752


class KthTips2(Builder):
    """KTH-TIPS2-b (Mallikarjuna, Targhi, Fritz, Hayman, Caputo and Eklundh).

    The attributes are the materials, one-hot.
    """

    RAW = (
        RawFile(
            "kth_tips2",
            "kth-tips2-b_col_200x200.tar",
            "https://www.csc.kth.se/cvap/databases/kth-tips/kth-tips2-b_col_200x200.tar",
            "KTH-TIPS2-b",
        ),
    )

    def catalogue(self, raw: dict[RawFile, Path]) -> Catalogue:
        root = raw[self.RAW[0]]
        paths = sorted(root.glob("*/sample_*/[!.]*.png"))
        materials, labels = np.unique([path.parts[-3] for path in paths], return_inverse=True)
        one_hot = np.eye(len(materials), dtype=int)
        examples = [
            Example(path.relative_to(root).as_posix(), path, int(label), attributes=one_hot[label])
            for path, label in zip(paths, labels, strict=True)
        ]
        names = materials.tolist()
        return Catalogue(names, examples, None, names, unnamed_missing=max(_IMAGES - len(paths), 0))
