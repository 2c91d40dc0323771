"""Teaches a model of tags, or of several label columns."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit
from keras_attr.core.kind import Kind
from keras_attr.core.labels import UNKNOWN
from keras_attr.core.lesson import Embed, Lesson, Taught
from keras_attr.core.model import FittedState
from keras_attr.core.support_set import SupportImages, SupportSet
from keras_attr.errors import UsageError, first_few
from keras_attr.evaluation.gate import Change
from keras_attr.kinds.tags.fit import FEWEST_IMAGES
from keras_attr.kinds.tags.head import Tags
from keras_attr.kinds.tags.words import directions_of, unfitted_tags
from keras_attr.names import counted, name_key


def teach_tags(
    kind: Kind, state: FittedState, lesson: Lesson, embed: Embed, cache_dir: Path
) -> Taught:
    """Fits again the tags or columns that the lesson names, and leaves the others.

    A promise is about all of them, so a model that has one is fitted again whole, if it can be.
    """
    head = state.head
    assert isinstance(head, Tags)
    support, shown = state.support, list(dict.fromkeys([*lesson.examples, *lesson.absent]))
    staying = [name for name in head.names if name not in lesson.remove]
    names = list(dict.fromkeys([*staying, *shown, *lesson.described]))
    if not names:
        raise UsageError("That would leave the model with no tag.")
    columns = {name: column_of(name, head) for name in names} if head.columns else {}
    images = _with_tag_labels(state, names, columns, lesson, embed)
    changes, taught = _changes(head, lesson)

    touched = {*shown, *lesson.described}
    questions = {column_of(name, head) for name in (*touched, *lesson.remove) if columns}
    has_labels = dict(zip(names, (images.labels != UNKNOWN).any(axis=0), strict=True))
    keeps_all = len(support.images) == len(support.trained_on)
    renews = keeps_all and bool(head.policy.min_accuracy or lesson.policy)
    labelled = [
        name
        for name in names
        if has_labels[name] and (renews or name in touched or columns.get(name) in questions)
    ]
    named = [name for name in names if name in touched and name not in labelled]
    if lesson.described:  # Without a network, this lesson cannot go on.
        directions_of(state, list(lesson.described), cache_dir, needs_words=True)

    new = head.only([name for name in staying if name not in (*labelled, *named)])
    new = dataclasses.replace(new, policy=head.policy.withdrawn())
    if named:
        width, length = head.kernel.shape[1], state.embedder.reading_length
        directions = directions_of(state, named, cache_dir)
        new = new.joined(unfitted_tags(named, directions, width, length))
    support = dataclasses.replace(support.having_seen(images.digests), images=images)
    expected, change = None, None
    if labelled:
        flags = images.labels[:, [names.index(name) for name in labelled]]
        dataset = Dataset.of_support(
            SupportSet(images=dataclasses.replace(images, labels=flags)), labelled
        )
        dataset = dataclasses.replace(dataset, columns=[columns[n] for n in labelled if columns])
        _check_enough(dataset, has_words=bool(head.text_fusion))
        result = fit(dataset, kind, kind.recipe_of(state, labelled, cache_dir))
        fitted, record, expected = result.state.head, result.state.support.record, result.expected
        assert isinstance(fitted, Tags)
        new = dataclasses.replace(
            new.joined(fitted),
            anchors=fitted.anchors,
            unknown_below=fitted.unknown_below,
            policy=fitted.policy if renews else new.policy,
        )
        change = Change.between(support.record, record)
        support = dataclasses.replace(support, record=support.record.updated(record))
    # A value whose images all went to another is gone.
    left = [name for name in names if name in new.names]
    images = dataclasses.replace(images, labels=images.labels[:, np.isin(names, left)])
    new = dataclasses.replace(new.only(left), taught={n: taught[n] for n in left if n in taught})
    state = FittedState(state.embedder, new, dataclasses.replace(support, images=images))
    return Taught(state, changes, expected if labelled == names else None, change)


def _changes(head: Tags, lesson: Lesson) -> tuple[list[str], dict[str, str]]:
    """Returns the lesson's changes in words, and the head's new `taught`."""
    changes, taught = [f"removed {name}" for name in lesson.remove], dict(head.taught)
    for name in dict.fromkeys([*lesson.examples, *lesson.absent, *lesson.described]):
        absent = () if head.columns else lesson.absent.get(name, ())
        count, is_known = len({*lesson.examples.get(name, ()), *absent}), name in head.names
        source = counted(count, "example") if count else "its words"
        if is_known and lesson.append and count:
            changes.append(f"added {source} to {name}")
            taught.setdefault(name, "more examples")
        else:
            changes.append(f"{'replaced' if is_known else 'added'} {name}, from {source}")
            taught[name] = "examples" if count else "words"
    return changes, taught


def _with_tag_labels(
    state: FittedState, names: list[str], columns: Mapping[str, str], lesson: Lesson, embed: Embed
) -> SupportImages:
    """The kept images and the lesson's, with a label for each of `names`."""
    images, old_names = state.support.images, state.head.names
    labels = np.full((len(images), len(names)), UNKNOWN, np.int8)
    for tag, name in enumerate(names):
        is_replaced = name in lesson.examples and not lesson.append
        if name in old_names and len(images) and not is_replaced:
            labels[:, tag] = images.labels[:, old_names.index(name)]
    images = dataclasses.replace(images, labels=labels)
    shown = [d for digests in (*lesson.examples.values(), *lesson.absent.values()) for d in digests]
    if new := sorted(set(shown) - set(images.digests)):
        blank, views = np.full((len(new), len(names)), UNKNOWN, np.int8), embed(new)
        needed = {name: views[name] for name in state.embedder.viewed}
        images = images.joined(lesson.support_images(new, blank, needed))
    for tag, name in enumerate(names):
        column, has_it = (
            images.labels[:, tag],
            np.isin(images.digests, lesson.examples.get(name, [])),
        )
        if columns:  # The image loses the value that it had.
            images.labels[np.ix_(has_it, np.array(list(columns.values())) == columns[name])] = 0
        column[np.isin(images.digests, lesson.absent.get(name, []))] = 0
        column[has_it] = 1
        if name in lesson.examples and not (columns or (column == 0).any()):
            column[column == UNKNOWN] = 0  # Nothing else says what the tag is not.
    return dataclasses.replace(images, taught=images.taught | np.isin(images.digests, shown))


def _check_enough(dataset: Dataset, has_words: bool) -> None:
    names, flags = dataset.labels.names, dataset.labels.values.T
    lacking = [name for name, given in zip(names, flags, strict=True) if not {0, 1} <= set(given)]
    if (lacking and not (has_words or dataset.columns)) or len(set(dataset.groups)) < FEWEST_IMAGES:
        raise UsageError(
            f"A tag needs {FEWEST_IMAGES} distinct images, some with it and some without: "
            f"{first_few(lacking or names)}."
        )


def column_of(name: str, head: Tags) -> str:
    """The head's label column that a name such as "colour: red" belongs to."""
    columns = list(dict.fromkeys(head.columns.values()))
    matching = [column for column in columns if name_key(name).startswith(f"{name_key(column)}:")]
    if not matching:
        raise UsageError(
            f"{name!r} names none of this model's columns, which are {first_few(columns, 10)}. "
            f"Write it as '{columns[0]}: value'. A new column needs a new run."
        )
    return max(matching, key=len)
