"""A scikit-learn estimator that finds defects, from good images alone."""

import os
import re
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
from keras_attr.kinds.defects.names import label_for
from keras_attr.kinds.defects.threshold import (
    USUAL_FALSE_ALARMS,
    ExpectedAlarms,
    check_false_alarms,
)
from keras_attr.label_cells import flag_of
from keras_attr.names import content_digest
from keras_attr.preprocessing.sources import Images, content_of


class DefectDetector(ImageEstimator):
    """Flags images that differ from good ones, as `keras-attr run --task defects` does.

        detector = DefectDetector().fit(good_images)
        print(detector.threshold_.sentence(), detector.predict(new_images))

    The images and the other arguments are as for `ImageClassifier`.

    Args:
        false_alarms: the percentage of new good images that are to be flagged.
        find: in place of that, the percentage of the known defects that is to be found.
        recipe: all three fit the same model of defects.
        image_size: the side of a tile.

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
        find: float = 0.0,
        engine: str = "auto",
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self.backbone = backbone
        self.image_size = image_size
        self.recipe = recipe
        self.false_alarms = false_alarms
        self.find = find
        self.engine = engine
        self.cache_dir = cache_dir

    def fit(
        self, images: Images, y: Iterable[Any] | None = None, groups: Iterable[Any] | None = None
    ) -> Self:
        """Learns what good images look like, and any known defects.

        `y` is 0 or "good" for a good image, and 1 or the name of its kind for a defect. Without
        it, all the images are good.
        """
        check_false_alarms(self.false_alarms)
        files, kind = files_of(images), KINDS["defects"]
        dataset = self._dataset(files, _labels_of(y, len(files)), groups)
        if dataset.labels.values.all():
            raise UsageError("At least one good image is needed. Received none.")
        result = self._fit(
            dataset, kind, settings=kind.settings(float(self.false_alarms), self.find)
        )
        digests = [content_digest(content_of(file)) for file in files]
        first_row = {digest: row for row, digest in reversed(list(enumerate(digests)))}
        used = result.fit.good.digests[result.fit.bank.rows]
        rows = np.array([first_row[digest] for digest in used])
        self.threshold_ = result.fit.threshold.numbered_as(rows)
        self.expected_ = ExpectedAlarms.of(self.threshold_)
        return self

    def partial_fit(self, images: Images, y: Iterable[Any] | None = None) -> Self:
        """Adds good images and defective ones, as `teach` does."""
        if not hasattr(self, "model_"):
            return self.fit(images, y)
        files, expected = files_of(images), self.expected_
        labels = _labels_of(y, len(files))
        self._teach(self._dataset(files, labels, groups=None, levels=self.model_.pipeline.levels))
        self.expected_ = expected
        return self

    def predict(self, images: Images) -> np.ndarray:
        """Returns True for each image that has a defect."""
        return self._answer(images)["defect"]

    def defect_scores(self, images: Images) -> np.ndarray:
        """Returns each image's score, which is higher for worse ones. The threshold is at 1."""
        return self._answer(images)["defect_score"]

    def decision_function(self, images: Images) -> np.ndarray:
        """Returns a score that is positive for a defect."""
        return self.defect_scores(images) - 1

    def heat_maps(self, images: Images) -> np.ndarray:
        """Returns the score of each place, `[N, H, W]`, on a coarse grid over the whole image."""
        return self._answer(images)["heat_map"]

    def score(self, images: Images, y: Iterable[Any]) -> float:
        """The area under the ROC curve."""
        scores = self.defect_scores(images)
        return float(roc_auc_score(_labels_of(y, len(scores)).values > 0, scores))

    def _grouped(self, dataset: Dataset, groups: Sequence[str | None] | None) -> Dataset:
        # Parts from one line follow each other and look like copies, and are none.
        return dataset.grouped(groups, joins_alike=False)


def _labels_of(y: Iterable[Any] | None, count: int) -> Labels:
    cells = [0] * count if y is None else np.ravel(np.array(list(y), object))
    names = list(map(_label, cells))
    if len(names) != count or not all(names):
        raise UsageError(
            f"Give each of the {count} images a 0 if it is good, and a 1 or the name of its kind "
            "if it is a defect. Or give no y."
        )
    return Labels.of_classes(names, [GOOD])


def _label(cell: Any) -> str | None:
    if (flag := flag_of(cell)) in (0, 1):
        return DEFECT if flag else GOOD
    return (
        label_for(cell.strip()) if isinstance(cell, str) and re.search(r"[^\W\d]", cell) else None
    )
