"""Makes a model from images, scores it and exports it.

    keras-attr run my_photos
    keras-attr run --task gzsl --dataset cub

Without `--task`, the data chooses one of these, and the run says why:

- `classes`, or `fsl`: each image has one class.
- `tags`, or `transfer`: each image has any number of tags.
- `columns`: several label columns each have one answer.
- `numbers`, `boxes` or `masks`: the images have those.
- `defects`: the training images are all good.
- `gzsl`: a `classes.csv` gives every class's attributes.
- `da`: a `--source` has classes, and the data set needs no labels.

Built-in names win, so write `./cub` for a folder of that name. A dry run reads only the header
of a large file, and does not look for near-duplicates.

After Ctrl-C or a kill, the same command continues from the last finished epoch, and on a CPU
ends with the same weights. A finished run only prints its results, and writes its export again
if that is gone. An `--out` that holds another run, or is in use, is refused. When a recipe's
defaults have improved, the same command makes a new run, unless you give the old one's `--out`.
A loss that is not finite stops the run, and keeps the last good checkpoint.

With `--seeds` or `--with-plain`, the runs lie side by side in one folder, whose `scores.csv`
has the table. The first seed's model is exported, so that no score chooses it.

The model goes to `saved_models/TASK-DATASET/VERSION`. Other data of the same name gets a folder
ending in `-2`. Data is the same if it shares half of its images with the served version, or has
the same place and classes. A version that is unreliable or clearly worse than the served one
goes to `held-back/` in that folder. Later runs into one model keep its lessons, and its
`--min-accuracy`, `--miss-cost`, `--period`, and `--false-alarms` or `--find`.
"""

import argparse
import contextlib
import shlex
from collections.abc import Sequence
from pathlib import Path

from keras_attr.kinds import KINDS
from keras_attr.names import printable
from train import api
from train.commands import console
from train.commands.console import not_served
from train.commands.flags import (
    add_force_flag,
    add_label_flags,
    add_option_flag,
    add_training_flags,
    add_words_flags,
    percent,
)
from train.commands.parsers import documented_parser
from train.papers.transfer.methods import DEFAULT_ALONE, DEFAULT_METHOD, METHODS
from train.repeats import Repeats
from train.reporting.summary import summary_lines
from train.reporting.wording import task_name
from train.tasks.choice import EVERYDAY_NAMES
from train.tasks.registry import tasks


def main(argv: Sequence[str] | None = None) -> int:
    parser = documented_parser("run", __doc__)
    add = parser.add_argument
    add(
        "positional",
        nargs="?",
        metavar="DATASET",
        help="a folder, an archive, a built-in name or tfds:NAME",
    )
    add("--dataset", help="the same as DATASET")
    add(
        "--task",
        choices=[*EVERYDAY_NAMES, *tasks()],
        help="what to learn; default: what the data suits",
    )
    add("--dry-run", action="store_true", help="say how the data is read and split, and stop")
    add_label_flags(parser)
    add(
        "--group-column",
        metavar="NAME",
        help="the column that says which images show one thing, or none",
    )
    add_words_flags(parser)
    add("--unlabelled", type=Path, metavar="DIR", help="for classes: more images, without labels")
    add(
        "--source",
        nargs="+",
        action="extend",
        default=[],
        help="labelled data to adapt from (da), or to borrow tags from (transfer)",
    )
    add(
        "--method",
        choices=METHODS,
        metavar="NAME",
        help=f"for transfer: {', '.join(METHODS)}; default: {DEFAULT_METHOD}, "
        f"or without --source {DEFAULT_ALONE}",
    )
    add(
        "--min-accuracy",
        type=percent,
        metavar="PERCENT",
        help="send unsure images to a person, so that this share of the rest is right; 0 drops it",
    )
    add(
        "--miss-cost",
        type=_cost,
        nargs="+",
        action="extend",
        default=[],
        metavar="CLASS=N",
        help="missing this class is as bad as N false alarms; 1 drops the rule",
    )
    for option in (option for kind in KINDS.values() for option in kind.options):
        add_option_flag(parser, option)
    add_training_flags(parser, "tuned")
    add(
        "--seed",
        type=int,
        default=0,
        metavar="N",
        help="the seed of all random choices; default: 0",
    )
    add(
        "--seeds",
        nargs="+",
        type=int,
        default=[],
        metavar="N",
        help="run each seed, print the mean and spread, and export the first",
    )
    add("--with-plain", action="store_true", help="also train LDVA's baseline without parts")
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="the run's folder; default: runs/TASK-DATASET/IDENTITY",
    )
    add("--overwrite", action="store_true", help="delete what a run wrote in --out, and start anew")
    add(
        "--export-dir",
        type=Path,
        metavar="DIR",
        help="the model's folder; default: saved_models/TASK-DATASET",
    )
    add("--no-export", dest="export", action="store_false", help="write no SavedModel")
    add_force_flag(parser)
    add(
        "--attributes",
        type=Path,
        metavar="TABLE",
        help="a table of each class's attributes (gzsl), or of each image's (transfer)",
    )
    add(
        "--splits",
        type=Path,
        metavar="TABLE",
        help="a table with the columns image, split and optionally group",
    )
    flags = vars(parser.parse_args(argv))
    flags["overrides"], positional = dict(flags["overrides"]), flags.pop("positional")
    flags["miss_cost"] = dict(flags["miss_cost"])
    given = [name for name in (positional, flags["dataset"]) if name is not None]
    if len(given) > 1 or not (given or flags["names"] or flags["descriptions"]):
        parser.error("give one DATASET. Put it first, since some flags take several values")
    flags["dataset"] = flags["dataset"] if positional is None else positional
    return console.run_command(
        lambda: _print(api.train(**flags), flags["dataset"], flags["dry_run"])
    )


def _cost(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    with contextlib.suppress(ValueError):
        if name:
            return name.strip(), float(number)
    raise argparse.ArgumentTypeError(f"expected CLASS=NUMBER, received {text!r}")


def _print(result: api.Result, dataset: str | None, dry_run: bool) -> None:
    results = result.results
    print(
        printable(f"{task_name(results['task'])} on {results['dataset']}")
        + " (synthetic data)" * results["synthetic"]
    )
    if dry_run:
        print(results["summary"])
        return
    for line in summary_lines(results, dataset, scores=not result.repeats):
        print(printable(line))
    if result.repeats:
        _print_repeats(result.repeats)
    print(f"Run folder: {result.out}")
    print(f"Report: {result.out / 'report.html'}")
    if result.export:
        print(f"SavedModel: {result.export}")
    if held_back := results.get("held_back"):
        print(not_served(held_back["reason"], held_back["path"]))


def _print_repeats(repeats: Repeats) -> None:
    if len(repeats.seeds) > 1:
        first, seeds = repeats.seeds[0], ", ".join(map(str, repeats.seeds))
        print(f"Mean ± standard deviation of seeds {seeds}. All else is of seed {first}.")
    for name, *cells in repeats.table():
        print(f"  {name:<32}" + "".join(f"{cell:>17}" for cell in cells))
    print(f"Side by side: tensorboard --logdir {shlex.quote(str(repeats.folder))}")


if __name__ == "__main__":
    console.run_program(main)
