"""Exports a finished run again, or copies a model's newest version, without training.

python -m train.export runs/my-run --out saved_models/birds
"""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from keras_attr.errors import InputError
from keras_attr.serving import versions
from train.commands import console

PathLike = str | os.PathLike[str]


def export(run_or_model: PathLike, out: PathLike | None = None) -> Path:
    """Does what `keras-attr export` does, and gives the folder of the version that it wrote."""
    given, folder = Path(run_or_model), Path(out) if out else None
    if (given / "config.json").exists() or (given / "results.json").exists():
        console.import_tensorflow()
        from train.reporting.exporting import export_run

        return export_run(given, folder)
    if not any(given.glob("saved_model.pb")) and not versions.versions(given):
        raise InputError(f"{given} is neither a run's folder nor an exported model.")
    if folder is None:
        raise InputError(f"{given} is exported already. --out says where a copy goes.")
    return versions.copy(versions.resolve(given), folder)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("keras-attr export", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("run_or_model", type=Path, metavar="RUN_OR_MODEL", help="a run's folder, or a model's")
    add("--format", choices=("saved-model",), default="saved-model")
    add("--out", type=Path, metavar="PATH", help="a model's folder; default: the run's own")
    flags = parser.parse_args(argv)
    return console.run_command(
        lambda: print(f"SavedModel: {export(flags.run_or_model, flags.out)}")
    )


if __name__ == "__main__":
    sys.exit(main())
