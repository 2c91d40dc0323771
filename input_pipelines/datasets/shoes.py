"""Shoes. Written to a description of the format, and untried on the real file."""

from pathlib import Path

import numpy as np
import scipy.io

from input_pipelines.datasets.builder import Builder, Catalogue, Example
from input_pipelines.datasets.raw_files import RawFile


class Shoes(Builder):
    """Shoes (Kovashka, Parikh and Grauman).

    The file ranks the classes on each attribute; an attribute is present in the upper half.
    """

    RAW = (RawFile("shoes", "shoes_attributes.mat", None),)

    def catalogue(self, raw: dict[RawFile, Path]) -> Catalogue:
        path = raw[self.RAW[0]]
        labels = scipy.io.loadmat(path, simplify_cells=True)
        orders = labels["orders"].astype(float)
        present = (orders > np.median(orders, axis=1, keepdims=True)).T.astype(int)
        found = {image.name: image for image in sorted(path.parent.rglob("img_womens_*.jpg"))}
        examples = [
            Example(name, found.get(name, path.parent / name), label, attributes=present[label])
            for name, label in zip(
                labels["im_names"], labels["class_labels"].astype(int) - 1, strict=True
            )
        ]
        return Catalogue(
            list(labels["class_names"]), examples, None, list(labels["attribute_names"])
        )
