"""A run from start to finish: the data, the run folder, the task, and what is published."""

import dataclasses
import logging
import os
import time
from pathlib import Path
from typing import Any

from input_pipelines.datasets import is_built_in
from input_pipelines.for_fitting import labels_of
from input_pipelines.tables.split_table import format_split_table
from keras_attr.core.kind import flag_for
from keras_attr.errors import InputError, first_few
from keras_attr.kinds import KINDS
from keras_attr.store.version import Version
from train.curation.spot_checks import why_no_score
from train.experiment import exporting, identity
from train.experiment.context import RunContext
from train.experiment.data import Data, log_data
from train.experiment.finishing import finish
from train.experiment.request import Request
from train.experiment.run_folder import RunFolder, stored_config
from train.experiment.workers import Workers
from train.recipes.fields import Recipe
from train.reporting.board import Board
from train.tasks.registry import tasks
from train.tasks.task import needs_closed_form

_LOG = logging.getLogger(__name__)
# These ask for training by gradient themselves, so their other value goes with either fit.
_CHOOSE_THE_FIT = ("fine_tune", "hold_out")


def execute(
    request: Request, shelf: dict[object, Any] | None = None
) -> tuple[dict[str, Any], Path]:
    """Runs, resumes or repeats a request, and returns the results and the run folder."""
    began, workers = time.monotonic(), connect(request)
    stored = stored_config(request.out, workers) if request.out else None
    keeps_stored = _take_stored_settings(request, stored)
    data = load_data(request)
    log_data(request, data)
    served = exporting.served_version(request, data) if request.export else None
    if served and data.closed_form and len(data.listed):
        _keep_rules(request, served)
    recipe = request.settings if keeps_stored else settings_read(request, data)

    _log_departures(request, data)
    config = identity.config_of(request, recipe, data)
    if workers.from_chief(config["identity"].encode).decode() != config["identity"]:
        raise InputError("This worker's settings or data differ from the chief's.")
    folder = RunFolder(request.out or Path("runs", request.name, config["identity"]), workers)
    with folder.claim(config, request.overwrite):
        if _is_finished(request, data, folder):
            return folder.read_json("results.json"), folder.path
        folder.write("splits.csv", format_split_table(data.listed).encode())
        board = Board(folder.path / "tensorboard" if workers.is_chief else None)
        seconds = {"prepare": time.monotonic() - began}
        shelf = {} if shelf is None else shelf
        context = RunContext(request, recipe, workers, folder, board, seconds, shelf, served)
        with context.timed("other"):
            outcome = tasks()[request.task].run(context, data)
        if unfair := why_no_score(data.target, request.dataset, request.read_options):
            outcome.findings.withhold_scores(unfair)
        if workers.is_chief:
            finish(context, config, data, outcome)
        return folder.read_json("results.json"), folder.path


def connect(request: Request) -> Workers:
    """Joins any other workers. This must come before all other TensorFlow work."""
    has_peers = request.strategy in ("auto", "multi-worker") and os.environ.get("TF_CONFIG")
    if not (has_peers or any(map(is_built_in, (request.dataset, *request.source)))):
        return Workers()
    from train.papers import cluster

    return cluster.connect(request.strategy)


def load_data(request: Request) -> Data:
    """Opens and splits the data as the task does."""
    data = tasks()[request.task].load(request, request.settings)
    if request.policy.has_rules and not (data.closed_form and len(data.listed)):
        raise needs_closed_form("--min-accuracy or --miss-cost")
    if request.policy.has_rules:
        request.policy.check(labels_of(data.listed, request.needs.label_kind).names)
    return data


def settings_read(request: Request, data: Data) -> Recipe:
    """Returns the settings that this data's fit reads, and refuses overrides of any other."""
    if not data.closed_form:
        return request.settings
    kind = tasks()[request.task].closed_form_settings
    keys = [field.name for field in dataclasses.fields(kind)]
    if unread := [key for key in request.overrides if key not in (*keys, *_CHOOSE_THE_FIT)]:
        raise InputError(
            f"This run is fitted in closed form, which does not read {first_few(unread)}. To train "
            f"by gradient, add fit=gradient to --set. The closed form reads: {', '.join(keys)}."
        )
    return kind(**{key: getattr(request.settings, key) for key in keys})


def _keep_rules(request: Request, served: Version) -> None:
    """Copies the served version's rules and options to the request, unless it sets them."""
    manifest, kind = served.manifest, KINDS[request.needs.kind]
    if manifest.kind != kind.id:
        return
    policy = request.policy.inheriting(manifest.policy)
    if policy.rules != request.policy.rules:
        _LOG.info("It keeps the rules of version %s: %s.", served.path.name, policy.in_flags())
    request.policy = policy
    is_given = any(option.name in request.overrides for option in kind.options)
    for option in () if is_given else kind.options:
        value = manifest.run.get("options", {}).get(option.name, option.default)
        if value != option.default:
            _LOG.info("It keeps %s %g from version %s.", flag_for(option), value, served.path.name)
            request.overrides = {**request.overrides, option.name: value}
            request.settings = dataclasses.replace(request.settings, **{option.name: value})


def _log_departures(request: Request, data: Data) -> None:
    if data.closed_form or (request.situation.is_folder and request.recipe != "paper"):
        return  # Nobody compares a folder of their own with the paper's tables.
    differences = tasks()[request.task].recipes.departures(request.settings, request.situation)
    if getattr(request.settings, "attention_norm", "none") != "none":
        differences.insert(0, "attention is normalised")
    _LOG.info("Departures from the paper: %s.", ", ".join(differences) or "none")


def _take_stored_settings(request: Request, stored: dict[str, Any] | None) -> bool:
    """Whether `--out` holds this command's run, with every setting of training by gradient."""
    recipe = identity.stored_recipe(request, request.settings, stored)
    if recipe and recipe != request.settings:
        _LOG.info(
            "%s began under earlier defaults, and keeps them; --overwrite takes today's.",
            request.out,
        )
        request.settings = recipe
    return bool(recipe and stored and identity.has_every_setting(stored))


def _is_finished(request: Request, data: Data, folder: RunFolder) -> bool:
    """Whether the run is finished. If its export is gone, that is written again."""
    results = folder.read_json("results.json")
    if not results:
        return False

    def settled() -> bytes:
        return b"yes" if exporting.restore_export(request, data, folder, results) else b""

    if request.export and not folder.cluster.from_chief(settled):
        _LOG.info("This run's export is gone. Calibrating it again from the checkpoints.")
        return False
    _LOG.info("This run is finished; --overwrite repeats it.")
    return True
