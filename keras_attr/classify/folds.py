"""Cross-validation's folds."""

import warnings
from typing import NamedTuple

import numpy as np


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
    from sklearn.model_selection import StratifiedGroupKFold  # Slow to import.

    group_of = np.unique(groups, return_inverse=True)[1]
    pairs = np.unique(np.column_stack([labels[rows], group_of[rows]]), axis=0)
    sizes = np.bincount(pairs[:, 0], minlength=labels.max() + 1)
    needed = pairs[sizes[pairs[:, 0]] == 1, 1]
    spare = rows[~np.isin(group_of[rows], needed)]
    spare_sizes = np.bincount(pairs[~np.isin(pairs[:, 1], needed), 0], minlength=1)
    count = min(most, spare_sizes.max())
    if count < 2:
        return []
    dealer = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    # It warns of classes with fewer images than folds, which are simply absent from some.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        held_out = [spare[at] for _, at in dealer.split(spare, labels[spare], group_of[spare])]
    return [Fold(np.setdiff1d(rows, own), own) for own in held_out if len(own)]


def few_groups_of_each(
    rows: np.ndarray, labels: np.ndarray, groups: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """The rows of at most `count` groups a class."""
    kept = []
    for label in np.unique(labels[rows]):
        own = rows[labels[rows] == label]
        kept.append(own[np.isin(groups[own], rng.permutation(np.unique(groups[own]))[:count])])
    return np.concatenate(kept)
