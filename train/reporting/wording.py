"""The results' keys in words."""

import re

from keras_attr.kinds import KINDS
from keras_attr.names import counted, rounded

# How the notes begin that a folder's owner can do without.
ON_METHOD = ("After scoring, the exported", "Episodes are left out")
# The figures that are no percentage. Calibration errors are shares, and are shown as percentages.
_PLAIN = ("seen_penalty", "part_overlap", "attention_peak")

_OF_KINDS = {key: name for kind in KINDS.values() for key, name in kind.metric_names.items()}
# By key: a name, and what it means.
_METRICS = {
    "unseen": ("Unseen classes", "Accuracy on classes never trained on, among all classes"),
    "seen": ("Seen classes", "Accuracy on trained classes, among all classes"),
    "h": ("H", "The harmonic mean of the accuracies on seen and unseen classes"),
    "unseen_uncalibrated": ("Unseen classes, without the penalty", ""),
    "seen_uncalibrated": ("Seen classes, without the penalty", ""),
    "h_uncalibrated": ("H, without the penalty", ""),
    "zsl": ("Unseen classes alone", "Accuracy when seen classes are ruled out"),
    "seen_penalty": ("Seen penalty", "Taken off seen classes' scores, so that unseen ones can win"),
    "keypoint_error": (
        "Keypoint error",
        "How far the parts miss keypoints, in percent of the sides",
    ),
    "part_overlap": ("Overlap of the parts", "0 when they are disjoint, 1 when they are the same"),
    "attention_peak": ("Peak of the attention", "Near 0 if the attention has vanished"),
    "class_spread_codes": (
        "Spread of a class's codes",
        "Variance within classes, in percent of all variance",
    ),
    "class_spread_features": (
        "Spread of a class's features",
        "The same for the backbone's summary",
    ),
    "domain_gap_codes_source_only": (
        "Gap between the domains' codes, before adapting",
        "A class's distance from itself in the source, in percent of that from other classes",
    ),
    "domain_gap_features_source_only": ("Gap between their features, before adapting", ""),
    "domain_gap_codes_adapted": ("Gap between their codes, after adapting", ""),
    "domain_gap_features_adapted": ("Gap between their features, after adapting", ""),
    "calibration_error": (
        "Calibration error",
        "The average gap between how sure the model is and how often it is right",
    ),
    "flagged_unknown": (
        "Flagged as unknown",
        "The share of the scored images that look unlike the training images",
    ),
    "all_classes": (
        "Accuracy",
        "The share of images that get the right class, averaged over classes",
    ),
    "answered": ("Answered", "The share of images that do not go to a person"),
    "right_among_answered": ("Right among those answered", ""),
    "within_one_step": ("Within one step", "Answers that are right, or one grade off"),
    "words_alone": ("The words alone", "Accuracy with no photograph, on all of yours"),
    "source_only": ("Before adapting", "Accuracy on the target"),
    "adapted": ("After adapting", "Accuracy on the target"),
    "exported": ("The exported model", "Accuracy on the target"),
    "accuracy": ("Accuracy", "How often a tag is rightly given or left out, averaged over tags"),
    "f1": (
        "F-measure",
        "It weighs missed tags against false ones, and is averaged over the tags that occur",
    ),
    "average_precision": (
        "Average precision",
        "How well the images that have a tag rank above those that lack it",
    ),
} | {key: (name, meaning) for key, (name, meaning, _) in _OF_KINDS.items()}
_BASELINES = {
    "logistic": "Logistic regression",
    "balanced_logistic": "Logistic regression with class weights",
    "tuned_logistic": "Logistic regression, tuned",
}


def task_name(key: str) -> str:
    titles = {kind.task: kind.title for kind in KINDS.values()} | {"da": "Domain adaptation"}
    return titles.get(key, key)


def metric_name(key: str) -> str:
    if episode := re.fullmatch(r"(\d+)way_(\d+)shot(_ci95)?", key):
        name = f"{episode[1]} classes, {counted(int(episode[2]), 'image')} of each"
        return f"{name}: ± at 95%" if episode[3] else name
    if key.startswith("column "):
        return f"Accuracy for {key.removeprefix('column ')}"
    for prefix, model in _BASELINES.items():
        if key.startswith(f"{prefix}_"):
            return f"{model}: {metric_name(key.removeprefix(f'{prefix}_'))}"
    return _METRICS[key][0] if key in _METRICS else key.replace("_", " ").capitalize()


def metric_value(key: str, value: float) -> str:
    """Formats a value with its unit."""
    if key in _OF_KINDS and not _OF_KINDS[key].is_percent:
        return rounded(value)
    if key in _PLAIN:
        return f"{value:.3f}" + " of 1" * (key != "seen_penalty")
    return f"{value * (100 if key.endswith('calibration_error') else 1):.1f}%"


def metric_meaning(key: str) -> str:
    if re.fullmatch(r"\d+way_\d+shot", key):
        return "Accuracy in small trials (episodes) of that size"
    return _METRICS[key][1] if key in _METRICS else ""
