"""The plain baselines: what a few lines of scikit-learn do with the backbone's summary."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from keras_attr.evaluation.folds import Fold, held_out_of
from keras_attr.evaluation.logistic import logistic_regression, probabilities
from keras_attr.metrics.attributes import tag_metrics
from keras_attr.rows import unit_rows


def plain_classes(summaries: np.ndarray, labels: np.ndarray, fold: Fold) -> np.ndarray:
    """Logistic regression's answers for the held-out rows."""
    if len(np.unique(labels[fold.train])) < 2:
        return np.full(len(fold.held_out), labels[fold.train[0]])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        # With an image or two a class, it suspects that the labels are no classes.
        warnings.filterwarnings("ignore", "The number of unique classes")
        model = LogisticRegression(max_iter=1000).fit(summaries[fold.train], labels[fold.train])
    return model.predict(summaries[fold.held_out])


def plain_attributes(summaries: np.ndarray, targets: np.ndarray, fold: Fold) -> np.ndarray:
    """Predicts the held-out rows' class vectors by ridge. `targets` has one an image."""
    features = unit_rows(summaries)
    model = Ridge().fit(features[fold.train], targets[fold.train])
    return unit_rows(model.predict(features[fold.held_out]).reshape(len(fold.held_out), -1))


def plain_tags(features: np.ndarray, labels: np.ndarray, folds: Sequence[Fold]) -> dict[str, float]:
    """Scores logistic regression with and without class weights. "tuned" is the better."""
    truth, scores = labels[held_out_of(folds)], {}
    for prefix, balance in (("logistic", False), ("balanced_logistic", True)):
        fits = [
            logistic_regression(features[f.train], labels[f.train], 1.0, balance) for f in folds
        ]
        held_out = [
            probabilities([fit], features[f.held_out]) for fit, f in zip(fits, folds, strict=True)
        ]
        scores[prefix] = tag_metrics(truth, np.concatenate(held_out))
    scores["tuned_logistic"] = max(scores.values(), key=lambda metrics: metrics.get("f1", 0))
    return {f"{model}_{name}": scores[model][name] for model in scores for name in scores[model]}
