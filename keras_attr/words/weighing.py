"""Weighs the classes' words against their photographs."""

import dataclasses

import numpy as np
import scipy.optimize
import scipy.special

from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.exam import Exam
from keras_attr.rows import class_means
from keras_attr.words.trust import with_texts

# SigLIP's own inverse temperature is about 100. Words that fit that well get a weight of 10
# beside one photograph a class, and less beside more.
_USUAL_SHARPNESS, _MOST_SHARPNESS, _WEIGHT_A_SHARPNESS, _FADING = 100.0, 150.0, 0.1, 0.75
# The mean of a few images lies further from the class's others than the mean of many.
_ONE_IMAGES_BIAS = 0.1
EXAMPLE_BIAS = tuple((count, _ONE_IMAGES_BIAS / count) for count in (1, 2, 3, 5, 10, 100))
# A class with only words scores this share of what an image usually does for its own photographs.
_NAMED_SHARE, _UNMEASURED_NAMED_BIAS = 0.7, 0.25


@dataclasses.dataclass(frozen=True)
class Words:
    """`readings` has a row an image and `texts` a row a class, the photographed classes first."""

    readings: np.ndarray
    texts: np.ndarray
    labels: np.ndarray

    def weight(self, train: np.ndarray) -> float:
        """SigLIP has not learned from these images, so they test the words as they are."""
        present, labels = np.unique(self.labels[train], return_inverse=True)
        scores = (self.readings[train] - self._centre(train)) @ self.texts[present].T
        right = scores[np.arange(len(train)), labels].sum()

        def loss(sharpness: float) -> float:
            misfit = scipy.special.logsumexp(sharpness * scores, axis=1).sum() - sharpness * right
            return float(misfit + (sharpness / _USUAL_SHARPNESS) ** 2 / 2)

        sharpness = scipy.optimize.minimize_scalar(loss, bounds=(0, _MOST_SHARPNESS)).x
        return float(_WEIGHT_A_SHARPNESS * sharpness * np.mean(self._counts(train) ** -_FADING))

    def table(
        self, looks: ClassTable, train: np.ndarray, weight: float, named_bias: float
    ) -> ClassTable:
        """All classes, from a table of the photographed ones that was fitted on `train`."""
        vectors = np.pad(looks.vectors, ((0, len(self.texts) - len(looks.vectors)), (0, 0)))
        has_looks = vectors.any(axis=1)
        # Some names fit every image of a set better than others do, which says nothing of any one.
        usual = self.texts @ self._centre(train)
        bias = _ONE_IMAGES_BIAS / self._counts(train) - weight * (usual - usual[has_looks].mean())
        bias = np.where(has_looks, bias, named_bias).astype(np.float32)
        return ClassTable(with_texts(vectors, self.texts, weight), bias)

    def _counts(self, train: np.ndarray) -> np.ndarray:
        return np.bincount(self.labels[train], minlength=len(self.texts)).clip(1)

    def _centre(self, train: np.ndarray) -> np.ndarray:
        return class_means(self.readings[train], self.labels[train]).mean(axis=0)


def named_bias_of(looks: list[Exam]) -> float:
    """From held-out images before the photographs alone."""
    own = [np.sum(exam.embeddings * exam.table.vectors[exam.labels], axis=1) for exam in looks]
    return float(_NAMED_SHARE * np.concatenate(own).mean()) if own else _UNMEASURED_NAMED_BIAS
