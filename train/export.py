"""Writes a model in another format, or exports a finished run again, without training.

    keras-attr export my_model --format onnx
    keras-attr export runs/my-run --out saved_models/birds

A model's folder gives its newest sound version, and a run's folder gives that run's model
without lessons. A file replaces only an export of its own kind, and a folder only an export
that nobody has changed. Every format holds every kind of model, with these limits:

- A model of images deeper than 8 bits may have a scale of its own. `web` refuses it. `onnx` and
  `litert` print the values that are black and white, and your program must scale each image so.
- A version of format 1 or 2 lacks what `onnx`, `web` and `container` need. Export its run.
- A model that was fine-tuned or trained on a GPU has float32 weights, which makes its file
  nearly four times as large. With a frozen backbone, `--set engine=onnx` in the run avoids
  that.
- `web` fetches onnxruntime-web with npm, once. `container` needs the `serve` extra, and pins
  each package to the release that you have. Its server runs as user 10001.

The other formats, and a copy from `--answers-only`, lack the record of the training images. So
they cannot be taught, do not watch for drift, and `evaluate` cannot leave those images out.

What answering needs was computed from your images, and stays in every export. It holds no
pixels, but whoever has one of the images may be able to tell that the model learned from it. A
model of classes has each class's mean features, and perhaps 256 numbers for each image. One of
tags, numbers, boxes or masks has the summaries of up to 500 images. One of defects has features
of whole good images, and of patches of those and of known defects.
"""

import logging
import os
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from keras_attr.errors import InputError
from keras_attr.export.release import Released
from keras_attr.export.writing import write_copy
from keras_attr.features.cache import default_cache_dir
from keras_attr.store import versions
from keras_attr.store.manifest import Manifest
from keras_attr.store.support_file import TRAINED_ON
from keras_attr.store.version import Version
from train.bundles.formats import FORMATS
from train.commands import console
from train.commands.console import not_served
from train.commands.flags import add_force_flag
from train.commands.parsers import documented_parser
from train.experiment.exporting import export_run

PathLike = str | os.PathLike[str]

_LOG = logging.getLogger("train.export")
_SAVED_MODEL = "saved-model"
_CHOICES = (_SAVED_MODEL, *FORMATS)


def export(
    run_or_model: PathLike,
    out: PathLike | None = None,
    *,
    format: str = "saved-model",
    force: bool = False,
    answers_only: bool = False,
) -> Path:
    """Does what `keras-attr export` does, and gives the folder or file that it wrote."""
    place = Path(out) if out else None
    return _export(Path(run_or_model), place, format, force, answers_only).version


def _export(
    given: Path, out: Path | None, format: str, force: bool, answers_only: bool
) -> Released:
    if format not in _CHOICES:
        raise InputError(f"The format is one of {', '.join(_CHOICES)}. Received: {format!r}")
    is_run = (given / "config.json").exists() or (given / "results.json").exists()
    if not (is_run or versions.is_version(given) or versions.versions(given)):
        raise InputError(f"{given} is neither a run's folder nor an exported model.")
    console.quieten_tensorflow()
    cache_dir = default_cache_dir()
    if format == _SAVED_MODEL and is_run and not answers_only:
        released = export_run(given, out, cache_dir, force)
        _repeat_warning(Manifest.read(released.version))
        return released

    name, stem = _names(given)
    place = FORMATS[format].place(stem, out) if format in FORMATS else _copy_place(given, out)
    with tempfile.TemporaryDirectory() as scratch:
        if is_run:
            given = export_run(given, Path(scratch), cache_dir, force=True).version
        version = Version(versions.resolve(given))
        if format in FORMATS:
            FORMATS[format].export(version, name, place)
        else:
            if answers_only or version.manifest.answers_only:
                _refuse_teachable(place)
            place = write_copy(version, place, cache_dir, answers_only=answers_only)
    _repeat_warning(version.manifest)
    return Released(place)


def _names(given: Path) -> tuple[str, str]:
    """The model's name, and the stem of its export's. One version's has its number too."""
    path = given.resolve()
    if path.name.isdecimal():
        return path.parent.name, f"{path.parent.name}-{path.name}"
    return path.name, path.name


def _copy_place(given: Path, out: Path | None) -> Path:
    if out is None:
        raise InputError(f"This writes a copy of {given}. Say where it goes with --out.")
    return out


def _refuse_teachable(folder: Path) -> None:
    """Refuses a folder whose model records its training images, as the copy would join it."""
    if any((version / TRAINED_ON).exists() for version in versions.versions(folder)):
        raise InputError(
            f"{folder} holds a model that records its training images. A copy that only answers "
            "needs a folder of its own, so choose another --out."
        )


def _repeat_warning(manifest: Manifest) -> None:
    if manifest.warning:
        _LOG.warning("%s", manifest.warning)


def main(argv: Sequence[str] | None = None) -> int:
    parser = documented_parser("export", __doc__)
    add = parser.add_argument
    add("run_or_model", type=Path, metavar="RUN_OR_MODEL", help="a run's folder, or a model's")
    purposes = "; ".join(f"{name}: {entry.purpose}" for name, entry in FORMATS.items())
    add("--format", choices=_CHOICES, default=_SAVED_MODEL, help=purposes)
    add(
        "--out",
        type=Path,
        metavar="PATH",
        help="a model's folder, by default the run's own; or the other formats' file or folder",
    )
    add(
        "--answers-only",
        action="store_true",
        help="write a SavedModel to hand on, without the hashes and features of training images",
    )
    add_force_flag(parser)
    flags = parser.parse_args(argv)

    def write() -> None:
        path, held_back = _export(
            flags.run_or_model, flags.out, flags.format, flags.force, flags.answers_only
        )
        if flags.format == _SAVED_MODEL:
            print(not_served(held_back, path) if held_back else f"SavedModel: {path}")
            return
        format = FORMATS[flags.format]
        print(f"{format.title}: {path}")
        if format.next_step:
            print(format.next_step.format(shlex.quote(str(path))))

    return console.run_command(write)


if __name__ == "__main__":
    console.run_program(main)
