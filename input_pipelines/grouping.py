"""Keeps the images of one item, patient or clip together, as columns and sub-folders name them."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from input_pipelines.image_set import ImageSet
from input_pipelines.splits import regrouped
from keras_attr.core.groups import DoubtfulGroups, can_change_score
from keras_attr.core.labels import UNKNOWN, Labels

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
    """`PatientID`, `patient_id` and `patient id` have the same, and `take07` has two."""
    return re.findall(r"[^\W\d_]+|\d+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def with_groupings(images: ImageSet, groupings: Sequence[Grouping], labels: np.ndarray) -> ImageSet:
    """Joins the sure groupings, and keeps the first of the others that could change a score."""
    named, doubted = np.zeros(len(images), bool), []
    for grouping in groupings:
        if not (grouping.given or _tells_apart(grouping.keys)):
            continue
        grouped = regrouped(images, grouping.keys)
        # Lesions numbered 1 and 2 within each patient would chain all the patients together.
        chains = 2 * len(set(grouped.groups[named])) < len(set(images.groups[named]))
        if grouping.given or (grouping.sure and not chains):
            images = dataclasses.replace(grouped, grouped_by=(*images.grouped_by, grouping.origin))
            named |= grouping.keys != ""
        else:
            doubted.append(grouping)
    for grouping in doubted:
        images = with_doubt(images, grouping, labels)
    return images


def with_doubt(images: ImageSet, grouping: Grouping, labels: np.ndarray) -> ImageSet:
    """Notes the grouping, unless one is noted already or most classes could not be scored by it."""
    if images.doubtful_groups:
        return images
    groups = regrouped(images, grouping.keys).groups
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
    pairs = {(k, at) for k, at in zip(keys, labels.values, strict=True) if k and at != UNKNOWN}
    return 0 < len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})
