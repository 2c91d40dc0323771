"""A run from start to finish: the data, the run folder, the task, and what is published."""

import logging
import time
from pathlib import Path
from typing import Any

from input_pipelines.tables.split_table import format_split_table
from keras_attr.errors import InputError
from keras_attr.features import hardware
from train.engine.backbones import Backbones, Shelf
from train.engine.cluster import Cluster, connect
from train.engine.head_start import HeadStart
from train.experiment import identity
from train.experiment.context import RunContext, named_seed
from train.experiment.data import Data, load_data
from train.experiment.request import Request
from train.experiment.run_folder import RunFolder, stored_config
from train.recipes.fields import LdvaRecipe
from train.reporting import exporting
from train.reporting.board import Board
from train.reporting.publishing import publish

_LOG = logging.getLogger(__name__)


def execute(
    request: Request,
    shelf: Shelf | None = None,
    data: Data | None = None,
    head_start: HeadStart | None = None,
) -> tuple[dict[str, Any], Path]:
    """The results and the run folder. Running, resuming and repeating are all this one path."""
    began = time.monotonic()
    cluster = connect(request.strategy)
    asked = request.settings
    _take_stored_settings(request, cluster)
    task, recipe = request.definition, request.settings
    if recipe.batch_size < cluster.replicas:
        raise InputError(f"batch_size must be at least the number of devices, {cluster.replicas}.")
    on_litert = recipe.uses_litert() and (cluster.replicas == 1 or recipe.engine == "litert")
    _announce(request, cluster, on_litert)
    if data is None or recipe != asked:
        data = load_data(request)

    config = identity.config_of(request, recipe, data)
    if cluster.from_chief(config["identity"].encode).decode() != config["identity"]:
        raise InputError("This worker's settings or data differ from the chief's.")
    folder = RunFolder(request.out or Path("runs", request.name, config["identity"]), cluster)
    with folder.claim(config, request.overwrite):
        if _is_finished(request, folder):
            return folder.read_json("results.json"), folder.path
        folder.write("splits.csv", format_split_table(data.listed).encode())
        board = Board(folder.path / "tensorboard" if cluster.is_chief else None)
        backbones = Backbones(
            recipe,
            named_seed(request.seed, "backbone"),
            {} if shelf is None else shelf,
            on_litert,
            always_imagenet=folder.read_json("config.json")["format"] == 1,
        )
        seconds = {"prepare": time.monotonic() - began}
        context = RunContext(request, recipe, cluster, folder, board, backbones, seconds)
        try:
            with context.timed("other"):
                if head_start and head_start.is_running:
                    backbones.frozen("float32")  # The export needs it, and the cores have time.
                    head_start.end()
                outcome = task.run(context, data)
            if cluster.is_chief:
                publish(context, config, data, outcome)
        finally:
            board.close()
        return folder.read_json("results.json"), folder.path


def _take_stored_settings(request: Request, cluster: Cluster) -> None:
    stored = stored_config(request.out, cluster) if request.out else None
    recipe = identity.stored_recipe(request, request.settings, stored)
    if recipe != request.settings:
        _LOG.info(
            "%s began under earlier defaults, and keeps them; --overwrite takes today's.",
            request.out,
        )
        request.settings = recipe


def _is_finished(request: Request, folder: RunFolder) -> bool:
    """A finished run's export is written again if it is gone."""
    results = folder.read_json("results.json")
    if not results:
        return False

    def settled() -> bytes:
        return b"yes" if exporting.restore_export(request, folder, results) else b""

    if request.export and not folder.cluster.from_chief(settled):
        _LOG.info("This run's export is gone. Calibrating it again from the checkpoints.")
        return False
    _LOG.info("This run is finished; --overwrite repeats it.")
    return True


def _announce(request: Request, cluster: Cluster, on_litert: bool) -> None:
    settings = request.settings
    precision = "int8 on LiteRT" if on_litert else hardware.precision(settings.precision)
    _LOG.info(
        "Recipe %s; backbone %s at %d px in %s; %d %s device(s).",
        *(request.recipe, settings.backbone, settings.image_size),
        *(precision, cluster.replicas, cluster.device_kind),
    )
    if request.situation.is_folder and request.recipe != "paper":
        return  # Nobody compares a folder of their own with the paper's tables.
    differences = request.definition.recipes.departures(settings, request.situation)
    if isinstance(settings, LdvaRecipe) and settings.attention_norm != "none":
        differences.insert(0, "attention is normalised")
    _LOG.info("Departures from the paper: %s.", ", ".join(differences) or "none")
