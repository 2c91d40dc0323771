"""A scikit-learn estimator of numbers."""

import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import scipy
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array, column_or_1d

from keras_attr import presets
from keras_attr.core.labels import Labels
from keras_attr.errors import UsageError
from keras_attr.estimators.base import ImageEstimator, seed_of
from keras_attr.kinds import KINDS
from keras_attr.kinds.numbers.head import errors
from keras_attr.label_cells import is_blank
from keras_attr.preprocessing.sources import Images


class ImageRegressor(RegressorMixin, ImageEstimator):
    """Estimates a number for each image, as `keras-attr run --task numbers` does.

        model = ImageRegressor().fit(paths, grams)
        print(model.expected_.sentence(), model.predict(new_paths))
        low, high = model.predict_interval(new_paths).T

    The images and the other arguments are as for `ImageClassifier`.

    Args:
        period: the numbers go round a circle of this length, as a dial's or an angle's do.

    Attributes:
        expected_: the mean absolute error by cross-validation, with its interval.
    """

    _kinds = ("numbers",)

    def __init__(
        self,
        backbone: str = presets.DEFAULT_BACKBONE,
        image_size: int = presets.DEFAULT_IMAGE_SIZE,
        *,
        recipe: str = "tuned",
        period: float | None = None,
        parts: int = 4,
        engine: str = "auto",
        cache_dir: str | os.PathLike[str] | None = None,
        random_state: int = 0,
    ) -> None:
        self.backbone = backbone
        self.image_size = image_size
        self.recipe = recipe
        self.period = period
        self.parts = parts
        self.engine = engine
        self.cache_dir = cache_dir
        self.random_state = random_state

    def fit(
        self,
        images: Images,
        y: Any,
        groups: Iterable[Any] | None = None,
        sample_weight: Iterable[float] | None = None,
    ) -> Self:
        """Learns the number `y` of each image, and scores itself by cross-validation.

        Images of one of the `groups`, such as a patient, are never held out from each other.
        """
        dataset = self._dataset(images, _labels_of(y), groups, sample_weight)
        kind, seed = KINDS["numbers"], seed_of(self.random_state)
        settings = kind.settings(float(self.period or 0))
        self._fit(
            dataset, kind, parts=int(self.parts), settings=settings, seed=seed, parts_seed=seed
        )
        return self

    def partial_fit(
        self,
        images: Images,
        y: Any,
        groups: Iterable[Any] | None = None,
        sample_weight: Iterable[float] | None = None,
    ) -> Self:
        """Adds images, as `teach` does. One that it has already takes the new number."""
        if not hasattr(self, "model_"):
            return self.fit(images, y, groups, sample_weight)
        levels = self.model_.pipeline.levels
        self._teach(self._dataset(images, _labels_of(y), groups, sample_weight, levels))
        return self

    def predict(self, images: Images) -> np.ndarray:
        """Returns each image's estimate."""
        return self._answer(images)["value"]

    def predict_interval(self, images: Images) -> np.ndarray:
        """`[N, 2]`: the ends of each 90% interval. On a circle they may pass the period's ends."""
        answer = self._answer(images)
        return np.column_stack([answer["low"], answer["high"]])

    def score(self, images: Images, y: Any, sample_weight: Any = None) -> float:
        """R², with errors taken the shorter way round on a circle."""
        if not self.period:
            return super().score(images, y, sample_weight)
        numbers = _labels_of(y).values
        mean = scipy.stats.circmean(numbers, self.period)
        squares = (
            errors(numbers, guess, self.period) ** 2 for guess in (self.predict(images), mean)
        )
        left_over, total = (np.average(values, weights=sample_weight) for values in squares)
        return float(1 - left_over / total)


def _labels_of(y: Any) -> Labels:
    if y is None:
        raise UsageError("This estimator requires y to be passed, but the target y is None.")
    name = getattr(y, "name", None) or next(iter(getattr(y, "columns", ())), "value")
    cells = column_or_1d(np.asarray(y, object), warn=isinstance(y, np.ndarray))
    numbers = [np.nan if is_blank(cell) else cell for cell in cells]
    return Labels((str(name),), check_array(numbers, dtype=float, ensure_2d=False, input_name="y"))
