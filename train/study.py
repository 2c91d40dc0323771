"""Runs the attribute transfer paper's study: each domain as the target, under each method.

    keras-attr study --domains awa2 apy sun shoes kth_tips2 --backbone resnet18

It writes Tables 1–5 as CSV and Markdown, and heat maps of the attention, and resumes where it
stopped. With `--seeds`, the tables give each method's lead over `target-only`, with its 95%
interval.
"""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_attr.errors import InputError, first_few
from train.commands import console
from train.commands.flags import (
    add_seeds_flag,
    add_settings_flag,
    add_training_flags,
    training_arguments,
)
from train.commands.parsers import documented_parser
from train.experiment.request import Request, short_name
from train.papers.transfer.methods import METHODS
from train.runner import connect, execute
from train.tasks.registry import prepare

_LOG = logging.getLogger("train.study")


def main(argv: Sequence[str] | None = None) -> int:
    parser = documented_parser("study", __doc__)
    add = parser.add_argument
    add("--domains", nargs="+", required=True, help="built-in names or folders")
    add("--targets", nargs="+", metavar="NAME", help="some of the domains; default: each in turn")
    add(
        "--methods",
        nargs="+",
        choices=METHODS,
        default=list(METHODS),
        metavar="NAME",
        help="the methods to run; default: all",
    )
    add_seeds_flag(parser)
    add_training_flags(parser, "paper")
    add(
        "--fine-tune-seeds",
        nargs="+",
        type=int,
        metavar="N",
        help="the seeds of the two slow finetune methods; default: --seeds",
    )
    add_settings_flag(
        parser,
        "--fine-tune-set",
        "fine_tune_overrides",
        "override settings for the finetune methods alone",
    )
    add(
        "--out",
        type=Path,
        default=Path("runs", "study"),
        metavar="DIR",
        help="where the runs and tables go; default: runs/study",
    )
    flags = parser.parse_args(argv)
    return console.run_command(lambda: _study(flags))


def _study(flags: argparse.Namespace) -> None:
    names = [short_name(domain) for domain in flags.domains]
    if len(set(names)) < max(len(names), 2):
        raise InputError("--domains needs at least two domains, with different names.")
    wanted = [short_name(target) for target in flags.targets or flags.domains]
    if unknown := [name for name in wanted if name not in names]:
        raise InputError(f"--targets must be among --domains, and {first_few(unknown)} is not.")
    planned = [
        (method, seed, target)
        for method in flags.methods
        for seed in ((_fine_tunes(method) and flags.fine_tune_seeds) or flags.seeds)
        for target, name in zip(flags.domains, names, strict=True)
        if name in wanted
    ]
    requests = [prepare(_request(flags, *plan)) for plan in planned]
    from train.papers.transfer.study_tables import write_tables

    # A study is a hundred short runs, and loading the backbone would be most of each.
    runs = []
    shelf = dict[object, Any]()
    for number, request in enumerate(requests, 1):
        _LOG.info(
            "Run %d of %d: %s on %s, seed %d.",
            *(number, len(requests), request.method, request.dataset, request.seed),
        )
        runs.append(execute(request, shelf)[0])
    if connect(requests[0]).is_chief:
        print(write_tables(runs, names, flags.out))
        print(f"Tables: {flags.out}")


def _fine_tunes(method: str) -> bool:
    return "finetune" in METHODS[method].models


def _request(flags: argparse.Namespace, method: str, seed: int, target: str) -> Request:
    tuning = flags.fine_tune_overrides if _fine_tunes(method) else []
    return Request(
        "transfer",
        target,
        source=tuple(domain for domain in flags.domains if domain != target),
        method=method,
        seed=seed,
        overrides=dict(flags.overrides + tuning),
        out=flags.out / "runs" / short_name(target) / method / str(seed),
        export=False,
        **training_arguments(flags),
    )


if __name__ == "__main__":
    console.run_program(main)
