"""Makes the LDVA paper's Tables 1–3 as CSV and Markdown, with its own rows beside ours.

    keras-attr tables --data-dir my_data --recipe tuned --seeds 0 1 2

It runs each data set that has a folder in `--data-dir` or was downloaded before, and says which
it left out. It resumes where it stopped. A `--set` key goes to the tasks that have it.
"""

import argparse
import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from keras_attr.errors import InputError, did_you_mean
from train.commands import console
from train.commands.flags import add_seeds_flag, add_training_flags, training_arguments
from train.commands.parsers import documented_parser
from train.experiment.request import Request
from train.papers.ldva.paper_tables import TABLES, Experiment
from train.recipes import spelled_out
from train.reporting.markdown import markdown, write_table
from train.runner import execute
from train.tasks.registry import prepare

_LOG = logging.getLogger("train.tables")


def main(argv: Sequence[str] | None = None) -> int:
    parser = documented_parser("tables", __doc__)
    add = parser.add_argument
    add(
        "--tables",
        nargs="+",
        type=int,
        choices=TABLES,
        default=list(TABLES),
        help="1 is few-shot, 2 zero-shot and 3 adaptation; default: all",
    )
    add_seeds_flag(parser)
    add_training_flags(parser, "paper")
    add(
        "--out",
        type=Path,
        default=Path("runs/tables"),
        metavar="DIR",
        help="where the runs and tables go; default: runs/tables",
    )
    flags = parser.parse_args(argv)
    return console.run_command(lambda: _tables(flags))


def _tables(flags: argparse.Namespace) -> None:
    tables = [TABLES[number] for number in dict.fromkeys(flags.tables)]
    planned = _plan(flags, [experiment for table in tables for experiment in table.experiments])
    from train.papers.cluster import connect

    scores, notes = {}, []
    for experiment, requests in planned.items():
        if not requests:
            notes.append(f"{experiment.name} was not run: its data is absent.")
            continue
        _LOG.info("%s on %s.", experiment.task, experiment.name)
        try:
            runs = [execute(request)[0] for request in requests]
        except InputError as error:
            notes.append(f"{experiment.name} was not run: {error}")
            continue
        scores[experiment] = [run["metrics"] for run in runs]
        missing = f", and {runs[0]['missing']:,} missing" if runs[0]["missing"] else ""
        notes.append(f"{experiment.name}: {sum(runs[0]['examples'].values()):,} images{missing}.")
    if not scores:
        raise InputError("\n".join(["Nothing could be run; see --data-dir.", *notes]))
    if connect(flags.strategy).is_chief:
        settings = [f"{key}={value}" for key, value in flags.overrides]
        who = " ".join(filter(None, ["Ours:", flags.recipe, flags.backbone, *settings]))
        for table in tables:
            rows = table.beside(scores, who)
            write_table(rows, flags.out, table.name)
            print(f"{table.name}\n\n{markdown(rows)}")
        print(*notes, f"Tables: {flags.out}", sep="\n")


def _plan(
    flags: argparse.Namespace, experiments: Sequence[Experiment]
) -> dict[Experiment, list[Request]]:
    """A setting goes to the tasks that have it, and absent data gets no request."""
    planned = {}
    known = set()
    asked = spelled_out(dict(flags.overrides))
    for experiment in experiments:
        request = prepare(Request(*experiment, export=False, **training_arguments(flags)))
        keys = {field.name for field in dataclasses.fields(request.settings)}
        overrides = {key: value for key, value in asked.items() if key in keys}
        folder = flags.out / "runs" / "-".join((*experiment.source, experiment.dataset))
        planned[experiment] = [
            prepare(
                dataclasses.replace(request, overrides=overrides, seed=seed, out=folder / str(seed))
            )
            for seed in dict.fromkeys(flags.seeds)
            if _is_present(request)
        ]
        known |= keys
    for key in asked:
        if key not in known:
            raise InputError(f"These tables have no setting {key!r}.{did_you_mean(key, known)}")
    return planned


def _is_present(request: Request) -> bool:
    roots = list(filter(None, (request.data_dir, request.cache / "downloads")))
    return all(
        any((root / name).is_dir() for root in roots) for name in (request.dataset, *request.source)
    )


if __name__ == "__main__":
    console.run_program(main)
