"""Shows whether more images would help."""

from collections.abc import Sequence

from train.experiment.outcome import Findings
from train.reporting import pictures


def add_learning_curve(
    findings: Findings, curve: Sequence[tuple[float, float]], size_name: str, score_name: str
) -> None:
    """`curve` has a held-out score for each size of training set, the largest last."""
    findings.details["learning_curve"] = [{"images": size, "score": score} for size, score in curve]
    if len(curve) > 1:
        caption = "Learning curve: while it still rises, more images will help"
        findings.pictures[caption] = pictures.learning_curve(curve, size_name, score_name)
