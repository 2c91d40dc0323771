"""Lists a model's versions with their classes and scores, or goes back to one.

    keras-attr versions my_model --use 2

The highest number is served. So with versions 1 to 3, `--use 2` writes a version 4 that is the
same as 2. `--keep` deletes only versions that hold nothing but what keras-attr wrote. Versions
share their backbone through hard links, so a further one takes a few megabytes, but each is a
whole folder that can be copied alone.

Every file is checked against its checksum when a version is opened. If the newest is damaged or
half copied, the other commands use the newest sound one, and this one names the damaged file.
`keras-attr export RUN_FOLDER` writes the model again. In formats 1 to 3, a missing file is
found, but a changed byte may not be.
"""

import dataclasses
import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from keras_attr.errors import InputError, UsageError, first_few
from keras_attr.export.writing import write_copy
from keras_attr.features.cache import default_cache_dir
from keras_attr.kinds import KINDS
from keras_attr.names import printable
from keras_attr.store import versions as numbered
from keras_attr.store.version import Version as StoredVersion
from train.commands import console
from train.commands.exports import command_parser


@dataclasses.dataclass(frozen=True)
class Version:
    """`expected` and `metrics` are those of the run that it stems from, before any teaching."""

    path: Path
    classes: list[str]
    changes: list[str]
    expected: dict[str, Any] | None
    metrics: dict[str, float]
    error: str | None = None
    warning: str | None = None
    kind: str = "classes"


def versions(model: str | os.PathLike[str]) -> list[Version]:
    """Lists the versions, oldest first. The last one without an `error` is served."""
    return [_described(path) for path in numbered.versions(_model_folder(model))]


def use(model: str | os.PathLike[str], number: int) -> Path:
    """Copies a version to the next number, since TF Serving serves the highest. None is deleted."""
    folder = _model_folder(model)
    with numbered.locked(folder):
        by_number = {int(path.name): path for path in numbered.versions(folder)}
        if number not in by_number:
            raise InputError(
                f"{folder} has no version {number}. It has {first_few(by_number, 50)}."
            )
        version = StoredVersion(by_number[number])
        if number == max(by_number):
            return version.path
        return write_copy(version, folder, default_cache_dir(), copy_of=number)


def keep(model: str | os.PathLike[str], count: int) -> list[Path]:
    """Deletes the versions before the newest `count` that answer, and gives them."""
    if count < 1:
        raise InputError(f"--keep must be at least 1, for the served version. Received: {count}")
    folder = _model_folder(model)
    return numbered.prune(folder, count, lambda path: StoredVersion(path).check_answers())


def main(argv: Sequence[str] | None = None) -> int:
    parser = command_parser("versions", __doc__)
    parser.add_argument("--use", type=int, metavar="N", help="serve version N again")
    parser.add_argument("--keep", type=int, metavar="N", help="keep only the newest N that answer")
    flags = parser.parse_args(argv)
    return console.run_command(lambda: _list(flags.model, flags.use, flags.keep))


def _list(model: Path, wanted: int | None, count: int | None) -> None:
    if wanted is not None:
        print(f"Version {wanted} is served, as {printable(use(model, wanted))}.\n")
    if count is not None:
        print(f"Deleted: {first_few((path.name for path in keep(model, count)), 50) or 'none'}.\n")
    found = versions(model)
    served = next((version for version in reversed(found) if not version.error), None)
    for version in found:
        written = datetime.fromtimestamp(version.path.stat().st_mtime).strftime("%Y-%m-%d %H:%M")
        print(f"{version.path.name}  {written}" + ("  (served)" if version is served else ""))
        for line in version.error.splitlines() if version.error else _lines(version):
            print(printable(f"    {line}"))


def _lines(version: Version) -> list[str]:
    kind, names = KINDS[version.kind], first_few(version.classes, 12)
    lines = [
        f"{len(version.classes)} {kind.noun}: {names}" if kind.noun else f"{kind.title}: {names}"
    ]
    if version.changes:
        lines.append(first_few(version.changes))
    if version.expected:
        ends = (kind.metric.formatted(version.expected[key]) for key in ("value", "low", "high"))
        lines.append("Before any teaching, its run scored {}, and likely {} to {}.".format(*ends))
    elif version.metrics:
        scores = ", ".join(f"{k} {v:.1f}" for k, v in list(version.metrics.items())[:3])
        lines.append(f"Before any teaching, its run scored {scores}.")
    else:
        lines.append("Its run has no score.")
    return [*lines, version.warning] if version.warning else lines


def _model_folder(model: str | os.PathLike[str]) -> Path:
    path = Path(model)
    if numbered.is_version(path):
        raise InputError(f"{path} is one version. Give the model's folder, which holds them all.")
    if not numbered.versions(path):
        raise InputError(
            f"{path} holds no exported model. A run writes one to saved_models/<name>."
        )
    return path


def _described(path: Path) -> Version:
    try:
        manifest = StoredVersion(path).manifest
    except UsageError as error:
        return Version(path, [], [], None, {}, str(error))
    changes = [f"a copy of version {manifest.copy_of}"] if manifest.copy_of else manifest.changes
    expected, metrics = manifest.run.get("expected"), manifest.run.get("metrics", {})
    return Version(
        path, manifest.classes, changes, expected, metrics, None, manifest.warning, manifest.kind
    )


if __name__ == "__main__":
    console.run_program(main)
