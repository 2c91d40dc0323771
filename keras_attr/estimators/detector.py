"""A scikit-learn estimator that finds defects, from good images alone."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.metrics import roc_auc_score

from keras_attr import presets
from keras_attr.core.dataset import Dataset
from keras_attr.core.labels import Labels
from keras_attr.errors import UsageError
from keras_attr.estimators.base import ImageEstimator, files_of
from keras_attr.kinds import KINDS
from keras_attr.kinds.defects.fit import USUAL_SIZE
from keras_attr.kinds.defects.head import DEFECT, GOOD
from keras_attr.kinds.defects.threshold import (
    USUAL_FALSE_ALARMS,
    ExpectedAlarms,
    check_false_alarms,
)
from keras_attr.label_cells import flag_of
from keras_attr.names import content_digest
from keras_attr.preprocessing.sources import Images, content_of


class DefectDetector(ImageEstimator):
    """What `keras-attr run --task defects` fits on a folder, from images in memory or on disk.

        detector = DefectDetector().fit(good_images)
        print(detector.threshold_.sentence(), detector.predict(new_images))

    Args:
        false_alarms: the percentage of new good images that are to be flagged.
        recipe: all three fit the same model of defects.
        backbone, image_size, engine, cache_dir: as for `ImageClassifier`. The size is a tile's.

    Attributes:
        threshold_: how sure the rate of false alarms is, and which good images are `odd`.
    """

    _kinds = ("defects",)

    def __init__(
        self,
        backbone: str = presets.DEFAULT_BACKBONE,
        image_size: int = USUAL_SIZE,
        *,
        recipe: str = "tuned",
        false_alarms: float = USUAL_FALSE_ALARMS,
        engine: str = "auto",
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self.backbone = backbone
        self.image_size = image_size
        self.recipe = recipe
        self.false_alarms = false_alarms
        self.engine = engine
        self.cache_dir = cache_dir

    def fit(
        self, images: Images, y: Iterable[Any] | None = None, groups: Iterable[Any] | None = None
    ) -> Self:
        """Learns from the good images. Those whose `y` is 1 are defects, and only test it."""
        check_false_alarms(self.false_alarms)
        files, kind = files_of(images), KINDS["defects"]
        dataset = self._dataset(files, _labels_of(y, len(files)), groups)
        good, defective = (np.flatnonzero(dataset.labels.values == label) for label in (0, 1))
        if not len(good):
            raise UsageError("At least one good image is needed. Received none.")
        dataset = dataclasses.replace(dataset, train=good, test=defective)
        result = self._fit(dataset, kind, settings=kind.settings(float(self.false_alarms)))
        digests = [content_digest(content_of(file)) for file in files]
        first_row = {digest: row for row, digest in reversed(list(enumerate(digests)))}
        used = result.fit.good.digests[result.fit.bank.rows]
        rows = np.array([first_row[digest] for digest in used])
        self.threshold_ = result.fit.bank.threshold.numbered_as(rows)
        self.expected_ = ExpectedAlarms.of(self.threshold_)
        return self

    def partial_fit(self, images: Images, y: Iterable[Any] | None = None) -> Self:
        """Adds good images, as `teach` does. Once it is fitted, it refuses defective ones."""
        if not hasattr(self, "model_"):
            return self.fit(images, y)
        files, expected = files_of(images), self.expected_
        labels = _labels_of(y, len(files))
        self._teach(self._dataset(files, labels, groups=None, levels=self.model_.pipeline.levels))
        self.expected_ = expected
        return self

    def predict(self, images: Images) -> np.ndarray:
        """True for a defect."""
        return self._answer(images)["defect"]

    def defect_scores(self, images: Images) -> np.ndarray:
        """Higher for worse images. The threshold is at 1."""
        return self._answer(images)["defect_score"]

    def decision_function(self, images: Images) -> np.ndarray:
        """Positive for a defect."""
        return self.defect_scores(images) - 1

    def heat_maps(self, images: Images) -> np.ndarray:
        """`[N, H, W]`, in the scores' units. Each is a coarse grid over its whole image."""
        return self._answer(images)["heat_map"]

    def score(self, images: Images, y: Iterable[Any]) -> float:
        """The area under the ROC curve."""
        scores = self.defect_scores(images)
        return float(roc_auc_score(_labels_of(y, len(scores)).values, scores))

    def _grouped(self, dataset: Dataset, groups: Sequence[str | None] | None) -> Dataset:
        # Parts from one line follow each other and look like copies, and are none.
        return dataset.grouped(groups, joins_alike=False)


def _labels_of(y: Iterable[Any] | None, count: int) -> Labels:
    flags = [0.0] * count if y is None else [flag_of(cell) for cell in np.ravel(list(y))]
    if len(flags) != count or not set(flags) <= {0, 1}:
        raise UsageError(f"Give each of the {count} images a 1 for a defect or a 0, or give no y.")
    return Labels((GOOD, DEFECT), np.array(flags, int))
