"""Standardising features, and logistic regression on them."""

import dataclasses
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from keras_attr.heads.embedding import sigmoid

# A kernel `[D, K]` and a bias `[K]`.
Linear = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Scaler:
    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> "Scaler":
        deviation = features.std(axis=0, dtype=np.float32)
        # The floor keeps a feature that few images show from being blown up.
        floor = 0.1 * deviation.mean() + 1e-6
        return cls(features.mean(axis=0, dtype=np.float32), np.maximum(deviation, floor))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) / self.deviation

    def absorbed(self, linear: Linear) -> Linear:
        """Folds the scaling into a classifier, so that it takes raw features."""
        kernel = linear[0] / self.deviation[:, None]
        return kernel, linear[1] - self.mean @ kernel


def probabilities(members: list[Linear], features: np.ndarray) -> np.ndarray:
    """Returns the mean of the members' probabilities."""
    features = features.astype(np.float32)
    return np.mean([sigmoid(features @ k + b) for k, b in members], axis=0)


def predicted(members: list[Linear], features: np.ndarray) -> np.ndarray:
    return probabilities(members, features) > 0.5


def logistic_regression(
    features: np.ndarray, labels: np.ndarray, c: float = 1.0, balance: bool = False
) -> Linear:
    """Fits one classifier an attribute, on its labelled rows. The result takes raw features."""
    scaler = Scaler.fit(features)
    scaled = scaler(features)
    columns, twins = np.unique(labels, axis=1, return_inverse=True)
    kernel, bias = np.zeros((features.shape[1], columns.shape[1])), np.zeros(columns.shape[1])
    for index, column in enumerate(columns.T):
        positives, negatives = (column == 1).sum(), (column == 0).sum()
        if positives and negatives:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model = LogisticRegression(C=c, class_weight="balanced" if balance else None)
                fitted = model.fit(scaled[column >= 0], column[column >= 0])
            kernel[:, index], bias[index] = fitted.coef_[0], fitted.intercept_[0]
        else:
            bias[index] = np.log((positives + 0.5) / (negatives + 0.5))
    return scaler.absorbed((kernel[:, twins.ravel()], bias[twins.ravel()]))
