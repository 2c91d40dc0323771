"""Teaches a smaller and quicker model what a model answers for a pile of unlabelled images.

python -m train.shrink saved_models/fsl-birds my_pile --to tiny
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from input_pipelines.folders import open_images
from input_pipelines.folders.indexing import index_pile
from input_pipelines.for_fitting import dataset_of
from input_pipelines.summary import warn_of_left_out
from keras_attr.exported_model import load
from keras_attr.names import printable
from keras_attr.shrinking.shrink import SIZES, folder_for, shrink
from keras_attr.shrinking.tiny import USUAL_STEPS
from keras_attr.store import versions
from keras_attr.store.version import Version
from train.commands import console
from train.commands.console import not_served
from train.commands.exports import command_parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = command_parser("shrink", __doc__)
    add = parser.add_argument
    add("piles", type=Path, nargs="*", metavar="PILE", help="images like those to come; no labels")
    add("--to", choices=SIZES, default="small", help="DINOv2-small alone, or a mobile network")
    add("--out", type=Path, metavar="DIR", help="default: MODEL-small or MODEL-tiny")
    add("--steps", type=int, metavar="N", help=f"of training, for tiny; default: {USUAL_STEPS}")
    add("--force", action="store_true", help="serve it even if an earlier student was better")
    flags = parser.parse_intermixed_args(argv)
    return console.run_command(lambda: _shrink(flags))


def _shrink(flags: argparse.Namespace) -> None:
    teacher = Version(versions.resolve(flags.model))
    folder, piles = folder_for(teacher, flags.to, flags.steps, flags.out), []
    for index in list(map(index_pile, flags.piles)):
        warn_of_left_out(images := open_images(index))
        piles.append(dataset_of(images))
    student = load(shrink(teacher, piles, flags.to, flags.steps, folder, flags.force).version)
    warning = student.warning and f"WARNING: {student.warning}"
    for line in filter(None, [*student.report, student.promise, warning]):
        print(printable(line))
    if student.held_back:
        print(printable(not_served(student.held_back, student.path)))
    else:
        print(printable(f"SavedModel: {student.path}"))


if __name__ == "__main__":
    console.run_program(main)
