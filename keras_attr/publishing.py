"""Publishes a model, with the lessons, removals and rules of the version that it replaces."""

import contextlib
import dataclasses
import logging
import shlex
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_attr.core.fit import teach
from keras_attr.core.kind import Kind
from keras_attr.core.labels import Examples
from keras_attr.core.lesson import Lesson, Taught, is_from_data
from keras_attr.core.model import FeaturePipeline, FittedState, Model
from keras_attr.errors import UsageError, first_few
from keras_attr.export.release import Origin, Released, holds_other_data, release, served
from keras_attr.features.stored import joined
from keras_attr.gallery import Gallery
from keras_attr.heads.embedding import Parts, Views, take
from keras_attr.kinds import KINDS
from keras_attr.names import name_key
from keras_attr.store import versions
from keras_attr.store.manifest import Manifest
from keras_attr.store.version import Version

_LOG = logging.getLogger(__name__)


def publish(
    model: Model,
    manifest: Manifest,
    folder: Path,
    cache_dir: Path,
    force: bool = False,
    parent: Version | None = None,
) -> Released:
    """Releases the model. `force` serves it whatever its score, and drops lessons if need be.

    A model that was loaded from a version has that as its `parent`.
    """
    with versions.locked(folder):
        current, objection = served(folder), None
        _warn_of_lost_lessons(folder, current)
        origin = Origin.of(manifest, model.state.support.trained_on)
        if current and holds_other_data(folder, origin):
            _LOG.warning(
                "%s holds a model of other data, with %s. `keras-attr versions %s --use %s` goes "
                "back to it.",
                *(folder, first_few(current.manifest.classes)),
                *(shlex.quote(str(folder)), current.path.name),
            )
        elif current and not (parent and parent.path.samefile(current.path)):
            model, manifest = _with_lessons(model, manifest, current, cache_dir, force)
            model, objection = _with_rules(model, current, cache_dir)
            manifest = manifest.with_head(model.state.head)
        return release(model, manifest, folder, cache_dir, force, objection, parent)


def parts_of_lessons(current: Version, pipeline: FeaturePipeline, count: int) -> Parts | int:
    """The served model's parts, if it was taught from examples, since it keeps only their codes.

    Otherwise the `count` of the parts that are to be found.
    """
    if not current.manifest.taught or current.is_older:
        return count
    embedder = current.state.embedder
    parts = embedder.parts
    found = 0 if not parts or parts.vectors is None else len(parts.vectors)
    is_same = current.manifest.encoders["backbone"]["fingerprint"] == pipeline.backbone.fingerprint
    return parts if parts and is_same and embedder.details and found == count else count


def can_teach_again(current: Version, cache_dir: Path) -> bool:
    """Whether the cache has its lessons' examples, which a model with other backbones needs."""
    images, manifest = current.support.images, current.manifest
    digests = images.digests[images.taught].tolist()
    kept = Gallery(cache_dir).have_pixels(digests, manifest.image_size, manifest.pixel_levels)
    return bool(kept.all())


def _warn_of_lost_lessons(folder: Path, current: Version | None) -> None:
    for version, reason in versions.survey(folder, with_backbone=False).damaged.items():
        changes = "Whatever was taught in it"
        with contextlib.suppress(UsageError):
            changes = (
                f"What it was taught ({first_few(Manifest.read(version).changes) or 'nothing'})"
            )
        images = f" The lessons up to version {current.path.name} do." if current else ""
        _LOG.warning("%s %s does not carry over.%s", reason.splitlines()[0], changes, images)


def _with_rules(model: Model, current: Version, cache_dir: Path) -> tuple[Model, str | None]:
    """Applies the served version's rules. If that fails, it also returns the reason."""
    state, kind = model.state, KINDS[model.state.head.kind]
    policy = state.head.policy.inheriting(current.manifest.policy)
    if policy.rules == state.head.policy.rules:
        return model, None
    if kind.takes_policy:
        taught = teach(state, kind, Lesson(policy=policy), lambda digests: {}, cache_dir)
        if taught.expected:
            _LOG.info("It keeps the rules of version %s: %s.", current.path.name, policy.in_flags())
            return Model(model.pipeline, taught.state), None
    return model, (
        f"the version that is served has {current.manifest.policy.in_flags()}, and this model was "
        "not fitted under that. Give those rules again, or drop them with --min-accuracy 0 and a "
        "--miss-cost of 1"
    )


def _with_lessons(
    model: Model, manifest: Manifest, current: Version, cache_dir: Path, force: bool
) -> tuple[Model, Manifest]:
    support = current.support
    if not (current.manifest.taught or support.descriptions or support.removed):
        return model, manifest
    try:
        same_encoders = manifest.encodes_like(current.manifest)
        state, changes, *_ = carried_over(model, current.state, same_encoders, cache_dir)
    except UsageError as error:
        taught = first_few(
            [*current.manifest.taught, *(f"to leave out {n}" for n in support.removed)], 50
        )
        if force:
            _LOG.warning("This version lacks what was taught: %s.", taught)
            return model, manifest
        raise UsageError(
            f"{current.path} was taught {taught}, and that cannot carry over to the new model: "
            f"{str(error).rstrip('.')}. So it is not exported. --force exports it without those "
            "lessons, to be taught again, and --export-dir gives it a folder of its own."
        ) from error
    if changes:
        _LOG.info(
            "Lessons carried over from version %s: %s.", current.path.name, first_few(changes)
        )
    examples = state.support.images.digests[state.support.images.taught].tolist()
    Gallery(cache_dir, manifest.identity).take_over(current.gallery(cache_dir), examples)
    manifest = dataclasses.replace(
        manifest.with_head(state.head), changes=changes, carried_over=True
    )
    return Model(model.pipeline, state), manifest


def carried_over(
    model: Model, earlier: FittedState, same_encoders: bool, cache_dir: Path
) -> Taught:
    """Teaches `model` the lessons of `earlier`. Raises `UsageError` if one cannot be repeated."""
    kind, embedder = KINDS[model.state.head.kind], model.state.embedder
    light = {**earlier.support.light, **model.state.support.light}
    state = model.state.with_support(light=light, removed=earlier.support.removed)
    lesson = kind.lesson_of(earlier, state, cache_dir) or _combined_lesson(kind, earlier, state)
    if lesson.is_empty:
        return Taught(state, [])
    lesson = dataclasses.replace(lesson, pipeline=model.pipeline)
    kind.check_lesson(lesson, state.head)
    images, needed = earlier.support.images, set(embedder.viewed)
    has_views = same_encoders and needed <= images.views.keys() and not embedder.patches
    has_views &= "code" not in needed or _are_same(embedder.parts, earlier.embedder.parts)

    def embed(digests: Sequence[str]) -> Views:
        if has_views:
            row_of = {digest: row for row, digest in enumerate(images.digests)}
            views = take(images.wide_views(), np.array([row_of[digest] for digest in digests]))
            return views | {"embedding": embedder.embed(views)}
        pixels = Gallery(cache_dir).pixels(digests, model.pipeline.side, model.pipeline.levels)
        if pixels is None:
            raise UsageError(
                "this model sees images differently, and the examples are not in this machine's "
                "cache"
            )
        return joined([model.embed(image) for image in pixels])

    return teach(state, kind, lesson, embed, cache_dir)


def _combined_lesson(kind: Kind, earlier: FittedState, new: FittedState) -> Lesson:
    """Merges earlier lessons into one, less the classes and images that the new data has."""
    support, head = earlier.support, earlier.head
    photographed = set(map(name_key, kind.photographed(new.head)))
    added = [name for name in head.taught if not is_from_data(name, head.taught)]
    if replaced := [name for name in added if name_key(name) in photographed]:
        _LOG.info("The data now has %s, which replaces what was taught.", first_few(replaced))
    passed_over = {*replaced, *(name for name in head.names if name not in head.taught)}
    images = support.images.take(np.flatnonzero(support.images.taught))
    shown, absent = (
        images.as_labels(head.names).examples(images.digests) if len(images) else ({}, {})
    )
    known = {*support.attributes, *support.descriptions, *shown, *absent, *passed_over}
    if lost := [name for name in head.names if name not in known]:
        raise UsageError(f"an earlier release taught {first_few(lost)}, and kept too little of it")

    def standing(examples: Examples) -> Examples:
        unseen = {
            name: sorted(set(digests) - kind.labelled_images(new, name))
            for name, digests in examples.items()
            if name not in passed_over
        }
        return {name: digests for name, digests in unseen.items() if digests}

    removed, digests = set(map(name_key, support.removed)), images.digests.tolist()
    return Lesson(
        standing(shown),
        standing(absent),
        {name: row for name, row in support.attributes.items() if name not in passed_over},
        {name: texts for name, texts in support.descriptions.items() if name not in replaced},
        [name for name in new.head.names if name_key(name) in removed],
        groups=dict(zip(digests, images.group_keys.tolist(), strict=True)),
        weights=dict(zip(digests, images.weights.tolist(), strict=True)),
    )


def _are_same(first: Parts | None, second: Parts | None) -> bool:
    if not (first and second):
        return first is second
    return all(map(np.array_equal, vars(first).values(), vars(second).values()))
