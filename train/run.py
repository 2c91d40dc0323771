"""Trains, scores and exports a model.

python -m train.run my_photos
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
from train.papers.transfer.methods import DEFAULT_ALONE, DEFAULT_METHOD, METHODS
from train.repeats import Repeats
from train.reporting.summary import summary_lines
from train.reporting.wording import task_name
from train.tasks.choice import EVERYDAY_NAMES
from train.tasks.registry import tasks


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("keras-attr run", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("positional", nargs="?", metavar="DATASET", help="a folder, a built-in name or tfds:NAME")
    add("--dataset", help="the same as DATASET")
    add(
        "--task",
        choices=[*EVERYDAY_NAMES, *tasks()],
        help="default: what the data suits; docs/tasks.md describes each",
    )
    add("--dry-run", action="store_true", help="say how the data is read and split, and stop")
    add_label_flags(parser)
    add("--group-column", metavar="NAME", help="says which images show one thing; or none")
    add_words_flags(parser)
    add("--unlabelled", type=Path, metavar="DIR", help="for classes: more images, without labels")
    add("--source", nargs="+", action="extend", default=[], help="for da and transfer")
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
    add("--seed", type=int, default=0, metavar="N")
    add(
        "--seeds",
        nargs="+",
        type=int,
        default=[],
        metavar="N",
        help="run each, print the mean and spread, and export the first",
    )
    add("--with-plain", action="store_true", help="also train LDVA's baseline without parts")
    add("--out", type=Path, metavar="DIR", help="default: runs/<name>/<identity>")
    add("--overwrite", action="store_true", help="delete what a run wrote in --out, and start anew")
    add("--export-dir", type=Path, metavar="DIR", help="default: saved_models/<name>")
    add("--no-export", dest="export", action="store_false", help="write no SavedModel")
    add_force_flag(parser)
    add(
        "--attributes",
        type=Path,
        metavar="TABLE",
        help="class (gzsl) or image (transfer) attributes",
    )
    add("--splits", type=Path, metavar="TABLE", help="image, split and optionally group")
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
