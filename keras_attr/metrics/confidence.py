"""Makes scores into honest probabilities. Whatever is fitted takes validation images."""

import numpy as np
import scipy.optimize
import scipy.special

from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.stacking import Contest

_MOST_CELLS = 2**22
_SHOTS = (1, 2, 5, 10)


def expected_calibration_error(
    confidence: np.ndarray, correct: np.ndarray, bins: int = 15
) -> float:
    """The mean gap between confidence and accuracy, over equal-width bins of confidence."""
    which = np.minimum((np.asarray(confidence) * bins).astype(int), bins - 1)
    gaps = np.bincount(which, np.asarray(correct, float) - confidence, bins)
    return float(np.abs(gaps).sum() / len(which))


def calibration_error(
    table: ClassTable, embeddings: np.ndarray, labels: np.ndarray, scale: float
) -> float:
    chunks = table.chunks(embeddings)
    sure = np.concatenate([scipy.special.softmax(scale * c, axis=1).max(axis=1) for c in chunks])
    return expected_calibration_error(sure, table.best(embeddings)[0] == labels)


def fit_scale(table: ClassTable, embeddings: np.ndarray, labels: np.ndarray) -> float:
    """The inverse temperature under which the labels are likeliest."""
    stride = -(-len(labels) * len(table.vectors) // _MOST_CELLS)
    scores = np.concatenate(list(table.chunks(embeddings[::stride])))
    truth = scores[np.arange(len(scores)), labels[::stride]]
    # Platt's smoothing: a few images, all right, are no ground for certainty.
    doubt = 1 / (len(scores) + 2)
    expected = np.mean((1 - doubt) * truth + doubt * scores.mean(axis=1))
    unit = 1 / (float(scores.std(axis=1).mean()) + 1e-9)

    def loss(log_scale: float) -> float:
        scale = unit * np.exp(log_scale)
        return float(scipy.special.logsumexp(scale * scores, axis=1).mean() - scale * expected)

    found = scipy.optimize.minimize_scalar(loss, bounds=(-5, 5), options={"xatol": 1e-3})
    return float(unit * np.exp(found.x))


def fit_example_bias(
    table: ClassTable, embeddings: np.ndarray, labels: np.ndarray, stand_ins: np.ndarray
) -> list[tuple[int, float]]:
    """By number of examples, the bias that lets a class taught from them compete fairly.

    An image lies closer to other images than to a class vector. So the classes that `stand_ins`
    marks are taught from a few of these images, and the bias maximises H on the rest.
    """
    order = np.argsort(labels, kind="stable")
    rank = np.empty(len(labels), int)
    rank[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    counts = np.bincount(labels, minlength=len(stand_ins))
    biases = []
    for shots in _SHOTS:
        taught = stand_ins & (counts > shots)
        examples = taught[labels] & (rank < shots)
        scored = np.where(taught[labels], ~examples, ~stand_ins[labels])
        if taught.any() and not stand_ins[labels].all():
            vectors, bias = table.vectors.copy(), np.where(taught, 0, table.bias)
            means = ClassTable.of_means(embeddings[examples], labels[examples], table.metric)
            vectors[taught] = means.vectors
            trial = ClassTable(vectors, bias, table.metric)
            contest = Contest.of(trial, embeddings[scored], labels[scored], taught)
            biases.append((shots, -contest.best_penalty()))
    return biases
