"""Adds, replaces or removes classes in an exported model, and writes the next version.

python -m train.teach saved_models/gzsl-cub --examples new_birds
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from input_pipelines.folders import Reading, read_folder
from input_pipelines.image_set import TEST
from input_pipelines.splits import distinct
from input_pipelines.summary import warn_of_left_out
from input_pipelines.tables.annotations import read_class_attributes
from input_pipelines.tables.descriptions import read_descriptions
from keras_attr.names import printable
from keras_attr.serving import versions
from train.commands import console
from train.commands.exports import command_parser, open_model, read_manifest
from train.commands.flags import add_label_flags, add_words_flags


def main(argv: Sequence[str] | None = None) -> int:
    parser = command_parser("teach", __doc__)
    add = parser.add_argument
    add("--attributes", type=Path, metavar="TABLE", help="class, then one column an attribute")
    add("--examples", type=Path, metavar="FOLDER", help="labelled images, as for run")
    add_label_flags(parser)
    add_words_flags(parser)
    add(
        "--append", action="store_true", help="add the examples to a known class; do not replace it"
    )
    add("--remove", nargs="+", action="extend", default=[], metavar="CLASS")
    add("--export-dir", type=Path, metavar="DIR", help="default: the model's own folder")
    flags = parser.parse_args(argv)
    if not (
        flags.attributes or flags.examples or flags.remove or flags.names or flags.descriptions
    ):
        parser.error("give --attributes, --examples, --names, --descriptions or --remove")
    return console.run_command(lambda: _teach(flags))


def _teach(flags: argparse.Namespace) -> None:
    manifest = read_manifest(flags.model)
    attributes = {}
    if flags.attributes:
        transform = manifest.transform() if manifest.class_vector_transform else None
        words, marks = (transform.categories, transform.flags) if transform else ({}, [])
        attributes = read_class_attributes(flags.attributes, (), words, marks)
    examples = _examples(flags) if flags.examples else {}
    descriptions = read_descriptions(flags.descriptions) if flags.descriptions else {}
    folder = flags.export_dir or versions.model_folder(versions.resolve(flags.model))
    console.import_tensorflow()
    # Held from before the newest version is opened, so that two lessons at once both count.
    with versions.locked(folder):
        taught = open_model(flags.model).teach(
            attributes=attributes,
            examples=dict(sorted(examples.items())),
            remove=flags.remove,
            append=flags.append,
            names=flags.names,
            descriptions=descriptions,
            export_dir=folder,
        )
    for change in taught.changes or ["no class changed"]:
        print(printable(change))
    print(f"SavedModel: {taught.path} ({len(taught.classes)} classes)")


def _examples(flags: argparse.Namespace) -> dict[str, list[bytes]]:
    reading = Reading(
        flags.labels,
        tuple(flags.label_column),
        flags.labels_from_names,
        flags.labels_from_folders,
        kind="classes",
    )
    images = distinct(read_folder(flags.examples, reading))
    images = images.without(images.splits == TEST, "in the test split, for evaluate")
    warn_of_left_out(images)
    examples: dict[str, list[bytes]] = {}
    for row, label in enumerate(images.labels):
        examples.setdefault(images.classes[label], []).append(images.read(row))
    return examples


if __name__ == "__main__":
    console.run_program(main)
