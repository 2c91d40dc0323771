"""Seeded splits that keep groups whole, and stay put when images are added."""

import collections
import dataclasses
import hashlib
from collections.abc import Iterable, Mapping

import numpy as np

from input_pipelines.image_set import SOURCE, TEST, TRAIN, VALIDATION, ImageSet
from keras_attr.core.groups import joined_groups
from keras_attr.errors import InputError

BY_IMAGE = {TEST: 0.2, VALIDATION: 0.2, TRAIN: 0.6}
SPELLINGS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("validation", "valid", "val", "dev"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
}
_HELD_OUT_CLASSES = 0.2
_FEWEST_ZERO_SHOT_CLASSES = 5
_MOST_HELD_OUT_FIRST = (TEST, VALIDATION, TRAIN, SOURCE, "")


def draw(key: str, seed: int) -> float:
    """Hashes a key to a number in [0, 1), so that no image's split depends on another's."""
    return int.from_bytes(hashlib.sha256(f"{seed} {key}".encode()).digest()[:6]) / 2**48


def by_group(
    images: ImageSet,
    shares: Mapping[str, float],
    seed: int,
    rows: np.ndarray | None = None,
    use_labels: bool = True,
) -> ImageSet:
    """Deals `rows`, by default those without a split. `shares` lists training last.

    Where chance leaves a class out of a split, it is given one group. A class with fewer groups
    than there are splits is used for training only.
    """
    rows = images.rows("") if rows is None else rows
    names, bounds = list(shares), np.cumsum(list(shares.values()))[:-1]
    labels = images.labels[rows] if use_labels else np.zeros(len(rows))
    splits = images.splits.copy()
    for label in np.unique(labels):
        members = rows[labels == label]
        draws = {group: draw(f"{names} {group}", seed) for group in set(images.groups[members])}
        groups = sorted(draws, key=draws.__getitem__)
        # Sorted by their draws, the groups are cut at these positions.
        cuts = np.searchsorted([draws[group] for group in groups], bounds)
        for cut in range(len(cuts)):
            earliest = cuts[cut - 1] + 1 if cut else 1
            cuts[cut] = min(max(cuts[cut], earliest), len(groups) - len(cuts) + cut)
        if len(groups) < len(names):
            cuts[:] = 0
        dealt = np.searchsorted(cuts, np.arange(len(groups)), side="right")
        split_of = {group: names[part] for group, part in zip(groups, dealt, strict=True)}
        splits[members] = [split_of[group] for group in images.groups[members]]
    return _with_whole_groups(images, splits)


def with_validation(images: ImageSet, seed: int, share: float = 0.2) -> ImageSet:
    """Deals what has no split, and holds out training images if their classes have none."""
    images = by_group(images, BY_IMAGE, seed)
    train = images.rows(TRAIN)
    if np.isin(images.labels[images.rows(VALIDATION)], images.classes_in(train)).any():
        return images
    return by_group(images, {VALIDATION: share, TRAIN: 1 - share}, seed, train)


def for_cross_validation(images: ImageSet) -> ImageSet:
    """Holds nothing out. The user's own validation and test images keep their names."""
    given = np.isin(images.splits, (VALIDATION, TEST))
    return images.with_splits(np.where(given, images.splits, TRAIN))


def cleared(images: ImageSet) -> ImageSet:
    return dataclasses.replace(
        images, splits=np.full(len(images), "", object), has_user_split=False
    )


def novel_classes(images: ImageSet, split: str) -> np.ndarray:
    """Returns the classes that first appear in `split`, from training towards test."""
    earlier = images.rows(TRAIN, VALIDATION) if split == TEST else images.rows(TRAIN)
    return np.setdiff1d(images.classes_in(images.rows(split)), images.classes_in(earlier))


def without_held_out(source: ImageSet, target: ImageSet, *held_out: str) -> ImageSet:
    """The source without the images that the target holds out, nor their bursts and copies."""
    digests = set(target.digests[target.rows(*held_out)])
    groups = {
        g for g, digest in zip(source.groups, source.digests, strict=True) if digest in digests
    }
    twins = np.array([group in groups for group in source.groups], bool)
    return source.without(twins, f"{target.name} holds out a copy of it")


def without_stray_classes(images: ImageSet) -> ImageSet:
    """Drops untrained classes from a held-out split that also has trained ones."""
    for split in (VALIDATION, TEST):
        novel = novel_classes(images, split)
        if len(novel) < len(images.classes_in(images.rows(split))):
            strays = (images.splits == split) & np.isin(images.labels, novel)
            images = images.without(strays, "its class has no training image")
    return images


def by_class(images: ImageSet, seed: int) -> ImageSet:
    """Splits the classes 64/16/20, as is usual in few-shot learning."""
    classes = _shuffled_classes(images, images.classes_in(np.arange(len(images))), seed)
    if len(classes) < 6:
        raise InputError(
            f"{images.name} has {len(classes)} classes, and holding out whole classes needs 6. "
            "Add classes, or use --set hold_out=images."
        )
    test, validation = (max(round(share * len(classes)), 2) for share in (0.2, 0.16))
    splits = np.full(len(images), TRAIN, object)
    splits[np.isin(images.labels, classes[:test])] = TEST
    splits[np.isin(images.labels, classes[test : test + validation])] = VALIDATION
    return _with_whole_groups(images, splits)


def for_zero_shot(images: ImageSet, seed: int) -> ImageSet:
    """Completes a split, so that test and validation each have seen and unseen classes."""
    lacks_unseen = images.has_user_split and not len(novel_classes(images, TEST))
    if lacks_unseen or not len(images.rows(TEST)):
        photographed = len(images.classes_in(np.arange(len(images))))
        if photographed < _FEWEST_ZERO_SHOT_CLASSES:
            raise InputError(
                f"{images.name} has photographs of {photographed} classes. Zero-shot needs "
                f"{_FEWEST_ZERO_SHOT_CLASSES}: two to train, one to calibrate and two to score."
            )
        rows = images.rows("", TRAIN, VALIDATION) if lacks_unseen else images.rows("")
        images = _hold_out_classes(images, rows, TEST, 2, seed)
    images = by_group(images, BY_IMAGE, seed)
    if not len(novel_classes(images, VALIDATION)):
        images = _hold_out_classes(images, images.rows(TRAIN), VALIDATION, 1, seed)
    images = with_validation(images, seed)
    if len(images.classes_in(images.rows(TRAIN))) < 2:
        raise InputError(f"The split of {images.name} leaves fewer than two classes to train on.")
    return images


def distinct(images: ImageSet) -> ImageSet:
    """Keeps one image of each set of identical files that have the same label."""
    first: dict[tuple[object, ...], int] = {}
    for row in range(len(images)):
        cells = b"" if images.attributes is None else images.attributes[row].tobytes()
        value = b"" if images.values is None else images.values[row].tobytes()
        label = images.labels[row], cells, value, images.regions_digest(row)
        first.setdefault((images.digests[row], *label), row)
    return images.take(np.array(sorted(first.values()), int))


def regrouped(images: ImageSet, keys: Iterable[str]) -> ImageSet:
    """Also joins the groups of rows that share a non-empty key; the key then names the group."""
    pairs = [(key, group) for group, key in zip(images.groups, keys, strict=True) if key]
    return with_groups_joined(images, pairs)


def with_groups_joined(images: ImageSet, pairs: Iterable[tuple[str, str]]) -> ImageSet:
    """Joins pairs of groups, and widens the doubtful groups so that none cuts a sure one."""
    groups, doubt = np.array(joined_groups(images.groups, pairs), object), images.doubtful_groups
    if doubt:
        wider = joined_groups(doubt.groups, zip(doubt.groups, groups, strict=True))
        doubt = doubt._replace(groups=np.array(wider, object))
    return dataclasses.replace(images, groups=groups, doubtful_groups=doubt)


def cut_groups(images: ImageSet) -> list[list[int]]:
    """For each group that lies in several splits, one of its rows from each."""
    found: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for row, (group, split) in enumerate(zip(images.groups, images.splits, strict=True)):
        if split:
            found[group].setdefault(split, row)
    return [list(rows.values()) for rows in found.values() if len(rows) > 1]


def leaking(splits: np.ndarray, keys: Iterable[str]) -> np.ndarray:
    """Marks the rows whose key is also found in a more held-out split."""
    ranks = [_MOST_HELD_OUT_FIRST.index(split) for split in splits]
    keys = list(keys)
    best: dict[str, int] = {}
    for key, rank in zip(keys, ranks, strict=True):
        best[key] = min(rank, best.get(key, rank))
    return np.array([rank > best[key] for key, rank in zip(keys, ranks, strict=True)], bool)


def _shuffled_classes(images: ImageSet, classes: Iterable[int], seed: int) -> list[int]:
    return sorted(classes, key=lambda label: draw(images.classes[label], seed))


def _hold_out_classes(
    images: ImageSet, rows: np.ndarray, split: str, fewest: int, seed: int
) -> ImageSet:
    classes = _shuffled_classes(images, images.classes_in(rows), seed)
    # Classes too small to split go last, since they would give no usable score.
    classes.sort(key=lambda label: len(set(images.groups[images.labels == label])) < len(BY_IMAGE))
    held_out = classes[: max(round(_HELD_OUT_CLASSES * len(classes)), fewest)]
    splits = images.splits.copy()
    splits[rows[np.isin(images.labels[rows], held_out)]] = split
    return _with_whole_groups(images, splits)


def _with_whole_groups(images: ImageSet, splits: np.ndarray) -> ImageSet:
    """A group that the new splits cut, because it spans classes, goes to its most held-out one.

    A published split that already cuts a group is left as it is.
    """
    found, before = collections.defaultdict(set), collections.defaultdict(set)
    for group, new, old in zip(images.groups, splits, images.splits, strict=True):
        found[group].add(new)
        before[group].add(old)
    for row, group in enumerate(images.groups):
        if len(found[group]) > 1 and len(before[group] - {""}) <= 1:
            given = before[group] - {""} if "" in before[group] else set()
            splits[row] = min(given or found[group], key=_MOST_HELD_OUT_FIRST.index)
    return images.with_splits(splits)
