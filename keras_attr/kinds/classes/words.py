"""Weighs the classes' words against their photographs."""

import dataclasses
from typing import NamedTuple

import numpy as np

from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.text_fusion import TextFusion, with_texts
from keras_attr.kinds.classes.validation import ValidationSet
from keras_attr.rows import class_means

# SigLIP's own inverse temperature is about 100. Words that fit that well get a weight of 15
# beside one photograph a class, and less beside more.
_USUAL_SHARPNESS, _MOST_SHARPNESS, _USUAL_WEIGHT, _FADING = 100.0, 150.0, 15.0, 0.75
# The mean of a few images lies further from the class's others than the mean of many.
_ONE_IMAGES_BIAS = 0.1
EXAMPLE_BIAS = tuple((count, _ONE_IMAGES_BIAS / count) for count in (1, 2, 3, 5, 10, 100))
# A class with only words scores this share of what an image usually does for its own photographs.
_NAMED_SHARE, _UNMEASURED_NAMED_BIAS = 0.7, 0.25


class Weight(NamedTuple):
    """Some names fit every image of a set better than others do. `centring` is the share of that
    lead which is taken off: in some sets it is a quirk of the names, and in others it is deserved.
    """

    value: float
    centring: float


@dataclasses.dataclass(frozen=True)
class Words:
    """`image_vectors` has a row an image, at unit length, and `texts` a row a class."""

    image_vectors: np.ndarray
    texts: np.ndarray
    labels: np.ndarray
    text_fusion: TextFusion

    def weight(self, train: np.ndarray, factor: float) -> Weight:
        """Fits the words' weight on `train`, which is fair since SigLIP never learned from it."""
        import scipy.optimize  # Slow to import.
        import scipy.special

        present, labels = np.unique(self.labels[train], return_inverse=True)
        texts = _USUAL_SHARPNESS * self.texts[present].astype(np.float64)
        scores, usual = self.image_vectors[train] @ texts.T, texts @ self._centre(train)
        right = np.arange(len(train)), labels

        def loss_and_slope(point: np.ndarray) -> tuple[float, list[float]]:
            (sharpness, centring), centred = point, scores - point[1] * usual
            log_guesses = scipy.special.log_softmax(sharpness * centred, axis=1)
            errors = np.exp(log_guesses)
            errors[right] -= 1
            return (sharpness**2 + (centring - 1) ** 2) / 2 - log_guesses[right].sum(), [
                sharpness + np.sum(errors * centred),
                centring - 1 - sharpness * errors.sum(axis=0) @ usual,
            ]

        bounds = [(0, _MOST_SHARPNESS / _USUAL_SHARPNESS), (0, 1)]
        sharpness, centring = scipy.optimize.minimize(
            loss_and_slope, [1, 0.5], jac=True, bounds=bounds
        ).x
        fading = np.mean(self._counts(train) ** -_FADING)
        return Weight(float(factor * _USUAL_WEIGHT * sharpness * fading), float(centring))

    def table(
        self, visual: ClassTable, train: np.ndarray, weight: Weight, named_bias: float
    ) -> ClassTable:
        """`visual` was fitted on `train`, and has zeros for a class without photographs."""
        has_photographs = visual.vectors.any(axis=1)
        usual = weight.value * weight.centring * self.texts @ self._centre(train)
        bias = _ONE_IMAGES_BIAS / self._counts(train) - (usual - usual[has_photographs].mean())
        bias = np.where(has_photographs, bias, named_bias).astype(np.float32)
        return ClassTable(with_texts(visual.vectors, self.texts, weight.value), bias)

    def _counts(self, train: np.ndarray) -> np.ndarray:
        return np.bincount(self.labels[train], minlength=len(self.texts)).clip(1)

    def _centre(self, train: np.ndarray) -> np.ndarray:
        return class_means(self.image_vectors[train], self.labels[train]).mean(axis=0)


def named_bias_of(visual: list[ValidationSet]) -> float:
    """Returns the bias of a class with only words, from held-out images' visual scores."""
    cosines = [np.sum(fold.embeddings * fold.table.vectors[fold.labels], axis=1) for fold in visual]
    return (
        float(_NAMED_SHARE * np.concatenate(cosines).mean()) if cosines else _UNMEASURED_NAMED_BIAS
    )
