"""scikit-learn's own checks, with a picture in place of each row of their arrays."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import estimator_checks_generator
from sklearn.utils.validation import check_is_fitted, validate_data

from keras_attr import ImageClassifier, ImageRegressor

CANNOT_APPLY = {
    "check_sample_weight_equivalence_on_dense_data": "a repeated image counts once, on purpose",
    "check_methods_sample_order_invariance": "it wants 1e-7, and float32 rounds by the batch",
    "check_fit2d_1sample": "the refusal speaks of images, and not of samples",
}
SIDE = 28


class Drawn:
    """Draws each row as bars, before the estimator sees it."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(self._drawn(X, reset=True), y, sample_weight=sample_weight)

    def partial_fit(self, X, y, **more):
        if not hasattr(self, "model_"):
            return self.fit(X, y)
        return super().partial_fit(self._drawn(X, reset=False), y, **more)

    def _answer(self, X):
        check_is_fitted(self)
        return super()._answer(self._drawn(X, reset=False))

    def _drawn(self, X, reset):
        rows = validate_data(self, X, reset=reset, dtype=float)
        levels = (127.5 + 127 * np.tanh(((rows + 12.5) % 25 - 12.5) / 3)).astype(np.uint8)
        bars = levels[:, np.arange(SIDE * 3) * rows.shape[1] // (SIDE * 3)]
        return np.repeat(bars.reshape(-1, 3, SIDE).transpose(0, 2, 1)[:, None], SIDE, axis=1)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = True, False
        return tags


class DrawnClassifier(Drawn, ImageClassifier):
    pass


class DrawnRegressor(Drawn, ImageRegressor):
    pass


ESTIMATORS = [DrawnClassifier, DrawnRegressor]


def name_of(check):
    return getattr(check, "func", check).__name__


CHECKS = [
    pytest.param(cls, check, id=f"{cls.__name__}-{name_of(check)}")
    for cls in ESTIMATORS
    for _, check in estimator_checks_generator(cls())
    if name_of(check) not in CANNOT_APPLY
]


@pytest.mark.parametrize(("cls", "check"), CHECKS)
def test_it_passes(cls, check, dinov2):
    check(cls(dinov2, SIDE, parts=0))
