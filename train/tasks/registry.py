"""The tasks by name, and a request made ready for its task."""

import importlib.metadata
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from input_pipelines.datasets import is_built_in
from keras_attr.core.kind import flag_for
from keras_attr.errors import InputError
from keras_attr.kinds import KINDS
from train import recipes
from train.experiment.request import STRATEGIES, Needs, Request
from train.tasks.adaptation import Adaptation
from train.tasks.choice import EVERYDAY_NAMES, choose_task, everyday_name
from train.tasks.columns import Columns
from train.tasks.defects import Defects
from train.tasks.few_shot import FewShot
from train.tasks.task import KindTask, Task
from train.tasks.transfer import Transfer
from train.tasks.zero_shot import ZeroShot

ENTRY_POINT = "keras_attr.tasks"


def tasks() -> dict[str, Task[Any]]:
    """Returns the tasks by name, with those that other packages list under an entry point."""
    plug_ins = [entry.load() for entry in importlib.metadata.entry_points(group=ENTRY_POINT)]
    classes: list[type[Task[Any]]] = [ZeroShot, FewShot, Adaptation, Transfer, Columns, Defects]
    found = {task.name: task() for task in (*classes, *plug_ins)}
    return found | {kind.task: KindTask(kind) for kind in KINDS.values() if kind.task not in found}


def prepare(request: Request) -> Request:
    """Chooses the task if none was named, checks the flags against it, and resolves the recipe."""
    known = tasks()
    request.task = request.task or choose_task(request)
    request.task = EVERYDAY_NAMES.get(request.task, request.task)
    if request.task not in known:
        names = ", ".join([*EVERYDAY_NAMES, *known])
        raise InputError(f"--task must be one of {names}. Received: {request.task!r}")
    task = known[request.task]
    request.needs = task.needs
    _check_choices(request)
    is_demo = request.dataset == "demo" and set(request.source) <= {"demo"}
    if is_demo and task.needs.sources != "none":
        request.source = ("demo_sketch",)
    _check_sources(request)
    task.complete(request)
    request.check_outputs()
    request.settings = task.recipes.resolve(request.recipe, request.situation, request.overrides)
    return request


def _check_choices(request: Request) -> None:
    for flag, value, choices in (
        ("recipe", request.recipe, recipes.RECIPES),
        ("strategy", request.strategy, STRATEGIES),
    ):
        if value not in choices:
            raise InputError(f"--{flag} must be one of {', '.join(choices)}. Received: {value!r}")
    if request.method and not request.needs.methods:
        raise _belongs_elsewhere("--method", lambda needs: bool(needs.methods))
    if request.method and request.method not in request.needs.methods:
        raise InputError(
            f"--method must be one of {', '.join(request.needs.methods)}. "
            f"Received: {request.method!r}"
        )
    if request.attributes and not request.needs.table:
        raise _belongs_elsewhere("--attributes", lambda needs: bool(needs.table))
    if request.unlabelled and not request.needs.takes_unlabelled:
        raise _belongs_elsewhere("--unlabelled", lambda needs: needs.takes_unlabelled)
    if request.described and not request.needs.takes_words:
        raise _belongs_elsewhere("--names or --descriptions", lambda needs: needs.takes_words)
    kind = KINDS[request.needs.kind]
    if request.policy.has_rules and not _takes_policy(request.needs):
        flags = " or ".join(map(flag_for, kind.options))
        hint = f" With --task {request.task}, use {flags}." if flags else ""
        raise _belongs_elsewhere("--min-accuracy or --miss-cost", _takes_policy, hint)
    for other in KINDS.values():
        for option in other.options:
            if option.name in request.overrides and other is not kind:
                raise InputError(f"{flag_for(option)} works only with --task {other.task}.")
    if request.seed < 0:
        raise InputError(f"--seed must not be negative. Received: {request.seed}")
    if request.strategy == "multi-worker" and not os.environ.get("TF_CONFIG"):
        raise InputError("--strategy multi-worker needs TF_CONFIG to describe the workers.")


def _check_sources(request: Request) -> None:
    if request.source and request.needs.sources == "none":
        raise _belongs_elsewhere("--source", lambda needs: needs.sources != "none")
    if request.needs.sources == "one" and len(request.source) != 1:
        raise InputError(f"--task {request.task} needs exactly one --source: the labelled domain.")
    places = [
        n if is_built_in(n) else Path(n).resolve() for n in (request.dataset, *request.source)
    ]
    if len(set(places)) < len(places):
        raise InputError("--source must name each domain once, and not the --dataset.")


def _takes_policy(needs: Needs) -> bool:
    return KINDS[needs.kind].takes_policy and needs.sources != "one"


def _belongs_elsewhere(flag: str, takes_it: Callable[[Needs], bool], hint: str = "") -> InputError:
    owners = [f"--task {everyday_name(n)}" for n, task in tasks().items() if takes_it(task.needs)]
    return InputError(f"{flag} works only with {' or '.join(owners)}.{hint}")
