"""`audit.html`: the worst findings with their pictures, on one page that needs no other file."""

from collections.abc import Sequence
from typing import NamedTuple

from input_pipelines.image_set import ImageSet
from keras_attr.preprocessing.thumbnails import thumbnail
from train.curation.auditing import HARD, LIKELY_WRONG, Audit, Finding
from train.reporting.pages import render

_MOST_SHOWN = 120
_SIDE = 200


class Heading(NamedTuple):
    title: str
    advice: str


_HEADINGS = {
    LIKELY_WRONG: Heading(
        "Labels that are likely wrong",
        "A model that learned from all the other images is sure of another answer. Look at these "
        "first.",
    ),
    HARD: Heading(
        "Labels that may just be hard",
        "The model leans to another answer, but is not sure. Many such labels are right.",
    ),
    "duplicate": Heading(
        "Duplicates and near-duplicates",
        "Pairs with different labels come first, and so do those with one image for training and "
        "one for testing. A run never tests on a copy of an image that it learned from.",
    ),
    "outlier": Heading(
        "Images that are unlike all the others",
        "These may belong to no class, or show a rare side of one.",
    ),
    "unreadable": Heading("Unreadable or missing files", "A run cannot use these."),
}


def sections_of(findings: Sequence[Finding]) -> list[tuple[Heading, list[Finding]]]:
    return [
        (heading, [finding for finding in findings if kind == _kind_of(finding)])
        for kind, heading in _HEADINGS.items()
    ]


def _kind_of(finding: Finding) -> str:
    return finding.note if finding.finding == "label" else finding.finding


def render_audit(images: ImageSet, audit: Audit) -> str:
    rows = {name: row for row, name in enumerate(images.images)}
    return render(
        "audit.html",
        name=images.name,
        count=len(images),
        sections=sections_of(audit.findings),
        cannot_judge=audit.cannot_judge,
        most_shown=_MOST_SHOWN,
        picture=lambda name: thumbnail(images.read(rows[name]), _SIDE),
    )
