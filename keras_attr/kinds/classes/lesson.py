"""Teaches a model of classes. Where it keeps all its images' views, that is fitting it again."""

import dataclasses
from pathlib import Path

import numpy as np

from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit
from keras_attr.core.kind import Kind
from keras_attr.core.lesson import Embed, Lesson, Taught
from keras_attr.core.model import FittedState
from keras_attr.core.support_set import SupportImages, SupportSet
from keras_attr.errors import UsageError
from keras_attr.evaluation.gate import Change, Record
from keras_attr.heads.embedding import take
from keras_attr.kinds.classes.editing import ClassEditor
from keras_attr.kinds.classes.head import Classes
from keras_attr.rows import floats, unit_rows
from keras_attr.words.text_encoder import TextEncoder, going_on_offline


def teach_classes(
    kind: Kind, state: FittedState, lesson: Lesson, embed: Embed, cache_dir: Path
) -> Taught:
    head, support = state.head, state.support
    assert isinstance(head, Classes)
    editor = ClassEditor(head)
    for name in lesson.remove:
        editor.remove(name)
        support = _without_class(_without_its_unlabelled(support, head, name), name)
    if lesson.attributes:
        editor.describe(lesson.attributes)
    for name, digests in lesson.examples.items():
        if lesson.append and editor.has_visual_vector(name):
            digests = [d for d in digests if support.trained_on.get(d, "") not in (name, None)]
        else:
            support = _without_class(support, name)
        if digests:
            views = embed(digests)
            editor.show(name, views, lesson.append)
            needed = {view: views[view] for view in support.images.views or ("summary",)}
            more = lesson.support_images(digests, np.full(len(digests), name), needed)
            support = _with_examples(support, name, more)

    def texts_of(names: list[str]) -> np.ndarray:
        assert head.text_fusion
        with going_on_offline(needs_words=bool(lesson.described)):
            encoder = TextEncoder(head.text_fusion.reader, cache_dir)
            return encoder.class_vectors(names, lesson.described)
        # The mean text speaks neither for nor against a class.
        return np.tile(unit_rows(head.visual_and_text_vectors()[1].mean(axis=0)), (len(names), 1))

    editor.read(lesson.described, texts_of)
    edited = editor.finish()
    if support.summary_shares and len(support.images) and (editor.changes or lesson.policy):
        state = FittedState(state.embedder, edited, support)
        return _refitted(state, edited, kind, cache_dir)._replace(changes=editor.changes)
    if editor.changes:
        edited = dataclasses.replace(edited, policy=edited.policy.withdrawn())
    taught = FittedState(state.embedder, edited, support)
    return Taught(taught, editor.changes, change=_change_on_support(state, taught))


def _refitted(state: FittedState, edited: Classes, kind: Kind, cache_dir: Path) -> Taught:
    """Fits the model again on its support set, with the classes and words of `edited`."""
    recipe = kind.recipe_of(state, edited.names, cache_dir)
    result = fit(Dataset.of_support(state.support, edited.names), kind, recipe)
    record = result.state.support.record
    refitted = dataclasses.replace(result.state, support=state.support)
    refitted = refitted.with_head(taught=edited.taught, scene=edited.scene)
    if edited.scene:  # Only both backbones together tell a whole photograph from a box.
        refitted = refitted.with_head(first_opinion=edited.first_opinion)
    change = Change.between(state.support.record, record)
    return Taught(refitted.with_support(record=record), [], result.expected, change)


def _change_on_support(before: FittedState, after: FittedState) -> Change | None:
    """Compares both models on the stored sample, since an edit has no held-out images."""
    images, embedder = before.support.images, before.embedder
    images = images.take(np.flatnonzero(np.isin(images.digests, after.support.images.digests)))
    if not (len(images) and embedder.projections and set(embedder.viewed) <= images.views.keys()):
        return None

    def record(state: FittedState) -> Record:
        best = state.answer(images.wide_views())["probabilities"].argmax(axis=1)
        wrong = np.array(state.head.names)[best] != images.labels
        return Record(images.digests, images.labels, floats(wrong), images.groups)

    return Change.between(record(before), record(after))


def _with_examples(support: SupportSet, name: str, more: SupportImages) -> SupportSet:
    """Adds images to a class. One that was known under another class moves to this one."""
    images = support.images.take(np.flatnonzero(~np.isin(support.images.digests, more.digests)))
    if support.summary_shares and (emptied := set(support.images.labels) - {name, *images.labels}):
        raise UsageError(
            f"Classes {str(min(emptied))!r} and {name!r} would be indistinguishable: they have the "
            "same images. To rename a class, remove it in the same lesson."
        )
    trained_on = {**support.trained_on, **dict.fromkeys(more.digests.tolist(), name)}
    return dataclasses.replace(support, trained_on=trained_on, images=images.joined(more))


def _without_class(support: SupportSet, name: str) -> SupportSet:
    # Unless the model is fitted again, its embedding has still learned from these images.
    trained_on = {
        digest: "" if label == name else label
        for digest, label in support.trained_on.items()
        if label != name or not support.summary_shares
    }
    images = support.images.take(np.flatnonzero(support.images.labels != name))
    return dataclasses.replace(support, trained_on=trained_on, images=images)


def _without_its_unlabelled(support: SupportSet, head: Classes, name: str) -> SupportSet:
    """Drops the unlabelled images nearest to a removed class, which would distort another."""
    if support.unlabelled is None:
        return support
    summaries = support.unlabelled["summary"].astype(np.float32)
    nearest = np.array(head.anchors.owners)[(summaries @ head.anchors.vectors.T).argmax(axis=1)]
    others = np.flatnonzero(nearest != name)
    return dataclasses.replace(
        support, unlabelled=take(support.unlabelled, others) if len(others) else None
    )
