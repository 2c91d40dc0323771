"""Keeps the images of one thing together, as columns, sub-folders and near-copies show them."""

import dataclasses
import logging
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from input_pipelines import splits
from input_pipelines.image_set import ImageSet
from keras_attr.core.copies import SKETCH, Copy, find_distinct_copies, sketch
from keras_attr.core.groups import (
    LOOK_ALIKE,
    DoubtfulGroups,
    can_change_score,
    joined_groups,
    split_fixed_views,
    with_like_regions,
)
from keras_attr.core.labels import UNKNOWN, Labels
from keras_attr.errors import first_few

_LOG = logging.getLogger(__name__)

NO_GROUPING = "none"

# The words for what several images may show, the widest first.
PEOPLE = ("patient", "participant", "subject", "person", "individual", "donor", "signer")
FILMS = ("video", "vid", "clip", "movie", "recording", "sequence", "seq", "track", "take", "burst")
THINGS = (
    *("case", "animal", "plant", "specimen", "item", "serial", "lesion", "study", "exam"),
    *("slide", "wsi", "series", "scan", "wafer", "object", "sample"),
)


class Grouping(NamedTuple):
    origin: str  # In words for the user, such as "the column item_id".
    keys: np.ndarray  # Equal for the images of one thing, and empty where nothing is said.
    sure: bool
    given: bool = False  # The user called these groups, so they are taken as they are.

    def take(self, rows: np.ndarray) -> "Grouping":
        return self._replace(keys=self.keys[rows])


def words_of(name: str) -> list[str]:
    """Splits a name into lower-case words: `PatientID` gives two, and so does `take07`."""
    return re.findall(r"[^\W\d_]+|\d+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def with_groupings(images: ImageSet, groupings: Sequence[Grouping], labels: np.ndarray) -> ImageSet:
    """Joins the sure groupings, and keeps the first of the others that could change a score."""
    named, doubted = np.zeros(len(images), bool), []
    for grouping in groupings:
        if not (grouping.given or _tells_apart(grouping.keys)):
            continue
        grouped = splits.regrouped(images, grouping.keys)
        # Lesions numbered 1 and 2 within each patient would chain all the patients together.
        chains = 2 * len(set(grouped.groups[named])) < len(set(images.groups[named]))
        if grouping.given or (grouping.sure and not chains):
            images = dataclasses.replace(grouped, grouped_by=(*images.grouped_by, grouping.origin))
            named |= grouping.keys != ""
        else:
            doubted.append(grouping)
    for grouping in doubted:
        images = with_doubtful_groups(images, grouping, labels)
    return images


def with_doubtful_groups(images: ImageSet, grouping: Grouping, labels: np.ndarray) -> ImageSet:
    """Records a doubtful grouping, unless there is one or it could not change the score."""
    if images.doubtful_groups:
        return images
    groups = splits.regrouped(images, grouping.keys).groups
    if not can_change_score(images.groups, groups, labels):
        return images
    return dataclasses.replace(images, doubtful_groups=DoubtfulGroups(grouping.origin, groups))


def _tells_apart(keys: np.ndarray) -> bool:
    """Whether the keys join some images, and not all."""
    named = keys[keys != ""]
    return len(set(named)) < len(named) and len(set(keys)) > 1


def names_the_classes(keys: Iterable[object], labels: Labels) -> bool:
    """Whether each class has one key, and each key one class."""
    if labels.kind != "classes":
        return False
    rows = zip(keys, labels.values, strict=True)
    pairs = {(key, label) for key, label in rows if key and label != UNKNOWN}
    return 0 < len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})


def copies_in(images: ImageSet) -> list[Copy]:
    def sketch_at(row: int) -> np.ndarray:
        made = images.sketches.get(images.digests[row])
        return sketch(images.read(row), images.levels) if made is None else made

    sketches = np.fromiter(map(sketch_at, range(len(images))), SKETCH, len(images))
    return find_distinct_copies(images.digests, sketches)


def with_copies_joined(
    images: ImageSet, copies: Sequence[Copy], use_labels: bool = True
) -> ImageSet:
    """Groups near-copies. In the user's split, a training copy of a held-out image is dropped."""
    labels = images.labels if use_labels else np.zeros(len(images), int)
    copies = with_like_regions(copies, images.regions)
    pairs, keys = split_fixed_views(images.digests, copies, labels)
    group_of = dict(zip(images.digests, images.groups, strict=True))
    images = splits.with_groups_joined(images, [(group_of[a], group_of[b]) for a, b in pairs])
    if any(keys):
        _LOG.warning(
            "%s: most images of a class look like one picture (%s). They are taken as distinct "
            "shots from a fixed camera. If they are copies, the scores flatter the model.",
            *(images.name, first_few(sorted(images.images[keys != ""]), 3)),
        )
        images = with_doubtful_groups(images, Grouping(LOOK_ALIKE, keys, sure=False), labels)
    if not (pairs and images.has_user_split):
        return images
    leaking = splits.leaking(images.splits, joined_groups(images.digests, pairs))
    return images.without(leaking, "a near-duplicate of it is held out")
