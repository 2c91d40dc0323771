"""Cross-validation's folds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Holding out more would hardly narrow an interval, so a large set uses only its first folds.
_ENOUGH_HELD_OUT = 2000


class Fold(NamedTuple):
    train: np.ndarray
    held_out: np.ndarray


def deal_folds(
    rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, most: int, seed: int
) -> list[Fold]:
    """Holds out each of `rows` once, with its whole group, and spreads each class over the folds.

    `labels` and `groups` have an entry for every image. A class with one group is never held out,
    since nothing would be left to learn it from.
    """
    row_labels, group_of = labels[rows], np.unique(groups[rows], return_inverse=True)[1]
    classes, their_groups = np.unique(np.column_stack([row_labels, group_of]), axis=0).T
    needed = their_groups[np.bincount(classes)[classes] == 1]
    count = min(most, np.bincount(classes[~np.isin(their_groups, needed)], minlength=1).max())
    if count < 2:
        return []
    members = np.split(np.argsort(group_of, kind="stable"), np.cumsum(np.bincount(group_of))[:-1])
    spare = np.random.default_rng(seed).permutation(np.setdiff1d(group_of, needed))
    fold_of, dealt = np.full(len(rows), -1), np.zeros((row_labels.max() + 1, count))
    sizes, totals = np.zeros(count), np.bincount(row_labels)
    # The largest groups go first, each to the fold that has the least share of its classes.
    for group in sorted(spare, key=lambda group: -len(members[group])):
        group_labels = row_labels[members[group]]
        fold = np.lexsort((sizes, dealt[group_labels].sum(axis=0).round(9)))[0]
        np.add.at(dealt[:, fold], group_labels, 1 / totals[group_labels])
        sizes[fold] += len(group_labels)
        fold_of[members[group]] = fold
    return [Fold(rows[fold_of != fold], rows[fold_of == fold]) for fold in np.flatnonzero(sizes)]


def enough_of(folds: list[Fold]) -> list[Fold]:
    """Returns as many of the first folds as hold out enough images, and at least two."""
    held_out = np.cumsum([len(fold.held_out) for fold in folds])
    return folds[: max(int(np.searchsorted(held_out, _ENOUGH_HELD_OUT)) + 1, 2)]


def held_out_of(folds: Sequence[Fold]) -> np.ndarray:
    return np.concatenate([np.zeros(0, int), *(fold.held_out for fold in folds)])


def few_groups_of_each(
    rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The rows of at most `count` groups a class."""
    chosen = []
    for label in np.unique(labels[rows]):
        members = rows[labels[rows] == label]
        drawn = rng.permutation(np.unique(groups[members]))[:count]
        chosen.append(members[np.isin(groups[members], drawn)])
    return np.concatenate(chosen)
