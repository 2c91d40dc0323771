"""A model's folder of numbered versions, as TF Serving reads it."""

import shutil
import uuid
from collections.abc import Callable
from pathlib import Path

from keras_attr.errors import UsageError


def versions(folder: Path) -> list[Path]:
    """Oldest first."""
    numbered = [path for path in folder.glob("*") if path.name.isdecimal()]
    return sorted(numbered, key=lambda path: int(path.name))


def resolve(path: Path) -> Path:
    """A version's own folder, or the newest version in a model's folder."""
    for candidate in (path, *reversed(versions(path))):
        if (candidate / "saved_model.pb").is_file():
            return candidate
    raise UsageError(
        f"{path} holds no exported model. Give a model's folder, such as saved_models/gzsl-cub."
    )


def publish(folder: Path, write: Callable[[Path], None]) -> Path:
    """Writes under a name that TF Serving ignores, then renames to the next free number."""
    partial = folder / f".partial-{uuid.uuid4().hex}"
    partial.mkdir(parents=True)
    try:
        write(partial)
        while True:
            version = folder / str(max((int(v.name) for v in versions(folder)), default=0) + 1)
            try:
                return partial.rename(version)
            except OSError:
                # Another process may just have taken the number.
                if not version.exists():
                    raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)
