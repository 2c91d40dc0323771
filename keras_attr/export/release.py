"""Decides whether a new model is served, and in which folder."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from keras_attr.core.lesson import is_from_data
from keras_attr.core.model import Model
from keras_attr.errors import UsageError
from keras_attr.evaluation.gate import Change
from keras_attr.export.writing import write_model, write_taught
from keras_attr.kinds import KINDS
from keras_attr.names import name_key
from keras_attr.store import versions
from keras_attr.store.manifest import Manifest
from keras_attr.store.version import Version

HELD_BACK = "held-back"  # A model's folder within a model's folder, where no server looks.
_UNRELIABLE = "it cannot be relied on, and the version that is served can"


class Released(NamedTuple):
    version: Path
    held_back: str | None = None  # Why it is not served.


class Origin(NamedTuple):
    """Identifies a model's data, to tell its later versions from models of other data.

    `place` and `question` are hashes: of the data's path, and of the columns that label it.
    """

    digests: Collection[str]
    names: Collection[str]
    place: str | None = None
    question: str | None = None

    @classmethod
    def of(cls, manifest: Manifest, digests: Collection[str]) -> "Origin":
        names = [name for name in manifest.classes if is_from_data(name, manifest.taught)]
        return cls(digests, names or manifest.classes, *manifest.run.get("origin", ()))

    def continues(self, earlier: "Origin") -> bool:
        same_names = _overlap(set(map(name_key, self.names)), set(map(name_key, earlier.names)))
        if _overlap(set(self.digests), set(earlier.digests)):
            return same_names or (self.question is not None and self.question == earlier.question)
        # Every photograph may have been replaced, or there are none.
        return same_names and (self.place == earlier.place is not None or not self.digests)


def served(folder: Path) -> Version | None:
    """The newest version whose lessons can be read, even if its backbone is damaged."""
    sound = versions.survey(folder, with_backbone=False).sound
    return Version(sound, with_backbone=False) if sound else None


def holds_other_data(folder: Path, origin: Origin) -> bool:
    if current := served(folder):
        return not origin.continues(Origin.of(current.manifest, current.trained_on))
    for version in versions.versions(folder):  # Running again is a way to repair these.
        with contextlib.suppress(UsageError):
            if Manifest.read(version).run.get("origin") == [origin.place, origin.question]:
                return False
    return bool(versions.versions(folder))


def folder_for(usual: Path, origin: Origin) -> Path:
    """Returns the folder of this data's model, or a new one: `usual`, or that with a number."""
    taken = [folder for folder in _numbered(usual) if versions.versions(folder)]
    matching = (folder for folder in taken if not holds_other_data(folder, origin))
    free = (usual.with_name(f"{usual.name}-{n}") for n in range(2, len(taken) + 3))
    return next(matching, None) or next(f for f in (usual, *free) if f not in taken)


def release(
    model: Model,
    manifest: Manifest,
    folder: Path,
    cache_dir: Path,
    force: bool = False,
    objection: str | None = None,
    parent: Version | None = None,
) -> Released:
    """Writes the next version, or holds it back. With a `parent`, it shares that one's graphs."""
    with versions.locked(folder):
        reason = None if force else objection or _why_not(model, manifest, folder)
        manifest = dataclasses.replace(manifest, held_back=reason)
        place = folder / HELD_BACK if reason else folder
        if parent:
            return Released(write_taught(parent, model.state, manifest, place), reason)
        return Released(write_model(model, manifest, place, cache_dir), reason)


def _why_not(model: Model, manifest: Manifest, folder: Path) -> str | None:
    """Returns the reason why a model may not replace the served one, if there is one."""
    sound = versions.survey(folder).sound
    if sound is None:
        return None
    current = Version(sound)
    if manifest.warning and not current.manifest.warning:
        return _UNRELIABLE
    if current.manifest.kind != manifest.kind:
        return None
    change = Change.between(
        current.support.record, model.state.support.record, KINDS[manifest.kind].metric
    )
    return change.objection if change else None


def _numbered(usual: Path) -> Iterator[Path]:
    yield usual
    for folder in sorted(usual.parent.glob("*")):
        name, _, number = folder.name.rpartition("-")
        if name == usual.name and number.isdecimal():
            yield folder


def _overlap(first: set[str], second: set[str]) -> bool:
    """Whether they share at least half of the smaller."""
    return 2 * len(first & second) >= max(min(len(first), len(second)), 1)
