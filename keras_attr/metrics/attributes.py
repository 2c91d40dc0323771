"""Scores for binary attributes."""

import numpy as np


def attribute_scores(labels: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
    """Each attribute's `accuracy`, `f1` and `positives`, over the cells that are not −1.

    Accuracy is NaN without annotations, and F-measure without a positive example.
    """
    positive = labels == 1
    negative = labels == 0
    predicted = np.asarray(predicted, bool)
    hits = (positive & predicted).sum(axis=0)
    positives = positive.sum(axis=0)
    false_alarms = (negative & predicted).sum(axis=0)
    with np.errstate(invalid="ignore"):
        accuracy = (hits + negative.sum(axis=0) - false_alarms) / (positives + negative.sum(axis=0))
        f1 = np.where(positives > 0, 2 * hits / (positives + hits + false_alarms), np.nan)
    return {"accuracy": 100 * accuracy, "f1": 100 * f1, "positives": positives}


def mean_attribute_scores(labels: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    """`accuracy` and `f1`, each over the attributes that have one; left out if none has."""
    scores = attribute_scores(labels, predicted)
    return {
        name: float(np.nanmean(scores[name]))
        for name in ("accuracy", "f1")
        if not np.isnan(scores[name]).all()
    }


def average_precisions(labels: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Each attribute's, in percent, over the cells that are not −1. NaN without a positive."""
    precisions = np.full(labels.shape[1], np.nan)
    for column in np.flatnonzero((labels == 1).any(axis=0)):
        known = scores[labels[:, column] >= 0, column]
        positive = scores[labels[:, column] == 1, column]
        # For each positive image, how many score at least as much: positive ones, and all.
        hits, said_yes = (len(s) - np.searchsorted(np.sort(s), positive) for s in (positive, known))
        precisions[column] = 100 * np.mean(hits / said_yes)
    return precisions


def tag_metrics(
    labels: np.ndarray, probabilities: np.ndarray, present: np.ndarray | None = None
) -> dict[str, float]:
    metrics = mean_attribute_scores(labels, probabilities > 0.5 if present is None else present)
    if "f1" in metrics:
        metrics["average_precision"] = float(np.nanmean(average_precisions(labels, probabilities)))
    return metrics
