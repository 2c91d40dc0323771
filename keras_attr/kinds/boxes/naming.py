"""Fits the layer that names a box, by logistic regression on true boxes and on wrong ones."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.heads.embedding import Dense
from keras_attr.kinds.boxes.head import BoxClassifier, log_sides, overlaps, pooled, widened
from keras_attr.regions import IGNORED
from keras_attr.rows import few_of_each, floats

_MOST_A_SCENE, _FEWEST_A_SCENE, _MOST_A_CLASS = 24, 8, 1500
_RIGHT_ABOVE, _WRONG_BELOW = 0.6, 0.35
_NEAR, _FAR = 0.08, 0.4  # How far a box is moved, as a share of its sides.
_SIDES_SCALE = 3.0
_C = 0.03
_NEVER = -30.0


class Samples(NamedTuple):
    """Boxes' features, and labels that are 0 for nothing, or else the class plus 1."""

    features: np.ndarray
    labels: np.ndarray


def samples_of(
    patches: np.ndarray, classes: np.ndarray, edges: np.ndarray, usual_sides: np.ndarray, seed: int
) -> Samples:
    """From one scene, with `edges` in patches. Wrong boxes take their sides from `usual_sides`."""
    rng, canvas = np.random.default_rng(seed), np.array(patches.shape[1::-1])
    real, boxes = np.flatnonzero(classes != IGNORED), []
    if len(real):
        wanted = np.clip(len(real), _FEWEST_A_SCENE, 4 * _MOST_A_SCENE)
        some = edges[np.resize(few_of_each(real, classes, _MOST_A_SCENE), wanted)]
        sides = np.tile(some[:, 2:] - some[:, :2], 2)
        boxes = [some + spread * sides * rng.normal(size=some.shape) for spread in (_NEAR, _FAR)]
    count = max(len(boxes[0]) if boxes else 0, 2 * _FEWEST_A_SCENE)
    halves = rng.choice(usual_sides, count) * np.exp(rng.normal(0, 0.4, (count, 1))) / 2
    centres = rng.random((count, 2)) * canvas
    drawn = np.concatenate([*boxes, np.hstack([centres - halves, centres + halves])])
    drawn = floats(np.sort(drawn.reshape(-1, 2, 2), axis=1).clip(0, canvas).reshape(-1, 4))

    overlap = np.column_stack([np.full(len(drawn), _WRONG_BELOW), overlaps(drawn, edges)])
    nearest = overlap.argmax(axis=1)
    labels = np.append(0, np.where(classes == IGNORED, IGNORED, classes + 1))[nearest]
    is_clear = (nearest == 0) | ((overlap.max(axis=1) > _RIGHT_ABOVE) & (labels != IGNORED))
    maps, drawn = floats(patches[None]), drawn[None, is_clear]
    inside, around = pooled(maps, drawn)[0], pooled(maps, widened(drawn))[0]
    pieces = [inside, around - inside, _SIDES_SCALE * log_sides(drawn)[0]]
    return Samples(np.hstack(pieces).astype(np.float16), labels[is_clear])


def fit_classifier(samples: Sequence[Samples], classes: int) -> BoxClassifier:
    from sklearn.linear_model import LogisticRegression

    features, labels = map(np.concatenate, zip(*samples, strict=True))
    rows = few_of_each(np.arange(len(labels)), labels, _MOST_A_CLASS)
    features, labels = floats(features[rows]), labels[rows]
    kernel, bias = np.zeros((features.shape[1], classes + 1)), np.full(classes + 1, _NEVER)
    present, counts = np.unique(labels, return_counts=True)
    bias[present] = 0
    if len(present) > 1:
        shares = np.where(present == 0, 1, 1 / (len(present) - 1))
        weights = dict(zip(present.tolist(), 500 * shares / counts, strict=True))
        with warnings.catch_warnings(action="ignore"):  # It is near enough by then.
            fitted = LogisticRegression(C=_C, class_weight=weights, tol=1e-3).fit(features, labels)
        columns = present[-len(fitted.coef_) :]
        kernel[:, columns], bias[columns] = fitted.coef_.T, fitted.intercept_
    inside, around = np.split(kernel[:-2], 2)
    zeros = np.zeros(classes + 1, np.float32)
    return BoxClassifier(
        Dense(floats(inside - around), floats(bias)),
        Dense(floats(around), zeros),
        Dense(floats(_SIDES_SCALE * kernel[-2:]), zeros),
    )
