"""Finds the images that show the same thing, and so must stay on one side of a split."""

import collections
import functools
import itertools
import posixpath
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from keras_attr.core.copies import Copy, find_distinct_copies
from keras_attr.heads.blending import Blender
from keras_attr.heads.embedding import Views
from keras_attr.regions import MOST_CLASSES, Mask
from keras_attr.rows import unit_rows

# Roboflow saves cat1.jpg, and each augmented copy of it, as cat1_jpg.rf.<hash>.jpg.
_AUGMENTED = re.compile(r"(.+)\.rf\.[0-9a-z]+", re.IGNORECASE)
_SMALL_FAMILY = 3
# Of squared distances: to the known image that is nearest, over that to the next other image.
_COPY_RATIO, _LEAST_COPY_COSINE = 0.55, 0.8
_UNTURNED_VIEWS = ("summary", "contents", "texture", "colour")  # A mirror changes these little.
_MOST_CHANGE_OF_AREA = 0.1
BURST_SECONDS = 2.0
LOOK_ALIKE = "images that look alike"
# More than any augmentation makes: these are different photographs, all uploaded as image.jpg.
_MOST_AUGMENTED_COPIES = 50


_Name = TypeVar("_Name")


class Shot(NamedTuple):
    digest: str
    name: str
    label: int  # Photographs of different classes are neither a burst nor copies.
    taken: float | None


class DoubtfulGroups(NamedTuple):
    """Wider groups that may or may not be images of one thing. A score must hold under both."""

    origin: str  # In words for the user, such as "the column batch".
    groups: np.ndarray  # One for each row, with the sure groups joined in.


def copies_of(shots: Sequence[Shot]) -> list[str]:
    """A key for each shot, equal for identical files and for augmented copies of one photograph."""
    return joined_groups((shot.digest for shot in shots), _augmented(shots))


def groups_of(shots: Sequence[Shot], burst_seconds: float) -> list[str]:
    """Joins copies and bursts. A burst takes the digest of its first shot."""
    timed = sorted({(s.label, s.taken, s.digest) for s in shots if s.taken is not None})
    bursts = [
        (digest, next_digest)
        for (label, time, digest), (next_label, next_time, next_digest) in itertools.pairwise(timed)
        if burst_seconds and label == next_label and next_time - time <= burst_seconds
    ]
    return joined_groups((shot.digest for shot in shots), [*bursts, *_augmented(shots)])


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


def joined_groups(names: Iterable[_Name], pairs: Iterable[tuple[_Name, _Name]]) -> list[_Name]:
    """Merges the two names of each pair, under the first, and returns each name's group."""
    parents: dict[_Name, _Name] = {}

    def root(name: _Name) -> _Name:
        chain = []
        while name in parents:
            chain.append(name)
            name = parents[name]
        # Without this shortcut, a long burst would be walked again for each of its frames.
        parents.update(dict.fromkeys(chain, name))
        return name

    for first, second in pairs:
        if root(first) != root(second):
            parents[root(second)] = root(first)
    return [root(name) for name in names]


def original_of(path: str) -> str | None:
    """The name that augmented copies of one photograph share."""
    match = _AUGMENTED.fullmatch(posixpath.splitext(posixpath.basename(path))[0])
    return match[1] if match else None


def with_like_regions(copies: Sequence[Copy], regions: np.ndarray | None) -> Sequence[Copy]:
    """Shots from a fixed camera look like copies, but a copy has the same counts or areas too."""
    if regions is None:
        return copies

    @functools.cache
    def amounts(row: int) -> np.ndarray:
        found = regions[row].amounts(MOST_CLASSES)
        return found / max(found.sum(), 1) if isinstance(regions[row], Mask) else found

    def are_alike(copy: Copy) -> bool:
        if regions[copy.row] is None or regions[copy.other] is None:
            return True
        tolerance = _MOST_CHANGE_OF_AREA * isinstance(regions[copy.row], Mask)
        return np.allclose(amounts(copy.row), amounts(copy.other), rtol=tolerance)

    return list(filter(are_alike, copies))


def split_fixed_views(
    digests: np.ndarray, copies: Sequence[Copy], labels: np.ndarray
) -> tuple[list[tuple[str, str]], np.ndarray]:
    """The pairs of digests that are surely copies, and a key for each image that only may be one.

    From a fixed camera, a whole class can look like one picture, and yet must be scored.
    """
    pairs = [(digests[copy.row], digests[copy.other]) for copy in copies]
    label_of = dict(zip(digests, labels, strict=True))
    family_of = dict(zip(label_of, joined_groups(label_of, pairs), strict=True))
    class_sizes = collections.Counter(label_of.values())
    shares = collections.Counter((family_of[digest], label) for digest, label in label_of.items())
    views = {
        family
        for (family, label), count in shares.items()
        if count > _SMALL_FAMILY and 2 * count > class_sizes[label]
    }
    keys = [f"like {family_of[digest]}" if family_of[digest] in views else "" for digest in digests]
    return [pair for pair in pairs if family_of[pair[0]] not in views], np.array(keys, object)


def can_change_score(groups: np.ndarray, wider: np.ndarray, labels: np.ndarray) -> bool:
    """Whether the `wider` groups merge any, and still leave most classes two groups."""
    classes = [label for label, _ in set(zip(labels.tolist(), wider, strict=True))]
    groups_a_class = np.unique(classes, return_counts=True)[1]
    return len(set(wider)) < len(set(groups)) and bool(np.mean(groups_a_class > 1) > 0.5)


def find_groups(
    shots: Sequence[Shot],
    sketches: np.ndarray,
    given: Sequence[str],
    regions: np.ndarray | None = None,
) -> tuple[np.ndarray, DoubtfulGroups | None]:
    """Joins the `given` groups by bursts and near-copies, as a run on a folder does."""
    digests = np.array([shot.digest for shot in shots], object)
    labels = np.array([shot.label for shot in shots])
    copies = with_like_regions(find_distinct_copies(digests, sketches), regions)
    pairs, keys = split_fixed_views(digests, copies, labels)
    group_of = dict(zip(digests, given, strict=True))
    links = [(group_of[digest], name) for digest, name in zip(digests, given, strict=True)]
    pairs += zip(groups_of(shots, BURST_SECONDS), digests, strict=True)
    links += [(group_of[first], group_of[second]) for first, second in pairs]
    groups = np.array(joined_groups(given, links), object)
    alike = [(key, group) for key, group in zip(keys, groups, strict=True) if key]
    wider = np.array(joined_groups(groups, alike), object)
    if not can_change_score(groups, wider, labels):
        return groups, None
    return groups, DoubtfulGroups(LOOK_ALIKE, wider)


def copies_by_views(views: Views, groups: np.ndarray, known: int) -> list[tuple[int, int]]:
    """Pairs of one of the first `known` rows and a later row that seems to be a copy of it.

    A model keeps no pixels to compare. But a copy lies far nearer to its original than to any
    other image, which is Lowe's ratio test.
    """
    summaries, pairs = unit_rows(views["summary"]), set()
    for names in (views, [name for name in _UNTURNED_VIEWS if name in views]):
        scaled = Blender({name: views[name] for name in names}).scaled
        lengths = np.square(scaled).sum(axis=1)
        for row, products in enumerate(scaled[known:] @ scaled.T, known):
            distances = lengths + lengths[row] - 2 * products
            original = int(distances[:known].argmin())
            others = distances[(groups != groups[row]) & (groups != groups[original])]
            is_apart = len(others) and distances[original] < _COPY_RATIO * others.min()
            if is_apart and summaries[row] @ summaries[original] > _LEAST_COPY_COSINE:
                pairs.add((original, row))
    return sorted(pairs)
