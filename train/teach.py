"""Adds, changes or removes classes in a model, and writes its next version.

    keras-attr teach my_model --examples more_classes --remove "old class"

- Examples of a known class add to it, and an image that the model already has counts once.
  Copies and bursts are grouped as in a run, so they do not raise the score. A test split is
  left out. A model of classes is fitted again as a whole, if it remembers all its images. A
  larger one withdraws its promised accuracy until the next run. A `dense` classifier cannot
  learn from examples.
- For a tag, give a sub-folder or a table. If no image is labelled as lacking the tag, all the
  model's other images count so. For a label column, give a table with that column.
- For numbers, boxes and masks, an image that the model has already takes its new label. Boxes
  and masks are trained again, which takes as long as a run. That needs the cache of the machine
  that made the model. Elsewhere, put all the images in one folder and run again.
- For defects, a name such as `good`, `OK` or `false_alarms` adds good images. One such as
  `defects` or `NG` adds defects of no particular kind, and any other name is a kind. Loose
  images take the name of their folder. Masks or boxes say where a defect lies, and otherwise
  the image's worst patches are taken. A model learns from at most 300 defective images.
- `--attributes` needs a zero-shot model, and the training table's units and words. A new class
  needs every column. For a known class, blank cells stay as they are.
- `--names` and `--descriptions` need a model that reads words, and SigLIP's text half, which is
  downloaded if the machine lacks it.

Lessons carry over to the version that a later run writes. A removed class stays removed until
you teach it again. Otherwise the run's data wins where it has the same class. If a lesson
cannot carry over, the export stops and says why, and `run --force` goes on without it. Two
lessons at once take turns.
"""

import argparse
import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from input_pipelines.defects import masks_of
from input_pipelines.folders import ReadOptions
from input_pipelines.for_fitting import dataset_of, labels_of
from input_pipelines.image_set import TEST, ImageSet
from input_pipelines.splits import distinct
from input_pipelines.summary import warn_of_left_out
from input_pipelines.tables.annotations import read_class_attributes
from input_pipelines.tables.descriptions import read_descriptions
from keras_attr.core.kind import LabelForm
from keras_attr.core.labels import Examples
from keras_attr.core.lesson import Lesson
from keras_attr.exported_model import load
from keras_attr.kinds import KINDS
from keras_attr.names import content_digest, printable
from keras_attr.preprocessing.files import ImageLike
from keras_attr.preprocessing.sources import NamedBytes
from keras_attr.store import versions
from keras_attr.store.manifest import Manifest
from keras_attr.words.prompts import described_classes
from train.commands import console
from train.commands.console import not_served
from train.commands.exports import command_parser
from train.commands.flags import add_label_flags, add_option_flag, add_words_flags
from train.experiment.data import cautiously_grouped
from train.experiment.reading_for import read_for

_OPTIONS = [option for kind in KINDS.values() if kind.teaches_options for option in kind.options]


def main(argv: Sequence[str] | None = None) -> int:
    parser = command_parser("teach", __doc__)
    add = parser.add_argument
    add(
        "--attributes",
        type=Path,
        metavar="TABLE",
        help="a table with the column class, and one for each attribute",
    )
    add("--examples", type=Path, metavar="FOLDER", help="labelled images, as for run")
    add_label_flags(parser)
    add_words_flags(parser)
    add(
        "--append",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="examples add to a known class; --no-append replaces it with them",
    )
    add(
        "--remove",
        nargs="+",
        action="extend",
        default=[],
        metavar="CLASS",
        help="the classes or tags to remove",
    )
    add(
        "--export-dir",
        type=Path,
        metavar="DIR",
        help="the model's folder to write to; default: its own",
    )
    add("--force", action="store_true", help="serve it even if it is clearly worse")
    for option in _OPTIONS:
        add_option_flag(parser, option)
    flags = parser.parse_args(argv)
    words = flags.names or flags.descriptions
    if not (flags.attributes or flags.examples or flags.remove or words or _options(flags)):
        parser.error("give --attributes, --examples, --names, --descriptions or --remove")
    return console.run_command(lambda: _teach(flags))


def _teach(flags: argparse.Namespace) -> None:
    version = versions.resolve(flags.model)
    manifest = Manifest.read(version)
    attributes = {}
    if flags.attributes:
        transform = manifest.transform
        words, flag_columns = (transform.categories, transform.flags) if transform else ({}, [])
        count = len(transform.columns) if transform else 0
        attributes = read_class_attributes(flags.attributes, (), words, flag_columns, count)
    images, kind = flags.examples and _images(flags, manifest), KINDS[manifest.kind]
    descriptions = read_descriptions(flags.descriptions) if flags.descriptions else {}
    described = described_classes(flags.names, descriptions)
    lesson = Lesson(
        {}, {}, attributes, described, flags.remove, flags.append, options=_options(flags)
    )
    files, groups = dict[str, ImageLike](), Examples()
    if images and kind.amounts:
        lesson = dataclasses.replace(lesson, annotated=dataset_of(images, kind.labels))
    elif images:
        lesson, files, groups = _with_examples(lesson, images, kind.labels, flags.examples)
    folder = flags.export_dir or versions.model_folder(version)
    # Held from before the newest version is opened, so that two lessons at once both count.
    with versions.locked(folder):
        model = load(versions.survey(flags.model).sound or version)
        taught = model.take_lesson(lesson, files, groups, folder, flags.force)
    for change in taught.changes or ["changed no class"]:
        print(printable(f"The lesson {change}."))
    for line in taught.report:
        print(printable(line))
    if taught.warning:
        print(printable(f"WARNING: {taught.warning}"))
    if taught.promise:
        print(taught.promise)
    if taught.held_back:
        print(printable(not_served(taught.held_back, taught.path)))
        return
    names = f" ({len(taught.classes)} {kind.noun})" if kind.noun else ""
    print(f"SavedModel: {taught.path}{names}")


def _images(flags: argparse.Namespace, manifest: Manifest) -> ImageSet:
    options = ReadOptions(
        flags.labels, tuple(flags.label_column), flags.labels_from_names, flags.labels_from_folders
    )
    images = distinct(read_for(manifest, flags.examples, options, to_teach=True))
    images = cautiously_grouped(
        images.without(images.splits == TEST, "in the test split, for evaluate")
    )
    warn_of_left_out(images)
    return images


def _options(flags: argparse.Namespace) -> dict[str, float]:
    given = {option.name: getattr(flags, option.name) for option in _OPTIONS}
    return {name: value for name, value in given.items() if value is not None}


def _with_examples(
    lesson: Lesson, images: ImageSet, form: LabelForm, folder: Path
) -> tuple[Lesson, dict[str, ImageLike], Examples]:
    """Also returns the files by their digests, and the digests of each group."""
    files = [NamedBytes(images.read(row), name) for row, name in enumerate(images.images)]
    digests, groups = np.array(list(map(content_digest, files)), object), Examples()
    for digest, group in zip(digests, images.groups, strict=True):
        groups.setdefault(group, []).append(digest)
    masks = masks_of(folder, images) if form == "good_or_defect" else {}
    shown, absent = labels_of(dataclasses.replace(images, regions=None)).examples(digests)
    lesson = dataclasses.replace(
        lesson,
        examples=dict(sorted(shown.items())),
        absent=absent,
        masks={digests[row]: mask for row, mask in masks.items()},
    )
    file_of = dict(zip(digests, files, strict=True))
    used = itertools.chain(*lesson.examples.values(), *absent.values())
    return lesson, {digest: file_of[digest] for digest in used}, groups


if __name__ == "__main__":
    console.run_program(main)
