"""Tells an image that is unlike every class.

The test uses the backbone's summary and not the class scores: a head that was trained on birds
alone maps any image to some bird, while the backbone keeps other things far away.
"""

import numpy as np

from keras_attr.classify.class_table import ClassTable
from keras_attr.rows import unit_rows

UNKNOWN_SHARE = 0.05


def anchors_of(summaries: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each photographed class's mean summary, at unit length."""
    return ClassTable.of_means(unit_rows(summaries), labels, "cosine").vectors


def familiarity(summaries: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Each summary's best cosine with an anchor."""
    table = ClassTable(anchors, np.zeros(len(anchors), np.float32))
    return table.best(unit_rows(summaries))[1]


def fit_threshold(familiar: np.ndarray) -> float | None:
    """What flags `UNKNOWN_SHARE` of images with this familiarity, which shaped no anchor."""
    if not len(familiar):
        return None
    if len(familiar) >= 1 / UNKNOWN_SHARE:
        return float(np.quantile(familiar, UNKNOWN_SHARE))
    # Too few for that quantile, so stay well below the worst of them.
    return float(familiar.min() - abs(familiar.min()) / 2)
