"""What a zero-shot run reports of seen against unseen classes."""

import numpy as np

from input_pipelines.image_set import ImageSet
from keras_attr.classify import intervals
from keras_attr.classify.exam import Exam
from keras_attr.classify.stacking import Contest
from train.experiment.expected import Expected
from train.experiment.outcome import Findings
from train.reporting import pictures
from train.tasks.ldva.review import HeldOut

_LEAST_KEPT_ACCURACY = 0.6


def add_contest(findings: Findings, held_out: HeldOut, plain: float | None = None) -> None:
    marks, contest, images = held_out.marks, held_out.marks.contest, held_out.images
    assert contest
    scores = contest.scores_of(marks.predictions)
    findings.metrics |= scores
    findings.metrics |= {f"{name}_uncalibrated": score for name, score in contest.scores(0).items()}
    stand_ins = np.unique(contest.labels[~contest.is_seen])
    if len(stand_ins):
        findings.details["zsl_classes"] = [images.classes[label] for label in stand_ins]
    if "h" not in scores:
        return
    curve = [contest.scores(candidate) for candidate in contest.candidates()]
    caption = "Seen against unseen accuracy, as the penalty varies"
    findings.pictures[caption] = pictures.trade_off(curve, scores)

    # A published split's unseen classes are the ones that matter. A folder's stand in for others.
    others = len(_unphotographed(images)) or (len(stand_ins) if images.is_folder else 0)
    groups = images.groups[held_out.rows]
    findings.expected = Expected(
        "h",
        scores["h"],
        *intervals.h_interval(contest, marks.predictions, groups, held_out.worth, others),
        images=len(set(held_out.rows)),
        method=held_out.method + (" over classes and images" if held_out.folds else ""),
        trivial=100 / len(images.classes),
        plain=plain,
    )


def warn_if_penalty_ruins(findings: Findings, own_images: Exam, penalty: float) -> None:
    """`own_images` are training images before the exported model, among all its classes."""
    assert own_images.seen is not None
    contest = Contest.of(
        own_images.table, own_images.embeddings, own_images.labels, own_images.seen
    )
    before, after = contest.scores(0)["seen"], contest.scores(penalty)["seen"]
    if after < _LEAST_KEPT_ACCURACY * before:
        findings.warnings.append(
            f"DO NOT RELY ON THIS MODEL. The seen penalty of {penalty:.2f} takes its accuracy on "
            f"its own training images from {before:.0f} down to {after:.0f}. Likely cause: the "
            f"penalty was chosen against few held-out classes, and now works against "
            f"{np.sum(~own_images.seen)}. Photograph more classes, or drop unneeded rows."
        )


def _unphotographed(images: ImageSet) -> list[int]:
    return sorted(set(range(len(images.classes))) - set(images.labels))


def add_limits(findings: Findings, images: ImageSet) -> None:
    """Says what the scores do not cover."""
    notes = findings.notes
    if "h" not in findings.metrics:
        notes.append("H is left out: no image of a seen class, or of an unseen one, was held out.")
    if images.is_folder:
        notes.append("These scores are an estimate, from photographed classes that were held out.")
    if unphotographed := _unphotographed(images):
        findings.details["not_measured"] = [images.classes[label] for label in unphotographed]
        notes.append(f"{len(unphotographed)} classes have no photographs and are not measured.")
