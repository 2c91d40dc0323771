"""The classes of a zero-shot model, as vectors."""

import dataclasses

import numpy as np

from input_pipelines.image_set import ImageSet
from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.class_vectors import ClassVectorTransform


@dataclasses.dataclass(frozen=True)
class DescribedClasses:
    """Every class's vector, under a transform that only the seen classes shaped."""

    seen: np.ndarray
    transform: ClassVectorTransform
    vectors: np.ndarray

    @classmethod
    def fit(cls, images: ImageSet, rows: np.ndarray, kind: str) -> "DescribedClasses":
        table = images.class_attributes or {}
        seen = np.isin(np.arange(len(images.classes)), images.labels[rows])
        names = [images.classes[label] for label in np.flatnonzero(seen)]
        transform = ClassVectorTransform.fit({name: table[name] for name in names}, kind, table)
        return cls.under(transform, images, seen)

    @classmethod
    def under(
        cls, transform: ClassVectorTransform, images: ImageSet, seen: np.ndarray
    ) -> "DescribedClasses":
        table = images.class_attributes or {}
        return cls(seen, transform, transform({name: table[name] for name in images.classes}))

    def table(self, among: np.ndarray | slice = slice(None)) -> ClassTable:
        return ClassTable(self.vectors[among], np.zeros(len(self.vectors[among]), np.float32))
