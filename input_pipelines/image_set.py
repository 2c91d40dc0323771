"""The records that every data set and folder is turned into."""

import dataclasses
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_attr.core.groups import DoubtfulGroups
from keras_attr.core.labels import UNKNOWN
from keras_attr.preprocessing.contrast import Levels

TRAIN, VALIDATION, TEST, SOURCE = "train", "validation", "test", "source"

Cell = float | str | None


class Omission(NamedTuple):
    """Files that were left out for one reason."""

    reason: str
    names: tuple[str, ...]
    missing: bool = False  # They are images that should have been used, and could not be.


@dataclasses.dataclass(frozen=True)
class ImageSet:
    """An index of images, one row each; the images themselves stay on disk."""

    name: str
    read: Callable[[int], bytes]
    images: np.ndarray
    digests: np.ndarray
    labels: np.ndarray  # An index into `classes`, or UNKNOWN.
    splits: np.ndarray  # Empty where the data set prescribes none.
    groups: np.ndarray  # Rows of one group never part.
    classes: tuple[str, ...] = ()
    class_attributes: dict[str, dict[str, Cell]] | None = None
    attribute_names: tuple[str, ...] = ()
    attributes: np.ndarray | None = None  # [rows, attributes]: 1, 0 or UNKNOWN.
    values: np.ndarray | None = None  # The number to learn, as float64; NaN if it has none.
    value_name: str = ""
    regions: np.ndarray | None = None  # A `Boxes`, a `Mask` or None, numbered as `classes`.
    keypoints: np.ndarray | None = None  # [rows, points, (x, y) in 0–1]; NaN where hidden.
    missing: int = 0
    synthetic: bool = False
    is_folder: bool = False
    has_user_split: bool = False  # The user chose the test split, so it is to be kept.
    left_out: tuple[Omission, ...] = ()
    unlabelled: "ImageSet | None" = None  # The folder's other images, which have no label.
    photographs: "ImageSet | None" = None  # If the rows are boxes: some whole ones, unlabelled.
    grouped_by: tuple[str, ...] = ()  # The columns and sub-folders behind `groups`, in words.
    doubtful_groups: DoubtfulGroups | None = None
    levels: Levels | None = None  # The one scale of its images of more than 8 bits.
    # By digest, for finding near-duplicates: those that were made while the files were checked.
    sketches: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.images)

    def rows(self, *splits: str) -> np.ndarray:
        return np.flatnonzero(np.isin(self.splits, splits))

    def classes_in(self, rows: np.ndarray) -> np.ndarray:
        return np.setdiff1d(self.labels[rows], [UNKNOWN])

    def with_splits(self, splits: np.ndarray) -> "ImageSet":
        return dataclasses.replace(self, splits=np.asarray(splits, dtype=object))

    def take(self, rows: np.ndarray) -> "ImageSet":
        columns: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        if doubt := self.doubtful_groups:
            columns["doubtful_groups"] = doubt._replace(groups=doubt.groups[rows])
        return dataclasses.replace(self, read=lambda row: self.read(int(rows[row])), **columns)

    def without(self, unwanted: np.ndarray, reason: str) -> "ImageSet":
        """Leaves out the rows that a mask marks, and records why."""
        if not unwanted.any():
            return self
        omission = Omission(reason, tuple(sorted(self.images[unwanted])))
        return self.take(np.flatnonzero(~unwanted)).noting(omission)

    def noting(self, *omissions: Omission) -> "ImageSet":
        return dataclasses.replace(
            self,
            left_out=(*self.left_out, *(omission for omission in omissions if omission.names)),
            missing=self.missing + sum(len(names) for _, names, missing in omissions if missing),
        )

    def names_left_out(self) -> list[str]:
        names = {name for omission in self.left_out for name in omission.names}
        return sorted(names - set(self.images))

    def regions_digest(self, row: int) -> str:
        """A hash of an image's boxes or mask, or "" if it has none."""
        found = None if self.regions is None else self.regions[row]
        return "" if found is None else hashlib.sha256(found.to_bytes()).hexdigest()

    def fingerprint(self) -> str:
        """Returns a hash of everything that a run reads from these images."""
        digest = hashlib.sha256(
            repr((self.classes, self.class_attributes, self.attribute_names)).encode()
        )
        for column in (self.images, self.digests, self.labels, self.splits, self.groups):
            digest.update(repr(column.tolist()).encode())
        if self.attributes is not None:
            digest.update(self.attributes.astype(np.int8).tobytes())
        if self.values is not None:
            digest.update(repr((self.value_name, self.values.tolist())).encode())
        if self.regions is not None:
            digest.update(repr(list(map(self.regions_digest, range(len(self))))).encode())
        if self.doubtful_groups:
            digest.update(repr(self.doubtful_groups.groups.tolist()).encode())
        if self.levels:
            digest.update(repr(self.levels).encode())
        return digest.hexdigest()[:16]


def concatenate(sets: Sequence[ImageSet]) -> ImageSet:
    """The images of several sets under one numbering, without their labels.

    A model has one scale for deep images, so all take that of the first set that has one.
    """
    starts = np.cumsum([0, *map(len, sets)])

    def read(row: int) -> bytes:
        which = int(np.searchsorted(starts, row, side="right")) - 1
        return sets[which].read(row - int(starts[which]))

    def joined(column: str) -> np.ndarray:
        return np.concatenate([getattr(part, column) for part in sets])

    return ImageSet(
        name="+".join(part.name for part in sets),
        read=read,
        images=joined("images"),
        digests=joined("digests"),
        labels=np.full(starts[-1], UNKNOWN),
        splits=joined("splits"),
        groups=joined("groups"),
        levels=next((part.levels for part in sets if part.levels), None),
    )
