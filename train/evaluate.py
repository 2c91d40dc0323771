"""Scores an exported model on a labelled folder.

python -m train.evaluate saved_models/fsl-birds more_birds
"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from keras_attr.errors import InputError
from train.commands import console
from train.commands.exports import command_parser, open_model, printable


def main(argv: Sequence[str] | None = None) -> int:
    parser = command_parser("evaluate", __doc__)
    add = parser.add_argument
    add(
        "folder",
        type=Path,
        metavar="FOLDER",
        help="class folders, or for transfer an attributes.csv",
    )
    add("--format", choices=("table", "json"), default="table")
    flags = parser.parse_args(argv)
    return console.run_command(lambda: _evaluate(flags))


def _evaluate(flags: argparse.Namespace) -> None:
    if not flags.folder.is_dir():
        raise InputError(f"{flags.folder} is not a folder.")
    model = open_model(flags.model)
    from train.commands.evaluation import evaluate

    results = evaluate(model, flags.folder)
    if flags.format == "json":
        print(json.dumps(results, indent=2))
        return
    print(f"{results['images']} images, of which the model has trained on {results['trained_on']}")
    for name, value in results["metrics"].items():
        print(f"  {name:<22}{value:9.2f}")
    for row in results.get("classes", []):
        if row["count"]:
            print(f"  {row['recall']:5.1f}% of {row['count']:<5} {printable(row['name'])}")


if __name__ == "__main__":
    sys.exit(main())
