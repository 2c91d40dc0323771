"""Scores, computed in NumPy. Accuracies and F-measures are percentages."""

from keras_attr.metrics.accuracy import class_average_accuracy, harmonic_mean
from keras_attr.metrics.attributes import attribute_scores
from keras_attr.metrics.confidence import expected_calibration_error
from keras_attr.metrics.parts import keypoint_error, part_centroids, part_overlap

__all__ = [
    "attribute_scores",
    "class_average_accuracy",
    "expected_calibration_error",
    "harmonic_mean",
    "keypoint_error",
    "part_centroids",
    "part_overlap",
]
