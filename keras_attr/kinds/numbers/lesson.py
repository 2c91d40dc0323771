"""Teaches a model of numbers more images. A lesson's names are their numbers."""

import contextlib
import dataclasses
import math
from pathlib import Path

import numpy as np

from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit
from keras_attr.core.kind import Kind
from keras_attr.core.lesson import MORE_EXAMPLES, Embed, Lesson, Taught
from keras_attr.core.model import FittedState
from keras_attr.core.support_set import SupportImages, SupportSet
from keras_attr.errors import UsageError
from keras_attr.evaluation.gate import Change, Record
from keras_attr.heads.embedding import Dense
from keras_attr.heads.novelty import Anchors
from keras_attr.kinds.numbers.fit import USUAL_NOISE, ridge
from keras_attr.kinds.numbers.head import Numbers, errors
from keras_attr.names import counted


def teach_numbers(
    kind: Kind, state: FittedState, lesson: Lesson, embed: Embed, cache_dir: Path
) -> Taught:
    support, head = state.support, state.head
    assert isinstance(head, Numbers)
    given = {
        digest: number_in(name) for name, digests in lesson.examples.items() for digest in digests
    }
    digests = [d for d, number in given.items() if support.trained_on.get(d) != str(number)]
    if not digests:
        return Taught(state, [])
    keeps_all = len(support.images) == len(support.trained_on)
    views = embed(digests)
    needed = {name: views[name] for name in state.embedder.viewed}
    more = lesson.support_images(digests, np.array([given[digest] for digest in digests]), needed)
    others = support.images.take(np.flatnonzero(~np.isin(support.images.digests, digests)))
    trained_on = {**support.trained_on, **{digest: str(given[digest]) for digest in digests}}
    support = dataclasses.replace(support, trained_on=trained_on, images=others.joined(more))
    changes, taught = [f"added {counted(len(digests), 'example')}"], {MORE_EXAMPLES: MORE_EXAMPLES}
    if not keeps_all:
        corrected = _corrected(state, head, support).with_head(taught=taught)
        change = Change.between(
            _record(state, head, others), _record(corrected, head, others), kind.metric
        )
        return Taught(corrected, changes, change=change)

    recipe = kind.recipe_of(state, head.names, cache_dir)
    result = fit(Dataset.of_support(support, head.names), kind, recipe)
    record = result.state.support.record
    refitted = dataclasses.replace(result.state, support=support).with_head(taught=taught)
    change = Change.between(support.record, record, kind.metric)
    return Taught(refitted.with_support(record=record), changes, result.expected, change)


def number_in(name: str) -> float:
    with contextlib.suppress(ValueError):
        if math.isfinite(number := float(name)):
            return number
    raise UsageError(f"A model of numbers needs a number for each image. Received: {name!r}")


def _corrected(state: FittedState, head: Numbers, support: SupportSet) -> FittedState:
    """Adds a fit of the residuals on the stored sample, for a model that lacks all images."""
    images, answers = support.images, head.estimator
    embeddings = state.embedder.embed(images.wide_views())
    left_over = answers.scale.targets(images.labels) - answers.targets(embeddings)
    kernel, bias = ridge(embeddings, left_over, USUAL_NOISE, images.weights)
    regression = Dense(answers.regression.kernel + kernel, answers.regression.bias + bias)
    anchors = head.anchors.joined(Anchors.of_images(images.views["summary"][images.taught]))
    novelty = dataclasses.replace(answers.novelty, anchors=anchors.vectors)
    answers = dataclasses.replace(answers, regression=regression, novelty=novelty)
    return FittedState(state.embedder, dataclasses.replace(head, estimator=answers), support)


def _record(state: FittedState, head: Numbers, images: SupportImages) -> Record:
    losses = errors(images.labels, state.answer(images.wide_views())["value"], head.period)
    return Record(images.digests, np.full(len(images), head.names[0]), losses, images.groups)
