"""Guesses the classes of another domain's images, by self-training the nearest class mean."""

import numpy as np

from keras_attr.heads.blending import Blender, Weights
from keras_attr.heads.embedding import softmax
from keras_attr.heads.spreading import LabelledRows
from keras_attr.kinds.classes.fit import NearestMean
from keras_attr.rows import unit_rows

# In each round, this share of each class's guesses is learned from, the surest first.
_SHARES = (0.3, 0.6, 0.9)
_SCALE = 15.0


def with_target_guesses(
    blender: Blender, source: LabelledRows, target: np.ndarray, groups: np.ndarray
) -> LabelledRows:
    """The `source`, and the rows of `target` whose class is clearest. `groups` has every row's.

    Once a class has images of both domains, whitening plays down what tells the domains apart.
    """
    taught, classes = source, source.labels.max() + 1

    def guessed(weights: Weights, scaled: np.ndarray) -> np.ndarray:
        blend, table = NearestMean.fit(blender, weights, *taught, classes)
        scores = unit_rows(blend.weighed(scaled)) @ table.vectors.T
        return softmax(np.where(table.vectors.any(axis=1), _SCALE * scores, -np.inf))

    # The view that suits the source best may be the one that the shift ruins, so the first guesses
    # are made under the usual weights, and with the target moved onto the source.
    unmoved = blender.scaled[target]
    moved = unmoved - unmoved.mean(axis=0) + blender.scaled[source.rows].mean(axis=0)
    probabilities = guessed(blender.weights(target[:0], target[:0], groups[:0]), moved)
    for share in _SHARES:
        surest = _surest(probabilities, share)
        taught = LabelledRows(
            np.concatenate([source.rows, target[surest]]),
            np.concatenate([source.labels, probabilities[surest].argmax(axis=1)]),
        )
        if share != _SHARES[-1]:
            probabilities = guessed(blender.weights(*taught, groups[taught.rows]), unmoved)
    return taught


def _surest(probabilities: np.ndarray, share: float) -> np.ndarray:
    ranked = np.argsort(-probabilities.max(axis=1), kind="stable")
    guesses = probabilities[ranked].argmax(axis=1)
    by_class = (ranked[guesses == label] for label in np.unique(guesses))
    return np.concatenate([rows[: int(np.ceil(share * len(rows)))] for rows in by_class])
