"""Decides whether a new model is served, and sees that it keeps what was taught before."""

import dataclasses
import logging
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from keras_attr.errors import UsageError, first_few
from keras_attr.export.writing import write_model
from keras_attr.gallery import Gallery
from keras_attr.heads.expected import Expected
from keras_attr.heads.record import Change
from keras_attr.model import Model
from keras_attr.names import name_key
from keras_attr.store import versions
from keras_attr.store.manifest import Manifest
from keras_attr.store.version import Version
from keras_attr.teaching.carrying import carried_over

_LOG = logging.getLogger(__name__)

HELD_BACK = "held-back"  # A model's folder within a model's folder, where no server looks.
_UNRELIABLE = "it cannot be relied on, and the version that is served can"


class Released(NamedTuple):
    version: Path
    held_back: str | None = None  # Why it is not served.


class Origin(NamedTuple):
    """Enough of a model's data to tell its later versions from those of other data.

    `place` and `question` are hashes: of the data's path, and of the columns that label it.
    """

    digests: Collection[str]
    names: Collection[str]
    place: str | None = None
    question: str | None = None

    @classmethod
    def of(cls, manifest: Manifest, digests: Collection[str]) -> "Origin":
        own = [n for n in manifest.classes if manifest.taught.get(n, "more").startswith("more")]
        return cls(digests, own or manifest.classes, *manifest.run.get("origin", ()))

    def continues(self, earlier: "Origin") -> bool:
        same_names = _overlap(set(map(name_key, self.names)), set(map(name_key, earlier.names)))
        if _overlap(set(self.digests), set(earlier.digests)):
            return same_names or (self.question is not None and self.question == earlier.question)
        # Every photograph may have been replaced, or there are none.
        return same_names and (self.place == earlier.place is not None or not self.digests)


def served(folder: Path) -> Version | None:
    """None if the folder holds no version that can be read."""
    try:
        return Version(versions.resolve(folder))
    except UsageError:
        return None


def holds_other_data(folder: Path, origin: Origin) -> bool:
    current = served(folder)
    if current is None:
        return bool(versions.versions(folder))
    return not origin.continues(Origin.of(current.manifest, current.trained_on))


def folder_for(usual: Path, origin: Origin) -> Path:
    """`usual`, or one with a number after its name: that which this data has, or a new one."""
    taken = [folder for folder in _numbered(usual) if versions.versions(folder)]
    own = (folder for folder in taken if not holds_other_data(folder, origin))
    free = (usual.with_name(f"{usual.name}-{n}") for n in range(2, len(taken) + 3))
    return next(own, None) or next(f for f in (usual, *free) if f not in taken)


def release(
    model: Model, manifest: Manifest, folder: Path, cache_dir: Path, force: bool = False
) -> Released:
    """`force` serves it whatever its score, and without any lessons that cannot carry over."""
    with versions.locked(folder):
        current, origin = served(folder), Origin.of(manifest, model.learned.memory.trained_on)
        if current and holds_other_data(folder, origin):
            _LOG.warning(
                "%s holds a model of other data, with %s. `keras-attr versions %s --use %s` goes "
                "back to it.",
                *(folder, first_few(current.manifest.classes)),
                *(shlex.quote(str(folder)), current.path.name),
            )
        elif current and (current.manifest.taught or current.memory.descriptions):
            model, manifest = _with_lessons(model, manifest, current, cache_dir, force)
        if current and not force and (reason := _why_not(model, manifest, current)):
            manifest = dataclasses.replace(manifest, held_back=reason)
            return Released(write_model(model, manifest, folder / HELD_BACK, cache_dir), reason)
        if current and not current.manifest.policy.is_default and manifest.policy.is_default:
            _LOG.warning(
                "Version %s had a least accuracy or costs of misses, and this one has neither.",
                current.path.name,
            )
        return Released(write_model(model, manifest, folder, cache_dir))


def why_worse(change: Change | None) -> str | None:
    return change.what_got_worse() if change and change.is_clearly_worse else None


def _why_not(model: Model, manifest: Manifest, current: Version) -> str | None:
    """Why a model may not replace the one that is served."""
    if _is_unreliable(manifest.run) > _is_unreliable(current.manifest.run):
        return _UNRELIABLE
    if current.is_older:
        return None
    return why_worse(Change.between(current.memory.record, model.learned.memory.record))


def _with_lessons(
    model: Model, manifest: Manifest, current: Version, cache_dir: Path, force: bool
) -> tuple[Model, Manifest]:
    try:
        sees_alike = manifest.sees_as(current.manifest)
        learned, changes, *_ = carried_over(model, current.learned, sees_alike, cache_dir)
    except UsageError as error:
        taught = first_few(current.manifest.taught, 50)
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
    examples = learned.memory.kept.digests[learned.memory.kept.taught].tolist()
    Gallery(cache_dir, manifest.identity).take_over(current.gallery(cache_dir), examples)
    manifest = dataclasses.replace(
        manifest.with_head(learned.head), changes=changes, carried_over=True
    )
    return Model(model.sight, learned), manifest


def _is_unreliable(run: dict[str, Any]) -> bool:
    expected = run.get("expected")
    return bool(run.get("unreliable") or (expected and Expected(**expected).warning()))


def _numbered(usual: Path) -> Iterator[Path]:
    yield usual
    for folder in sorted(usual.parent.glob("*")):
        name, _, number = folder.name.rpartition("-")
        if name == usual.name and number.isdecimal():
            yield folder


def _overlap(first: set[str], second: set[str]) -> bool:
    """Whether they share at least half of the smaller."""
    return 2 * len(first & second) >= max(min(len(first), len(second)), 1)
