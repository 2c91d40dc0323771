"""One command's run under several seeds, and beside each the plain baseline's."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from keras_attr.errors import InputError
from train import runner
from train.commands import console
from train.experiment import identity
from train.experiment.request import Request
from train.papers.settings import LdvaRecipe
from train.recipes.fields import Recipe
from train.reporting.markdown import Rows, mean_and_spread, write_table
from train.tasks.registry import prepare

_LOG = logging.getLogger(__name__)


class Repeats(NamedTuple):
    """`metrics` and `plain` have each seed's metrics, in the order of `seeds`."""

    folder: Path
    seeds: list[int]
    metrics: list[dict[str, float]]
    plain: list[dict[str, float]]

    def table(self) -> Rows:
        columns = {"This model": self.metrics, "Plain baseline": self.plain}
        columns = {heading: runs for heading, runs in columns.items() if runs}
        names = dict.fromkeys(name for run in self.metrics for name in run)
        rows = [[name, *(_cell(name, runs) for runs in columns.values())] for name in names]
        return [["", *columns], *rows]


def repeat(
    asked: Request, seeds: Sequence[int], with_plain: bool
) -> tuple[dict[str, Any], Path, Repeats]:
    """The first seed's results and run folder, and all the scores.

    That seed's model is the one that is exported, so no score chooses it.
    """
    requests = [prepare(dataclasses.replace(asked, seed=seed)) for seed in dict.fromkeys(seeds)]
    first = requests[0]
    workers, data = runner.connect(first), runner.load_data(first)
    recipe = runner.settings_read(first, data)
    plain = dict(first.overrides) | _plain_settings(recipe) if with_plain else None
    name = identity.config_of(first, recipe, data)["identity"]
    folder, shelf = asked.out or Path("runs", first.name, f"{name}-seeds"), dict[object, Any]()

    def run(name: str, **changes: Any) -> tuple[dict[str, Any], Path]:
        _LOG.info("Running %s.", name)
        request = dataclasses.replace(asked, out=folder / name, **changes)
        with console.recording_warnings(request.logged):
            return runner.execute(prepare(request), shelf)

    numbers = [request.seed for request in requests]
    seed_runs = [run(f"seed-{n}", seed=n, export=asked.export and n == first.seed) for n in numbers]
    baselines = [
        run(f"plain-seed-{n}", seed=n, export=False, overrides=plain) for n in numbers if plain
    ]
    metrics = ([results["metrics"] for results, _ in runs] for runs in (seed_runs, baselines))
    repeats = Repeats(folder, numbers, *metrics)
    if workers.is_chief:
        write_table(repeats.table(), folder, "scores")
    return *seed_runs[0], repeats


def _plain_settings(recipe: Recipe) -> dict[str, int]:
    """The mean of the map stands in for the parts, in a code that is as wide as before."""
    if not isinstance(recipe, LdvaRecipe):
        raise InputError(
            "--with-plain is for LDVA trained by gradient. A fit in closed form always reports "
            "its plain baseline."
        )
    if not recipe.parts:
        raise InputError("With parts=0 this run is the plain baseline: leave --with-plain out.")
    slots, plain_slots = recipe.parts + recipe.whole_image, 1 + recipe.whole_image
    return {"parts": 0, "prototypes": recipe.prototypes * slots // plain_slots}


def _cell(name: str, runs: Sequence[Mapping[str, float]]) -> str:
    values = [run[name] for run in runs if name in run]
    return mean_and_spread(values, 2 if max(map(abs, values), default=0) >= 1 else 3)
