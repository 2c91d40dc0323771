"""Teaches a smaller and quicker model what a model answers for a pile of images.

    keras-attr shrink my_model my_pile --to tiny

Of a large pile, 3,000 images are drawn at random. With a small pile or none, the student also
learns from crops. Images that the teacher calls unknown get no label. The labelled images come
from the cache of the machine that made the teacher. On another machine, give the folder that it
learned from as one more pile.

Both models are scored on labelled images that neither has learned from. For that, the teacher
is fitted again without them. A tiny student is trained only once, so a third of the labelled
images is kept from it altogether, and its `tensorboard` folder has the curves. Without enough
labelled images, the student is scored only on how often it agrees with the teacher, and it
promises no accuracy.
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
    add(
        "piles",
        type=Path,
        nargs="*",
        metavar="PILE",
        help="folders of images like those that the student will meet; they need no labels",
    )
    add(
        "--to",
        choices=SIZES,
        default="small",
        help="small, the default, is DINOv2-small alone, and tiny is a MobileNetV3",
    )
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="the student's folder; default: MODEL-small or MODEL-tiny",
    )
    add(
        "--steps",
        type=int,
        metavar="N",
        help=f"how long a tiny student trains; default: {USUAL_STEPS}",
    )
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
