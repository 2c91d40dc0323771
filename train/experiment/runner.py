"""A run from start to finish: the data, the run folder, the task, and what is published."""

import collections
import dataclasses
import hashlib
import importlib
import json
import logging
import time
from pathlib import Path
from typing import Any

from input_pipelines.image_set import TRAIN, ImageSet
from input_pipelines.tables.split_table import format_split_table
from keras_attr.backbones.catalogue import BUILT_IN
from keras_attr.errors import InputError, first_few
from train import recipes
from train.engine import hardware
from train.engine.cluster import connect
from train.experiment.data import Data
from train.experiment.job import Job
from train.experiment.request import Request, short_name
from train.experiment.run_folder import RunFolder
from train.reporting.board import Board
from train.reporting.publishing import publish, warn_of_taught_classes

_LOG = logging.getLogger(__name__)


def execute(request: Request) -> tuple[dict[str, Any], Path]:
    """The results and the run folder. Running, resuming and repeating are all this one path."""
    began = time.monotonic()
    cluster = connect(request.strategy)
    if request.settings.batch_size < cluster.replicas:
        raise InputError(f"batch_size must be at least the number of devices, {cluster.replicas}.")
    _announce(request, cluster.replicas)
    task = importlib.import_module(
        "train.tasks.transfer.task"
        if request.task == "transfer"
        else f"train.tasks.ldva.{request.task}"
    )
    data: Data = task.load(request)
    for images in (data.listed, *data.sources):
        _describe(images)

    config = _config(request, data)
    if cluster.from_chief(config["identity"].encode).decode() != config["identity"]:
        raise InputError("This worker's settings or data differ from the chief's.")
    folder = RunFolder(request.out or Path("runs", request.name, config["identity"]), cluster)
    with folder.claim(config, request.overwrite):
        if results := folder.read_json("results.json"):
            _LOG.info("This run is finished; --overwrite repeats it.")
            return results, folder.path
        folder.write("splits.csv", format_split_table(data.listed).encode())
        if request.export and cluster.is_chief:
            warn_of_taught_classes(request.export_folder, data.listed.classes)
        board = Board(folder.path / "tensorboard" if cluster.is_chief else None)
        job = Job(request, cluster, folder, board, {"prepare": time.monotonic() - began})
        try:
            with job.timed("other"):
                outcome = task.run(job, data)
            if cluster.is_chief:
                publish(job, config, data, outcome)
        finally:
            board.close()
        return folder.read_json("results.json"), folder.path


def _config(request: Request, data: Data) -> dict[str, Any]:
    settings = request.settings
    decisive = {
        "task": request.task,
        "dataset": short_name(request.dataset),
        "source": [short_name(name) for name in request.source],
        "method": request.method,
        "seed": request.seed,
        "settings": dataclasses.asdict(settings),
        "data": [images.fingerprint() for images in (data.listed, *data.sources)],
        "weight_files": _digest_of_files(settings.backbone, settings.weights),
    }
    identity = hashlib.sha256(json.dumps(decisive, sort_keys=True).encode()).hexdigest()[:10]
    overrides = {key: getattr(settings, key) for key in request.overrides}
    return {"identity": identity, "recipe": request.recipe, "overrides": overrides, **decisive}


def _digest_of_files(*names: str) -> list[str]:
    """Of those names that are local weights, so that changing them makes a new run."""
    digests = []
    # Built-in names win, as in `load_backbone`: `--out resnet18` holds no weights.
    for path in (Path(name) for name in names if name not in (*BUILT_IN, "pretrained", "random")):
        for file in filter(Path.is_file, (path, *sorted(path.rglob("*")))):
            with file.open("rb") as content:
                digests.append(hashlib.file_digest(content, "sha256").hexdigest()[:16])
    return digests


def _announce(request: Request, replicas: int) -> None:
    settings = request.settings
    _LOG.info(
        "Recipe %s; backbone %s at %d px in %s; %d device(s).",
        *(
            request.recipe,
            settings.backbone,
            settings.image_size,
            hardware.precision(settings),
            replicas,
        ),
    )
    differences = recipes.departures(settings, request.situation)
    if getattr(settings, "attention_norm", "none") != "none":
        differences.insert(0, "attention is normalised")
    _LOG.info("Departures from the paper: %s.", ", ".join(differences) or "none")


def _describe(images: ImageSet) -> None:
    counts = ", ".join(
        f"{n:,} {split}" for split, n in collections.Counter(sorted(images.splits)).items()
    )
    name = images.name + " (synthetic)" * images.synthetic
    _LOG.info("%s: %s%s.", name, counts, f"; {images.missing:,} missing" * bool(images.missing))
    held_out = set(images.labels[images.splits != TRAIN])
    small = [images.classes[c] for c in images.classes_in(images.rows(TRAIN)) if c not in held_out]
    if images.is_folder and small:
        _LOG.info("Used for training only: %s.", first_few(small))
