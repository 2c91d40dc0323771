"""Tells an image that is unlike every class.

The test uses the backbone's summary and not the class scores: a head that was trained on birds
alone maps any image to some bird, while the backbone keeps other things far away.
"""

import dataclasses

import numpy as np

from keras_attr.classify.class_table import ClassTable
from keras_attr.rows import unit_rows

UNKNOWN_SHARE = 0.05


@dataclasses.dataclass(frozen=True)
class Familiarity:
    anchors: np.ndarray  # Each photographed class's mean summary, at unit length.
    threshold: float | None = None  # An image whose best cosine is lower is unknown.

    @classmethod
    def of(
        cls, summaries: np.ndarray, labels: np.ndarray, threshold: float | None = None
    ) -> "Familiarity":
        return cls(ClassTable.of_means(unit_rows(summaries), labels, "cosine").vectors, threshold)

    def fit_threshold(self, summaries: np.ndarray) -> float | None:
        """What flags `UNKNOWN_SHARE` of these familiar images, which shaped no anchor."""
        if not len(summaries):
            return None
        nearest = self._nearest(summaries)
        if len(nearest) >= 1 / UNKNOWN_SHARE:
            return float(np.quantile(nearest, UNKNOWN_SHARE))
        # Too few for that quantile, so stay well below the worst of them.
        return float(nearest.min() - abs(nearest.min()) / 2)

    def percent_flagged(self, summaries: np.ndarray) -> float:
        if self.threshold is None:
            return 0.0
        return float(100 * np.mean(self._nearest(summaries) < self.threshold))

    def _nearest(self, summaries: np.ndarray) -> np.ndarray:
        table = ClassTable(self.anchors, np.zeros(len(self.anchors), np.float32))
        return table.best(unit_rows(summaries))[1]
