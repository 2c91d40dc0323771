"""A model's folder of numbered versions, as TF Serving reads it."""

import logging
import os
import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from keras_attr import atomic
from keras_attr.errors import UsageError
from keras_attr.store.fitted_file import FITTED
from keras_attr.store.integrity import GRAPH, checked_manifest, written_files
from keras_attr.store.manifest import EXTRA, MANIFEST, Manifest

_LOG = logging.getLogger(__name__)
_SIGNS_OF_A_VERSION = (GRAPH, EXTRA, FITTED, "variables/variables.index")


class Survey(NamedTuple):
    """The newest sound version, and what is wrong with each later one, newest first."""

    sound: Path | None
    damaged: dict[Path, str]


def versions(folder: Path) -> list[Path]:
    """Lists the versions, oldest first, damaged ones included."""
    return [
        path
        for path in _numbered(folder)
        if any(os.path.exists(path / name) for name in _SIGNS_OF_A_VERSION)
    ]


def is_version(path: Path) -> bool:
    return (path / GRAPH).is_file() or (path / MANIFEST).is_file()


def survey(path: Path, with_backbone: bool = True) -> Survey:
    """Finds the newest sound version in a model's folder, or checks one. It logs nothing."""
    damaged: dict[Path, str] = {}
    for version in [path] if is_version(path) else reversed(versions(path)):
        try:
            checked_manifest(version, with_backbone)
            return Survey(version, damaged)
        except UsageError as error:
            damaged[version] = str(error)
    return Survey(None, damaged)


def resolve(path: Path) -> Path:
    """One version's folder, or the newest sound version in a model's. It warns of any later one."""
    sound, damaged = survey(path)
    if sound is None:
        nothing = f"{path} holds no exported model. A run writes one to saved_models/<name>."
        raise UsageError(next(iter(damaged.values()), nothing))
    for version, reason in damaged.items():
        _LOG.warning("Version %s is used, and %s is skipped. %s", sound.name, version.name, reason)
    return sound


def number(version: Path) -> int | None:
    """Returns the version's number, or None if its folder was renamed."""
    name = version.resolve().name
    return int(name) if name.isdecimal() else None


def model_folder(version: Path) -> Path:
    if number(version) is None:
        raise UsageError(
            f"{version} is a version that was renamed, so its model's folder is not known. "
            "Say where the new version goes with --export-dir."
        )
    return version.resolve().parent


def locked(folder: Path) -> AbstractContextManager[object]:
    """Held while a version is written. A thread that holds it may take it again."""
    import filelock  # Predicting does without it.

    folder.mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(folder.resolve() / ".lock", is_singleton=True)


def publish(folder: Path, write: Callable[[Path], object]) -> Path:
    """Writes under a name that TF Serving ignores, then renames to the next free number."""
    with locked(folder):
        # Under the lock, a partial version can only be what a killed process left.
        for leftover in atomic.partials_in(folder):
            shutil.rmtree(leftover, ignore_errors=True)
        partial = atomic.new_partial(folder)
        partial.mkdir()
        try:
            write(partial)
            newest = max((int(path.name) for path in _numbered(folder)), default=0)
            return partial.rename(folder / str(newest + 1))
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def prune(folder: Path, keep: int, check: Callable[[Path], object]) -> list[Path]:
    """Deletes the versions before the newest `keep` that pass `check`, and gives them.

    Later ones that fail stay, since they may be on their way in, or hold lessons.
    """
    with locked(folder):
        earlier = versions(folder)
        while earlier and keep:
            version = earlier.pop()
            try:
                check(version)
                keep -= 1
            except UsageError as error:
                _LOG.warning("Version %s stays, but does not count. %s", version.name, error)
        deleted = []
        for version in earlier:
            if reason := _why_not_delete(version):
                _LOG.warning("Version %s is not deleted, since %s.", version.name, reason)
                continue
            # Renamed first, so that no half of a version is ever left under a number.
            shutil.rmtree(version.rename(atomic.new_partial(folder)))
            deleted.append(version)
    return deleted


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Makes a hard link, or else a copy. Either outlives the source."""
    try:
        os.link(source, target)
    except OSError:  # Another disk, or one without hard links.
        shutil.copyfile(source, target)


def _numbered(folder: Path) -> list[Path]:
    numbered = [path for path in folder.glob("*") if path.name.isdecimal()]
    return sorted(numbered, key=lambda path: int(path.name))


def _why_not_delete(version: Path) -> str | None:
    if version.is_symlink() or not os.access(version, os.W_OK):
        return "it is a link or is read-only"
    try:
        written = written_files(version, Manifest.read(version))
    except UsageError:
        return "no manifest shows that keras-attr wrote it"
    for path in version.rglob("*"):
        name = path.relative_to(version)
        is_folder = path.is_dir() and not path.is_symlink()
        if not (is_folder or name in written or path.name in atomic.DESKTOP_FILES):
            return f"it holds {name}, which keras-attr did not write"
    return None
