"""Checks each tag as a class of its own, against its absence."""

from typing import NamedTuple

import numpy as np

from input_pipelines.image_set import UNKNOWN, ImageSet
from keras_attr.curate.suspects import find_suspects


class SuspectTag(NamedTuple):
    row: int
    lead: float
    label: str
    suggested: str


def suspect_tags(images: ImageSet, summaries: np.ndarray, groups: np.ndarray) -> list[SuspectTag]:
    """The clearest first."""
    assert images.attributes is not None
    found = []
    for tag, column in zip(images.attribute_names, images.attributes.T, strict=True):
        rows, words = np.flatnonzero(column != UNKNOWN), (f"not {tag}", tag)
        found += [
            SuspectTag(int(rows[at]), lead, words[1 - better], words[better])
            for at, better, lead in find_suspects(summaries[rows], column[rows], groups[rows])
        ]
    return sorted(found, key=lambda suspect: -suspect.lead)
