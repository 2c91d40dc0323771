"""Writes what a finished run leaves behind. `results.json` comes last, and marks it finished."""

import collections
import contextlib
import dataclasses
import importlib.metadata
import logging
import platform
from typing import Any

import numpy as np

from input_pipelines.for_fitting import dataset_of
from keras_attr.core.model import Model
from keras_attr.evaluation.policy import Policy
from keras_attr.export.keras_file import write_keras_file
from keras_attr.gallery import Gallery
from keras_attr.kinds import KINDS
from keras_attr.reporting.findings import Findings
from keras_attr.rows import thinned
from keras_attr.store.manifest import FORMAT
from keras_attr.store.version import write_state
from train.experiment import exporting
from train.experiment.context import RunContext
from train.experiment.data import Data
from train.experiment.identity import Config
from train.experiment.outcome import Outcome
from train.experiment.run_folder import RECORD
from train.recipes.fields import Recipe
from train.reporting.report import render_report

_LOG = logging.getLogger(__name__)
_NO_SCORE = "This run has no score. `keras-attr evaluate` gives one, from labelled images."
_PACKAGES = ("keras-attr", "tensorflow", "keras", "keras-hub", "tensorflow-datasets", "onnxruntime")
_MOST_NAMED = 200
_FROM_CONFIG = ("identity", "task", "dataset", "source", "method", "recipe", "overrides", "seed")


def finish(context: RunContext[Recipe], config: Config, data: Data, outcome: Outcome) -> None:
    request, folder = context.request, context.folder
    model, findings = outcome.model, outcome.findings
    if findings.record and not len(model.state.support.record):
        model = Model(model.pipeline, model.state.with_support(record=findings.record))
    results = _results(context, config, data, outcome)
    results |= {"good_names": list(data.good_names)} if data.good_names else {}
    for warning in results["warnings"]:
        _LOG.warning("%s", warning)
    test_scores = {f"test/{name}": value for name, value in findings.metrics.items()}
    context.board.trial("results", config["settings"] | {"seed": request.seed}, test_scores)
    for caption, picture in findings.pictures.items():
        context.board.image("results", caption, picture)

    with context.timed("export"):
        model = _with_thumbnails_kept(context, config["identity"], data, model)
        manifest = exporting.manifest_of(folder.path, model, results)
        write_keras_file(model, manifest, folder.path / "model.keras")
        write_state(folder.path / RECORD, model.state, manifest)
        if request.export:
            results |= exporting.export_once(folder.path, model, results, request, data)
    seconds = context.seconds | {"total": sum(context.seconds.values())}
    results |= {"seconds": {stage: round(s, 1) for stage, s in seconds.items()}, **findings.details}
    results["logged"] = [line for line in request.logged if line not in results["warnings"]]
    folder.write("report.html", render_report(results, findings).encode())
    folder.write_json("results.json", results)


def _with_thumbnails_kept(
    context: RunContext[Recipe], identity: str, data: Data, model: Model
) -> Model:
    """Caches pictures for `--explain` and `shrink`. The model gets their light and focus."""
    support, gallery = model.state.support, Gallery(context.request.cache, identity)
    pipeline, thumbnails = model.pipeline, dict[str, bytes]()
    shown = thinned(support.images.digests, max(context.recipe.kept_examples, 1))
    for images in (data.target, *data.sources):
        in_support = np.isin(images.digests.astype(str), support.images.digests)
        subset = images.take(np.flatnonzero(in_support))
        thumbnails |= dataset_of(subset).thumbnails()
        if context.recipe.kept_examples:
            subset = subset.take(np.flatnonzero(np.isin(subset.digests.astype(str), shown)))
            jpegs = [thumbnails[digest] for digest in subset.digests]
            gallery.add(list(subset.digests), list(subset.images), jpegs.__getitem__)
            if model.state.embedder.details:  # Only such a model can score its student.
                gallery.keep_pixels(subset.digests, subset.read, pipeline.side, pipeline.levels)
    state = dataclasses.replace(model.state, support=support.with_light(thumbnails))
    return Model(pipeline, state)


def _results(
    context: RunContext[Recipe], config: Config, data: Data, outcome: Outcome
) -> dict[str, Any]:
    recipe = context.recipe
    sets = (data.listed, *data.sources)
    backbone = outcome.model.pipeline.backbone
    missing, notes = sum(images.missing for images in sets), list(outcome.findings.notes)
    expected, kind = outcome.findings.expected, KINDS[outcome.model.state.head.kind]
    if missing:
        notes.append(f"{missing:,} images were missing or unreadable.")
    refitted = recipe.refit and not outcome.refit_dropped
    if refitted:
        notes.append("After scoring, the exported model was trained again on all images.")
    return {
        "format": FORMAT,
        "name": context.request.name,
        **{key: config[key] for key in _FROM_CONFIG},
        "origin": exporting.origin_of(context.request),
        "kept_examples": recipe.kept_examples,
        "backbone": recipe.backbone,
        "weights": {"origin": backbone.origin, "fingerprint": backbone.fingerprint[:24]},
        "devices": outcome.devices,
        "device_kind": outcome.device_kind,
        "precision": outcome.precision or backbone.precision,
        "examples": dict(collections.Counter(sorted(data.target.splits))),
        "source_examples": {images.name: len(images) for images in data.sources},
        "missing": missing,
        "left_out": [
            {
                "reason": omission.reason,
                "count": len(omission.names),
                "names": sorted(omission.names)[:_MOST_NAMED],
            }
            for images in sets
            for omission in images.left_out
        ],
        "synthetic": any(images.synthetic for images in sets),
        "fit": "closed form" if data.closed_form else "gradient",
        "refit": refitted,
        "versions": _versions(),
        "headline": expected.sentence() if expected else outcome.findings.headline or _NO_SCORE,
        "expected": dataclasses.asdict(expected) if expected else None,
        "promise": _promise(outcome.model.state.head.policy),
        "options": {option.name: getattr(recipe, option.name) for option in kind.options},
        "miss_costs": dict(context.request.policy.miss_costs),
        "warnings": _warnings(outcome.findings, recipe),
        "metrics": outcome.findings.metrics,
        "notes": notes,
        "export": None,
        "held_back": None,
    }


def _promise(policy: Policy) -> dict[str, Any] | None:
    if not policy.min_accuracy:
        return None
    made = {"made": policy.answered is not None, "sentence": policy.sentence()}
    return made | {"accuracy": policy.min_accuracy, "answered": policy.answered or 0.0}


def _warnings(findings: Findings, recipe: Recipe) -> list[str]:
    cause = ""
    if "adaptation" in findings.details:
        cause = "the target is too unlike the source. Label some of its images and train on those"
    elif recipe.starts_at_random:
        cause = "the backbone starts at random, and needs more images or steps. Try dinov2-small"
    warning = findings.expected and findings.expected.warning(cause)
    return [warning, *findings.warnings] if warning else findings.warnings


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found[package] = importlib.metadata.version(package)
    return found
