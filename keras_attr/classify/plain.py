"""The plain baselines: what a few lines of scikit-learn do with the backbone's summary."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from keras_attr.classify.folds import Fold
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
    """Ridge regression's class vectors for the held-out rows. `targets` has each image's own."""
    features = unit_rows(summaries)
    model = Ridge().fit(features[fold.train], targets[fold.train])
    return unit_rows(model.predict(features[fold.held_out]).reshape(len(fold.held_out), -1))
