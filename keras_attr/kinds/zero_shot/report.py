"""What a zero-shot run reports of seen against unseen classes."""

from collections.abc import Sequence

import numpy as np

from keras_attr.core.dataset import Dataset
from keras_attr.core.labels import Labels
from keras_attr.kinds.classes.head import Classes
from keras_attr.kinds.classes.stacking import GzslScores
from keras_attr.kinds.classes.validation import OutOfFoldPredictions, ValidationSet
from keras_attr.reporting import pictures
from keras_attr.reporting.findings import Findings

_LEAST_KEPT_ACCURACY = 0.6


def add_gzsl_scores(
    findings: Findings, predictions: OutOfFoldPredictions, names: Sequence[str]
) -> None:
    gzsl_scores = predictions.gzsl_scores
    assert gzsl_scores
    scores = gzsl_scores.scores_of(predictions.predicted)
    findings.metrics |= scores
    findings.metrics |= {
        f"{name}_uncalibrated": score for name, score in gzsl_scores.scores(0).items()
    }
    stand_ins = np.unique(gzsl_scores.labels[~gzsl_scores.is_seen])
    if len(stand_ins):
        findings.details["zsl_classes"] = [names[label] for label in stand_ins]
    if "h" not in scores:
        return
    curve = [gzsl_scores.scores(candidate) for candidate in gzsl_scores.candidates()]
    caption = "Seen against unseen accuracy, as the penalty varies"
    findings.pictures[caption] = pictures.trade_off(curve, scores)


def warn_if_penalty_ruins(findings: Findings, trained_on: ValidationSet, penalty: float) -> None:
    """Warns if the seen penalty makes the exported model fail on its training images."""
    assert trained_on.seen is not None
    gzsl_scores = GzslScores.of(
        trained_on.table, trained_on.embeddings, trained_on.labels, trained_on.seen
    )
    before, after = gzsl_scores.scores(0)["seen"], gzsl_scores.scores(penalty)["seen"]
    if after < _LEAST_KEPT_ACCURACY * before:
        findings.warnings.append(
            f"DO NOT RELY ON THIS MODEL. The seen penalty of {penalty:.2f} takes its accuracy on "
            f"its own training images from {before:.0f} down to {after:.0f}. The likely cause is "
            "that the penalty was chosen against few held-out classes, and now works against "
            f"{np.sum(~trained_on.seen)}. Photograph more classes, or drop unneeded rows."
        )


def unphotographed(labels: Labels) -> list[str]:
    return [name for label, name in enumerate(labels.names) if label not in labels.values]


def add_limits(findings: Findings, dataset: Dataset, head: Classes) -> None:
    """Says what the scores do not cover."""
    notes, findings.metrics["seen_penalty"] = findings.notes, head.calibration.seen_penalty
    if head.text_fusion:
        findings.details["word_weight"] = head.text_fusion.weight
        notes.append(
            "These scores also use the class names, which SigLIP may have met in pre-training. "
            "So they cannot be compared with published zero-shot scores."
        )
    if "h" not in findings.metrics:
        notes.append("H is left out: no image of a seen class, or of an unseen one, was held out.")
    if dataset.is_folder:
        notes.append("These scores are an estimate, from photographed classes that were held out.")
    if lacking := unphotographed(dataset.labels):
        findings.details["not_measured"] = lacking
        notes.append(f"{len(lacking)} classes have no photographs and are not measured.")
