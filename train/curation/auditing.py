"""Looks for what is wrong with a set of images."""

import collections
import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from input_pipelines.for_fitting import labels_of
from input_pipelines.image_set import ImageSet
from input_pipelines.packed.files import read_file
from keras_attr.core.copies import Copy
from keras_attr.core.groups import joined_groups
from keras_attr.core.suspects import LEAD_OF_WRONG, find_outliers, wrong_labels
from keras_attr.errors import InputError, UnreadableImage
from keras_attr.heads.embedding import Views
from keras_attr.preprocessing.files import load_image

LIKELY_WRONG, HARD = "likely wrong", "hard to tell"  # The `note` of a finding about a label.


@dataclasses.dataclass(frozen=True)
class Finding:
    """Within one kind of `finding`, a higher `score` is worse.

    `other` is a duplicate's twin. `note` says in words what the other fields leave out.
    """

    image: str
    finding: Literal["label", "duplicate", "outlier", "unreadable"]
    score: float
    label: str = ""
    suggested: str = ""
    other: str = ""
    note: str = ""


class Audit(NamedTuple):
    findings: list[Finding]
    cannot_judge: str  # A sentence, if there are labels that the model cannot judge.


def findings_of(
    images: ImageSet,
    views: Views,
    copies: Sequence[Copy],
    fault_of: Callable[[str], str] | None = None,
) -> Audit:
    """Audits the images. `fault_of` says why the file of a given name cannot be decoded."""
    pairs = [*_identical(images), *copies]
    links = [(images.groups[pair.row], images.groups[pair.other]) for pair in pairs]
    groups = np.array(joined_groups(images.groups, links))
    outliers = [
        Finding(images.images[row], "outlier", strangeness, labels_of(images).text(row))
        for row, strangeness in find_outliers(views["summary"], groups)
    ]
    unreadable = [
        Finding(
            name,
            "unreadable",
            1.0,
            note=fault_of(name)
            if fault_of and omission.reason == "unreadable"
            else omission.reason,
        )
        for omission in images.left_out
        if omission.missing
        for name in omission.names
    ]
    duplicates = [_duplicate(images, pair) for pair in pairs]
    duplicates.sort(key=lambda finding: -finding.score)
    doubted, unjudged = wrong_labels(labels_of(images), views, groups)
    # A stranger is nearest to some class too, but does not look like it.
    strangers = {outlier.image for outlier in outliers}
    wrong = [
        Finding(images.images[row], "label", lead, label, suggested, note=note_on(lead))
        for row, label, suggested, lead in doubted
        if images.images[row] not in strangers
    ]
    return Audit([*wrong, *duplicates, *outliers, *unreadable], unjudged)


def note_on(lead: float) -> str:
    return LIKELY_WRONG if lead > LEAD_OF_WRONG else HARD


def why_unreadable(path: Path) -> str:
    try:
        load_image(read_file(path), 8)
    except (OSError, InputError, UnreadableImage) as error:
        return str(error)
    return "this file could not be read"


def as_sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."


def _identical(images: ImageSet) -> list[Copy]:
    rows = collections.defaultdict(list)
    for row, digest in enumerate(images.digests):
        rows[digest].append(row)
    return [Copy(first, other, 1.0) for first, *others in rows.values() for other in others]


def _duplicate(images: ImageSet, pair: Copy) -> Finding:
    """Reports a pair. It scores its similarity, plus 1 each if labels or splits differ."""
    other, row = sorted(pair[:2], key=lambda row: (len(images.images[row]), images.images[row]))
    conflicts = [
        f"the other is {verb} {second}"
        for verb, first, second in (
            ("labelled", labels_of(images).text(row), labels_of(images).text(other)),
            ("in", images.splits[row], images.splits[other]),
        )
        if first and second and first != second
    ]
    return Finding(
        images.images[row],
        "duplicate",
        pair.likeness + len(conflicts),
        labels_of(images).text(row),
        other=images.images[other],
        note="; ".join(conflicts),
    )
