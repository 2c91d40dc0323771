"""Accuracy that weights every class alike."""

import numpy as np


def class_average_accuracy(labels: np.ndarray, predictions: np.ndarray) -> float:
    """The mean, over the classes in `labels`, of the percentage predicted rightly."""
    return float(100 * np.sum(class_weights(labels) * (np.asarray(labels) == predictions)))


def class_weights(labels: np.ndarray) -> np.ndarray:
    """Each example's weight in a class average."""
    classes, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return 1 / (counts[inverse] * len(classes))


def harmonic_mean(unseen: float, seen: float) -> float:
    """H, which is high only if both accuracies are: 90 and 10 give 18."""
    return 2 * unseen * seen / (unseen + seen) if unseen + seen else 0.0
