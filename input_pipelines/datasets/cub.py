"""CUB-200-2011."""

from pathlib import Path

import numpy as np
from PIL import Image

from input_pipelines.datasets.builder import Catalogue, Example, numbered
from input_pipelines.datasets.proposed_split import ZeroShotBuilder
from input_pipelines.datasets.raw_files import RawFile


class Cub(ZeroShotBuilder):
    """Caltech-UCSD Birds-200-2011 (Wah, Branson, Welinder, Perona and Belongie, 2011)."""

    SPLIT_NAME = "CUB"
    RAW = (
        RawFile(
            "cub",
            "CUB_200_2011.tgz",
            "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz",
            "CUB_200_2011",
            "0c685df5597a8b24909f6a7c9db6d11e008733779a671760afef78feb49bf081",
        ),
    )

    def catalogue(self, raw: dict[RawFile, Path]) -> Catalogue:
        root = raw[self.RAW[0]]
        classes, names = numbered(root / "classes.txt"), numbered(root / "images.txt")
        with (root / "parts" / "part_locs.txt").open() as file:
            parts = np.loadtxt(file).reshape(len(names), -1, 5)
        examples = []
        for name, located in zip(names, parts, strict=True):
            path = root / "images" / name
            keypoints = np.where(located[:, 4:] > 0, located[:, 2:4], np.nan)
            if path.is_file() and path.stat().st_size:
                with Image.open(path) as image:
                    keypoints /= image.size
            label = classes.index(name.partition("/")[0])
            examples.append(Example(name, path, label, keypoints=keypoints.ravel()))
        # The split counts through the sorted paths, not through images.txt.
        examples.sort(key=lambda example: example.name)

        # The archive holds this file beside its folder, and people often move it inside.
        places = [folder / "attributes.txt" for folder in (root, root / "attributes", root.parent)]
        attributes = numbered(next((path for path in places if path.exists()), places[-1]))
        return self.with_split(Catalogue(classes, examples), raw, attributes)
