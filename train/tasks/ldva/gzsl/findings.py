"""What a zero-shot run reports of seen against unseen classes."""

from collections.abc import Sequence

import numpy as np

from input_pipelines.image_set import ImageSet
from keras_attr.classify.stacking import Contest
from train.experiment.outcome import Findings
from train.reporting import pictures


def add_contest(findings: Findings, contest: Contest, penalty: float, names: Sequence[str]) -> None:
    scores = contest.scores(penalty)
    findings.metrics |= scores
    findings.metrics |= {f"{name}_uncalibrated": score for name, score in contest.scores(0).items()}
    if "unseen" in scores:
        held_out = np.unique(contest.labels[~contest.is_seen])
        findings.details["zsl_classes"] = [names[label] for label in held_out]
    if "h" in scores:
        curve = [contest.scores(candidate) for candidate in contest.candidates()]
        caption = "Seen against unseen accuracy, as the penalty varies"
        findings.pictures[caption] = pictures.trade_off(curve, scores)


def add_limits(findings: Findings, images: ImageSet) -> None:
    """Says what the scores do not cover."""
    notes = findings.notes
    if "h" not in findings.metrics:
        notes.append("H is left out: the test split lacks seen or unseen classes.")
    if images.is_folder:
        notes.append("These scores are an estimate, from photographed classes that were held out.")
    if unphotographed := sorted(set(range(len(images.classes))) - set(images.labels)):
        findings.details["not_measured"] = [images.classes[label] for label in unphotographed]
        notes.append(f"{len(unphotographed)} classes have no photographs and are not measured.")
