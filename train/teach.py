"""Adds, replaces or removes classes in an exported model, and writes the next version.

python -m train.teach saved_models/gzsl-cub --examples new_birds
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from keras_attr.errors import InputError
from train.commands import console
from train.commands.exports import command_parser, open_model, printable


def main(argv: Sequence[str] | None = None) -> int:
    parser = command_parser("teach", __doc__)
    add = parser.add_argument
    add("--attributes", type=Path, metavar="TABLE", help="class, then one column an attribute")
    add("--examples", type=Path, metavar="FOLDER", help="one sub-folder of images a class")
    add("--remove", nargs="+", action="extend", default=[], metavar="CLASS")
    add("--export-dir", type=Path, metavar="DIR", help="default: the model's own folder")
    flags = parser.parse_args(argv)
    if not (flags.attributes or flags.examples or flags.remove):
        parser.error("give --attributes, --examples or --remove")
    return console.run_command(lambda: _teach(flags))


def _teach(flags: argparse.Namespace) -> None:
    from input_pipelines.folders import read_folder
    from input_pipelines.tables.annotations import read_class_attributes

    attributes = read_class_attributes(flags.attributes) if flags.attributes else {}
    if flags.examples and not flags.examples.is_dir():
        raise InputError(f"{flags.examples} is not a folder.")
    model = open_model(flags.model)
    examples: dict[str, list[bytes]] = {}
    if flags.examples:
        from input_pipelines.splits import distinct
        from keras_attr.preprocessing.files import inspect

        images = distinct(read_folder(flags.examples, inspect)[0])
        for row, label in enumerate(images.labels):
            examples.setdefault(images.classes[label], []).append(images.read(row))
    taught = model.teach(
        attributes=attributes,
        examples=dict(sorted(examples.items())),
        remove=flags.remove,
        export_dir=flags.export_dir,
    )
    for change in taught.changes or ["no class changed"]:
        print(printable(change))
    print(f"SavedModel: {taught.path} ({len(taught.classes)} classes)")


if __name__ == "__main__":
    sys.exit(main())
