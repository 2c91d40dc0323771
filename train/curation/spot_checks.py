"""Which answers are a fair test, for the labelling page and for a run alike.

The images that `label` chooses are easier or harder than most, so a score on them would mislead.
Only those that were drawn at random are scored, by a model that learned from none of them.
"""

import collections
import dataclasses
import itertools
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import numpy as np

from input_pipelines.folders import ReadOptions
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet
from input_pipelines.splits import draw
from keras_attr.errors import InputError
from train.curation.answers import Answers
from train.curation.sheet import NUMBERS

FEWEST_CHECKS = 10
_NO_COINCIDENCE = 1e-4


def in_random_order(names: Iterable[str]) -> list[str]:
    """Shuffles the names, in the same way at every start."""
    return sorted(names, key=random_sort_key)


def random_sort_key(name: str) -> float:
    return draw(name, 0)


def drawn_at_random(
    answered: Collection[str], random_order: Iterable[str], contents: Mapping[str, object]
) -> set[str]:
    """Returns the answered images at the start of `random_order`, up to the first gap.

    An answer holds for the files with equal `contents` too.
    """
    answer_of = {contents.get(name, name): name for name in answered}
    in_order = (contents.get(name, name) for name in random_order)
    return {answer_of[content] for content in itertools.takewhile(answer_of.__contains__, in_order)}


def choose_checks(drawn: Iterable[int], labels: np.ndarray, groups: np.ndarray) -> list[int]:
    """The first of the rows `drawn` that can be spared with their groups, one row a group.

    Two thirds of the images, and some of every class, are left to learn from.
    """
    members = collections.defaultdict(list)
    for label, group in zip(labels, groups, strict=True):
        members[group].append(label)
    checks, learned, room = [], collections.Counter(labels), len(labels) // 3
    for row in drawn:
        taken = collections.Counter(members.pop(groups[row], ()))
        if 0 < taken.total() <= room and all(learned[label] > n for label, n in taken.items()):
            checks.append(row)
            learned.subtract(taken)
            room -= taken.total()
    return checks


def with_spot_checks(images: ImageSet, folder: str, options: ReadOptions) -> ImageSet:
    """Makes the spot checks the test split, if `label` chose the images and there are enough."""
    checks = _checks_of(images, folder, options)
    if checks is None:
        return images
    is_fair = len(checks) >= FEWEST_CHECKS
    groups = set(images.groups[checks]) if is_fair else set()
    tested = [group in groups for group in images.groups]
    return dataclasses.replace(
        images.with_splits(np.where(tested, TEST, TRAIN)), has_user_split=is_fair
    )


def why_no_score(images: ImageSet, folder: str, options: ReadOptions) -> str | None:
    """Explains why the result of `with_spot_checks` has no test split, if that is so."""
    checks = None if len(images.rows(TEST)) else _checks_of(images, folder, options)
    if checks is None:
        return None
    return (
        "No score yet: `keras-attr label` chose these images for being typical or hard, so a "
        f"score on them would mislead. It takes {FEWEST_CHECKS} spot checks, drawn at random, and "
        f"{len(checks)} can be used. Label more screens on that page, and run again."
    )


def _checks_of(images: ImageSet, folder: str, options: ReadOptions) -> list[int] | None:
    """Returns the rows of the spot checks, or None if all the labels are a fair sample."""
    # Of several columns, an image may be labelled in one and still wait for another.
    may_wait = images.unlabelled or (images.is_folder and not images.classes)
    if not may_wait or options.from_names or options.from_folders:
        return None
    sets = [images, images.unlabelled] if images.unlabelled else [images]
    contents = {
        n: digest for part in sets for n, digest in zip(part.images, part.digests, strict=True)
    }
    answers = Answers(Path(folder), contents, options.table, options.columns)
    try:
        sheet = answers.read()
    except InputError:
        return None  # `label` could not have written it.
    questions = [name for name in sheet.questions if any(sheet.columns_of(name).values())]
    if images.values is not None:
        questions = [name for name in questions if name == images.value_name]
    elif images.classes:
        questions = [name for name in questions if sheet.kind_of(name) != NUMBERS][:1]
    if not questions or not (images.classes or answers.has_picks()):
        return None
    answered = set(contents).intersection(*map(sheet.answered, questions))
    known = {*(images.digests if images.classes else ()), *(contents[name] for name in answered)}
    waiting = np.array([digest not in known for part in sets for digest in part.digests])
    if images.has_user_split:
        waiting &= np.isin(np.concatenate([part.splits for part in sets]), (TEST, VALIDATION))
    if not waiting.any():
        return None

    in_turn = drawn_at_random(answered, in_random_order(contents), contents)
    drawn = (answers.drawn() & answered) | in_turn
    # Release 0.1.0 kept no record, but its spot checks begin the same order.
    by_chance = (len(known) / len(set(contents.values()))) ** len(drawn)
    if not (answers.has_picks() or by_chance < _NO_COINCIDENCE) or drawn.issuperset(images.images):
        return None
    rows = {name: row for row, name in enumerate(images.images)}
    in_order = [rows[name] for name in in_random_order(drawn) if name in rows]
    labels = images.labels if images.classes else np.zeros(len(images), int)
    return choose_checks(in_order, labels, images.groups)
