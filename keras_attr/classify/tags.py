"""Tags in closed form: ridge regression, with a probability and a threshold for each tag.

Labels are `[images, tags]`: 1, 0, or −1 for unknown.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.optimize
import scipy.special

from keras_attr.classify.folds import Fold
from keras_attr.metrics.attributes import average_precisions
from keras_attr.words.tags import TagWords

# For features whose centred length is 1 on average.
_RIDGES = (3.0, 1.0, 0.3, 0.1)
_SLOPE_PRIOR = 0.3
# A lower threshold would favour F-measure further, by saying yes to nearly every image.
_LOWEST_THRESHOLD = 0.15


@dataclasses.dataclass(frozen=True)
class TagModel:
    """`features @ kernel + bias` is positive where a tag's probability passes its threshold."""

    kernel: np.ndarray
    bias: np.ndarray
    thresholds: np.ndarray
    ridge: float

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """As served: shifted, so that a half is each tag's threshold."""
        return scipy.special.expit(features @ self.kernel + self.bias)


@dataclasses.dataclass(frozen=True)
class TagCalibration:
    """A tag's probability is sigmoid(slope · score + offset)."""

    slopes: np.ndarray
    offsets: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray) -> "TagCalibration":
        """On held-out scores."""
        slopes, offsets = _platt(scores, labels)
        # The best threshold for F-measure is half of that F-measure (Lipton et al., 2014). Taking
        # it from the probabilities is steadier than trying thresholds on a few labels.
        ranked = -np.sort(-scipy.special.expit(slopes * scores + offsets), axis=0)
        said_yes = np.arange(1, len(ranked) + 1)[:, None]
        best_f = (2 * ranked.cumsum(axis=0) / (said_yes + ranked.sum(axis=0))).max(axis=0)
        return cls(slopes, offsets, np.maximum(best_f / 2, _LOWEST_THRESHOLD))

    def margins(self, scores: np.ndarray) -> np.ndarray:
        return self.slopes * scores + self.offsets - scipy.special.logit(self.thresholds)


class TagFitter:
    """Cross-validates on `folds`, which must hold out some images."""

    def __init__(
        self,
        features: np.ndarray,
        labels: np.ndarray,
        folds: Sequence[Fold],
        words: TagWords | None = None,
    ) -> None:
        self._words = words
        self._features, self._labels = features.astype(np.float64), labels
        self.held_out = np.concatenate([fold.held_out for fold in folds])
        self._fold_of = np.repeat(np.arange(len(folds)), [len(fold.held_out) for fold in folds])
        by_fold = [
            [
                self._features[fold.held_out] @ kernel + bias
                for kernel, bias in self._fit(fold.train)
            ]
            for fold in folds
        ]
        self._scores = np.concatenate(by_fold, axis=1)  # [ridges, held-out images, tags]
        self._chosen = self._choose(np.ones(len(self.held_out), bool))

    def held_out_margins(self) -> np.ndarray:
        """For `held_out`, each fold under the ridge and the thresholds that the others chose."""
        margins = np.zeros(self._scores.shape[1:])
        for fold in np.unique(self._fold_of):
            own = self._fold_of == fold
            ridge, calibration = self._choose(~own)
            margins[own] = calibration.margins(self._scores[ridge, own])
        return margins

    def model(self, rows: np.ndarray) -> TagModel:
        """Fitted on `rows`, and calibrated on all the folds."""
        ridge, calibration = self._chosen
        kernel, bias = self._fit(rows)[ridge]
        return TagModel(
            kernel * calibration.slopes,
            calibration.margins(bias),
            calibration.thresholds,
            _RIDGES[ridge],
        )

    def _choose(self, among: np.ndarray) -> tuple[int, TagCalibration]:
        labels = self._labels[self.held_out[among]]
        precisions = [np.nansum(average_precisions(labels, s[among])) for s in self._scores]
        ridge = int(np.argmax(precisions))
        return ridge, TagCalibration.fit(self._scores[ridge, among], labels)

    def _fit(self, rows: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
        """A kernel and a bias for each ridge. Scores are 0 for the mean image."""
        labels, centre = self._labels[rows], self._features[rows].mean(axis=0)
        known = labels >= 0
        frequencies = (labels == 1).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
        # An unknown label pulls neither way, which lets all tags share one decomposition.
        targets = np.where(known, labels - frequencies, 0)
        centred = self._features[rows] - centre
        prior = np.zeros((len(centre), labels.shape[1]))
        if self._words:
            prior = self._words.kernel(centred, targets)
        left, sizes, right = np.linalg.svd(centred, full_matrices=False)
        unit = np.square(sizes).sum() / len(rows) + 1e-12
        left_over = left.T @ np.where(known, targets - centred @ prior, 0)
        kernels = [
            prior + right.T * (sizes / (sizes**2 + ridge * unit)) @ left_over for ridge in _RIDGES
        ]
        return [(kernel, -centre @ kernel) for kernel in kernels]


def _platt(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One logistic regression a tag on its score, all at once, with Platt's smoothed targets."""
    positives, negatives = (labels == 1).sum(axis=0), (labels == 0).sum(axis=0)
    targets = np.where(labels == 1, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    spread, known = scores.std(axis=0) + 1e-6, labels >= 0
    standard = scores / spread

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        slopes, offsets = np.split(weights, 2)
        logits = slopes * standard + offsets
        errors = known * (scipy.special.expit(logits) - targets)
        value = np.sum(known * (np.logaddexp(0, logits) - targets * logits))
        # The pull on the offsets serves a tag with no known label, which then stays absent.
        value += (
            _SLOPE_PRIOR * np.sum((slopes - 1) ** 2) / 2 + 1e-3 * np.sum((offsets + 4) ** 2) / 2
        )
        for_slopes = (errors * standard).sum(axis=0) + _SLOPE_PRIOR * (slopes - 1)
        return value, np.concatenate([for_slopes, errors.sum(axis=0) + 1e-3 * (offsets + 4)])

    tags = scores.shape[1]
    # A negative slope can only be chance, and would turn the ranking round.
    bounds = [(0.05, None)] * tags + [(None, None)] * tags
    start = np.repeat([1.0, -4.0], tags)
    slopes, offsets = np.split(scipy.optimize.minimize(loss, start, jac=True, bounds=bounds).x, 2)
    return slopes / spread, offsets
