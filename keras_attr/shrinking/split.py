"""Chooses the images on which a student is scored."""

from typing import NamedTuple

import numpy as np

from keras_attr.errors import UsageError
from keras_attr.evaluation.folds import deal_folds
from keras_attr.shrinking.images import Images

_FOLDS = 5
_FEWEST_GROUPS, _FEWEST_SCORED = 8, 4
_MOST_SCORED_WITHOUT_LABELS = 300
SPARE_SHARE, _FEWEST_FOR_SPARE = 1 / 7, 140


class Split(NamedTuple):
    """
    Attributes:
        folds: the rows that calibrate and score the student.
        has_labels: whether those are labelled. Otherwise the teacher's answers stand in.
        spare: rows of the pile. They show more exactly how far the student follows its teacher.
    """

    folds: list[np.ndarray]
    has_labels: bool
    spare: np.ndarray

    @property
    def scored(self) -> np.ndarray:
        return np.concatenate(self.folds)


def split_of(images: Images, rows: np.ndarray, share: float) -> Split:
    """Scores that `share` of the labelled ones among `rows`, or else some of the others."""
    labelled, groups = rows[rows < len(images.labelled)], images.groups
    if folds := _folds(labelled, images.labelled.labels.strata, groups, share):
        pile = images.apart_from(np.arange(len(images.labelled)), among=rows)
        has_enough = len(set(groups[pile])) >= _FEWEST_FOR_SPARE
        return Split(folds, True, part_of(pile, groups, SPARE_SHARE) if has_enough else pile[:0])
    share = min(share, _MOST_SCORED_WITHOUT_LABELS / max(len(rows), 1))
    if folds := _folds(rows, np.zeros(len(groups), int), groups, share):
        return Split(folds, False, rows[:0])
    raise UsageError(
        "There are too few images to teach and score a student. Give a larger pile. Also give the "
        "folder that the model learned from, if this machine's cache lacks its pictures."
    )


def part_of(
    rows: np.ndarray, groups: np.ndarray, share: float, strata: np.ndarray | None = None
) -> np.ndarray:
    """Returns about that share of `rows`, in whole groups, and at most half of them."""
    strata = np.zeros(len(groups), int) if strata is None else strata
    parts = deal_folds(rows, strata, groups, max(round(1 / share), 2), 0)
    # The first parts get the largest groups, such as a long burst.
    return parts[-1].held_out if parts else rows[:0]


def _folds(
    rows: np.ndarray, strata: np.ndarray, groups: np.ndarray, share: float
) -> list[np.ndarray]:
    if len(set(groups[rows])) < _FEWEST_GROUPS:
        return []
    if share < 1:
        # The rest has an image of each class, so any of these may be held out.
        rows, strata = part_of(rows, groups, share, strata), np.zeros(len(groups), int)
    if len(set(groups[rows])) < _FEWEST_SCORED:
        return []
    return [fold.held_out for fold in deal_folds(rows, strata, groups, _FOLDS, 0)]
