"""How honest probabilities are."""

import numpy as np


def expected_calibration_error(
    confidence: np.ndarray, correct: np.ndarray, bins: int = 15
) -> float:
    """The mean gap between confidence and accuracy, over equal-width bins of confidence."""
    which = np.minimum((np.asarray(confidence) * bins).astype(int), bins - 1)
    gaps = np.bincount(which, np.asarray(correct, float) - confidence, bins)
    return float(np.abs(gaps).sum() / len(which))
