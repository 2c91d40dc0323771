"""Writes what a finished run leaves behind. `results.json` comes last, and marks it finished."""

import collections
import contextlib
import dataclasses
import importlib.metadata
import logging
import platform
from typing import Any

from keras_attr import atomic
from train.experiment.context import RunContext
from train.experiment.data import Data
from train.experiment.identity import Config
from train.experiment.outcome import Findings, Outcome
from train.experiment.run_folder import FORMAT, RECORD
from train.recipes.fields import Recipe
from train.reporting.exporting import export_once
from train.reporting.report import render_report

_LOG = logging.getLogger(__name__)
_NO_SCORE = "This run has no score. `keras-attr evaluate` gives one, from labelled images."
_PACKAGES = ("keras-attr", "tensorflow", "keras", "keras-hub", "tensorflow-datasets")
_FROM_CONFIG = ("identity", "task", "dataset", "source", "method", "recipe", "overrides", "seed")


def publish(context: RunContext[Recipe], config: Config, data: Data, outcome: Outcome) -> None:
    request, folder, findings = context.request, context.folder, outcome.findings
    results = _results(context, config, data, outcome)
    for warning in results["warnings"]:
        _LOG.warning("%s", warning)
    test_scores = {f"test/{name}": value for name, value in findings.metrics.items()}
    context.board.trial("results", config["settings"], test_scores)
    for caption, picture in findings.pictures.items():
        context.board.image("results", caption, picture)

    with context.timed("export"):
        with atomic.replacing(folder.path / "model.keras") as partial:
            outcome.model.save(partial)
        outcome.record.write(folder.path / RECORD)
        if request.export:
            version = export_once(folder.path, outcome.model, outcome.record, results, request)
            results["export"] = str(version.absolute())
    seconds = context.seconds | {"total": sum(context.seconds.values())}
    results |= {"seconds": {stage: round(s, 1) for stage, s in seconds.items()}, **findings.details}
    folder.write("report.html", render_report(results, findings).encode())
    folder.write_json("results.json", results)


def _results(
    context: RunContext[Recipe], config: Config, data: Data, outcome: Outcome
) -> dict[str, Any]:
    recipe, sets, backbone = context.recipe, (data.listed, *data.sources), outcome.model.backbone
    missing, notes = sum(images.missing for images in sets), list(outcome.findings.notes)
    expected = outcome.findings.expected
    if missing:
        notes.append(f"{missing:,} images were missing or unreadable.")
    refitted = recipe.refit and not outcome.refit_dropped
    if refitted:
        notes.append("After scoring, the exported model was refitted on all images.")
    return {
        "format": FORMAT,
        "name": context.request.name,
        **{key: config[key] for key in _FROM_CONFIG},
        "backbone": recipe.backbone,
        "weights": {"origin": backbone.origin, "fingerprint": backbone.fingerprint()[:24]},
        "devices": context.cluster.replicas,
        "device_kind": context.cluster.device_kind,
        "precision": context.backbones.precision_of(backbone),
        "examples": dict(collections.Counter(sorted(data.target.splits))),
        "source_examples": {images.name: len(images) for images in data.sources},
        "missing": missing,
        "synthetic": any(images.synthetic for images in sets),
        "fit": "closed form" if outcome.closed_form else "gradient",
        "refit": refitted,
        "versions": _versions(),
        "headline": expected.sentence() if expected else _NO_SCORE,
        "expected": dataclasses.asdict(expected) if expected else None,
        "warnings": _warnings(outcome.findings, recipe),
        "metrics": outcome.findings.metrics,
        "notes": notes,
        "export": None,
    }


def _warnings(findings: Findings, recipe: Recipe) -> list[str]:
    expected = findings.expected
    if not (expected and expected.is_no_better_than_trivial):
        return findings.warnings
    if expected.plain is not None and expected.plain > expected.high:
        cause = "a plain linear model does better, so these settings train badly; try the defaults"
    elif expected.metric == "h":
        cause = "the attributes say too little about how classes look, or too few are photographed"
    elif "adaptation" in findings.details:
        cause = "the target is too unlike the source; label some of its images and train on those"
    elif recipe.starts_at_random:
        cause = "the backbone starts at random, and needs more images or steps; try dinov2-small"
    else:
        cause = "the labels do not follow from what the images show, are mixed up, or are too few"
    # A low H can hide photographed classes that work well.
    scope = " FOR CLASSES WITHOUT PHOTOGRAPHS" if expected.metric == "h" else ""
    warning = (
        f"DO NOT RELY ON THIS MODEL{scope}. Its score of {expected.value:.0f} cannot be told "
        f"from the {expected.trivial:.0f} that ignoring the image gets. Likely cause: {cause}."
    )
    return [warning, *findings.warnings]


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found
