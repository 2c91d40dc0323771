"""Finds the images that show the same thing, and so must stay on one side of a split."""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from input_pipelines.folders.file_names import original_of
from input_pipelines.splits import joined

# More than any augmentation makes: these are different photographs, all uploaded as image.jpg.
_MOST_AUGMENTED_COPIES = 50


class Shot(NamedTuple):
    digest: str
    name: str
    label: int  # Photographs of different classes are neither a burst nor copies.
    taken: float | None


def copies_of(shots: Sequence[Shot]) -> list[str]:
    """A key for each shot, equal for identical files and for augmented copies of one photograph."""
    return joined((shot.digest for shot in shots), _augmented(shots))


def groups_of(shots: Sequence[Shot], burst_seconds: float) -> list[str]:
    """Joins copies and bursts. A burst takes the digest of its first shot."""
    timed = sorted({(s.label, s.taken, s.digest) for s in shots if s.taken is not None})
    bursts = [
        (digest, next_digest)
        for (label, time, digest), (next_label, next_time, next_digest) in itertools.pairwise(timed)
        if burst_seconds and label == next_label and next_time - time <= burst_seconds
    ]
    return joined((shot.digest for shot in shots), [*bursts, *_augmented(shots)])


def _augmented(shots: Sequence[Shot]) -> list[tuple[str, str]]:
    families = collections.defaultdict(set)
    for shot in shots:
        if original := original_of(shot.name):
            families[original, shot.label].add(shot.digest)
    return [
        pair
        for digests in families.values()
        if len(digests) <= _MOST_AUGMENTED_COPIES
        for pair in itertools.pairwise(sorted(digests))
    ]
