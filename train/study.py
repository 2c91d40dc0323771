"""Runs the attribute transfer paper's study: each domain as the target, under each method.

python -m train.study --domains awa2 apy sun shoes kth_tips2 --set weights=alexnet.safetensors
"""

import argparse
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from keras_attr.errors import InputError
from train import api
from train.commands import console
from train.commands.flags import add_settings_flag, add_training_flags
from train.experiment.request import short_name
from train.tasks.transfer.methods import METHODS

_LOG = logging.getLogger("train.study")
_SHARED_FLAGS = ("recipe", "backbone", "data_dir", "cache_dir", "allow_missing", "strategy")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser("keras-attr study", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--domains", nargs="+", required=True, help="built-in names or folders")
    add(
        "--methods",
        nargs="+",
        choices=METHODS,
        default=list(METHODS),
        metavar="NAME",
        help="default: all",
    )
    add("--seeds", nargs="+", type=int, default=[0], metavar="N")
    add_training_flags(parser, "paper")
    add("--fine-tune-seeds", nargs="+", type=int, metavar="N", help="default: --seeds")
    add_settings_flag(parser, "--fine-tune-set", "fine_tune_overrides", "for finetune-* alone")
    add(
        "--out", type=Path, default=Path("runs", "study"), metavar="DIR", help="default: runs/study"
    )
    flags = parser.parse_args(argv)
    return console.run_command(lambda: _study(flags))


def _study(flags: argparse.Namespace) -> None:
    names = [short_name(domain) for domain in flags.domains]
    if len(set(names)) < max(len(names), 2):
        raise InputError("--domains needs at least two domains, with different names.")
    planned = [
        (method, seed, target)
        for method in flags.methods
        for seed in ((_fine_tunes(method) and flags.fine_tune_seeds) or flags.seeds)
        for target in flags.domains
    ]
    runs = []
    for number, (method, seed, target) in enumerate(planned, 1):
        _LOG.info("Run %d of %d: %s on %s, seed %d.", number, len(planned), method, target, seed)
        runs.append(_run(flags, method, seed, target))

    from train.engine.cluster import connect
    from train.tasks.transfer.study_tables import write_tables

    if connect(flags.strategy).is_chief:
        print(write_tables(runs, flags.out))
        print(f"Tables: {flags.out}")


def _fine_tunes(method: str) -> bool:
    return "finetune" in METHODS[method].models


def _run(flags: argparse.Namespace, method: str, seed: int, target: str) -> dict[str, Any]:
    return api.train(
        "transfer",
        target,
        source=[domain for domain in flags.domains if domain != target],
        method=method,
        seed=seed,
        overrides=dict(flags.overrides + flags.fine_tune_overrides * _fine_tunes(method)),
        out=flags.out / "runs" / short_name(target) / method / str(seed),
        export=False,
        **{name: getattr(flags, name) for name in _SHARED_FLAGS},
    ).results


if __name__ == "__main__":
    sys.exit(main())
