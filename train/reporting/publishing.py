"""Writes what a finished run leaves behind. `results.json` comes last, and marks it finished."""

import collections
import contextlib
import dataclasses
import importlib.metadata
import logging
import platform
import uuid
from collections.abc import Collection
from pathlib import Path
from typing import Any

from keras_attr import atomic
from keras_attr.errors import UsageError, first_few
from keras_attr.serving.export import export
from keras_attr.serving.manifest import Manifest
from keras_attr.serving.versions import versions
from train.engine import hardware
from train.experiment.data import Data
from train.experiment.job import Job
from train.experiment.outcome import Outcome
from train.experiment.run_folder import FORMAT
from train.reporting.report import render_report

_LOG = logging.getLogger(__name__)
_PACKAGES = ("keras-attr", "tensorflow", "keras", "keras-hub", "tensorflow-datasets")
_FROM_CONFIG = ("identity", "task", "dataset", "source", "method", "recipe", "overrides", "seed")


def publish(job: Job, config: dict[str, Any], data: Data, outcome: Outcome) -> None:
    recipe, sets = job.recipe, (data.listed, *data.sources)
    results = {
        "format": FORMAT,
        **{key: config[key] for key in _FROM_CONFIG},
        "backbone": recipe.backbone,
        "devices": job.cluster.replicas,
        "precision": hardware.precision(recipe),
        "examples": dict(collections.Counter(sorted(data.target.splits))),
        "source_examples": {images.name: len(images) for images in data.sources},
        "missing": sum(images.missing for images in sets),
        "synthetic": any(images.synthetic for images in sets),
        "refit": recipe.refit,
        "versions": _versions(),
        "metrics": outcome.metrics,
        "notes": [*outcome.notes],
        "export": None,
    }
    if results["missing"]:
        results["notes"].append(f"{results['missing']:,} images were missing or unreadable.")
    if recipe.refit:
        results["notes"].append("After scoring, the exported model was refitted on all images.")
    job.board.trial(
        "results", config["settings"], {f"test/{k}": v for k, v in outcome.metrics.items()}
    )
    for caption, picture in outcome.pictures.items():
        job.board.image("results", caption, picture)

    with job.timed("export"):
        with atomic.replacing(job.folder.path / "model.keras") as partial:
            outcome.model.save(partial)
        if job.request.export:
            results["export"] = str(_export_once(job, outcome, results).absolute())
    seconds = job.seconds | {"total": sum(job.seconds.values())}
    results |= {"seconds": {stage: round(s, 1) for stage, s in seconds.items()}, **outcome.details}
    job.folder.write("report.html", render_report(results, outcome.pictures).encode())
    job.folder.write_json("results.json", results)


def warn_of_taught_classes(folder: Path, classes: Collection[str]) -> None:
    manifest = _newest_manifest(folder)
    if manifest and manifest.taught:
        lost = [name if name not in classes else f"{name} (as taught)" for name in manifest.taught]
        _LOG.warning(
            "The newest version in %s was taught classes that this run's export will lack: %s. "
            "Teach them again afterwards.",
            *(folder, first_few(lost, 50)),
        )


def _export_once(job: Job, outcome: Outcome, results: dict[str, Any]) -> Path:
    """A run that was killed just after exporting finds its version again by this token."""
    token_file, folder = job.folder.path / "checkpoints" / "export_token", job.request.export_folder
    if not token_file.exists():
        atomic.write_bytes(token_file, uuid.uuid4().hex.encode())
    token = token_file.read_text()
    for version in versions(folder):
        with contextlib.suppress(UsageError):
            if Manifest.read(version).run.get("token") == token:
                return version
    facts = ("identity", "dataset", "synthetic", "recipe", "backbone", "refit", "metrics")
    run = {key: results[key] for key in facts} | {"token": token}
    manifest = dataclasses.replace(outcome.manifest, run=run)
    return export(outcome.model, manifest, folder, outcome.trained_on, outcome.anchors)


def _newest_manifest(folder: Path) -> Manifest | None:
    with contextlib.suppress(IndexError, UsageError):
        return Manifest.read(versions(folder)[-1])
    return None


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found
