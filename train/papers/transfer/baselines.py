"""Logistic regression on the same features and labels, for transfer to be measured against."""

import numpy as np

from keras_attr.evaluation.logistic import logistic_regression, probabilities
from keras_attr.metrics.attributes import tag_metrics

# C, and whether classes are weighted. A few validation images often tie, and the first then wins,
# so the order matters: an unweighted model with a small C calls every rare attribute absent.
_SETTINGS = [(c, balance) for balance in (True, False) for c in (1.0, 0.1, 10.0, 0.01, 0.001)]


def logistic_baselines(
    features: np.ndarray,
    labels: np.ndarray,
    train: np.ndarray,
    validation: np.ndarray,
    test: np.ndarray,
) -> dict[str, float]:
    """Scores at C = 1, without and with class weights, and with what validation favours."""
    fitted = {s: logistic_regression(features[train], labels[train], *s) for s in _SETTINGS}

    def scores(setting: tuple[float, bool], on: np.ndarray) -> dict[str, float]:
        return tag_metrics(labels[on], probabilities([fitted[setting]], features[on]))

    reported = {
        "logistic": (1.0, False),
        "balanced_logistic": (1.0, True),
        "tuned_logistic": max(fitted, key=lambda s: scores(s, validation).get("f1", 0)),
    }
    return {
        f"{prefix}_{name}": score
        for prefix, setting in reported.items()
        for name, score in scores(setting, test).items()
    }
