"""Writes a run's SavedModel: when it finishes, and later from its folder alone."""

import json
import logging
import shlex
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras

from keras_attr import atomic
from keras_attr.errors import InputError, UsageError, first_few, first_line
from keras_attr.models import LDVA
from keras_attr.models.classifier import Classifier
from keras_attr.serving import versions
from keras_attr.serving.export import Exportable, calibrated_as, export
from keras_attr.serving.manifest import EXTRA, Manifest
from keras_attr.serving.training_record import TrainingRecord
from train.experiment.request import Request
from train.experiment.run_folder import FORMAT, RECORD, RunFolder

_LOG = logging.getLogger(__name__)
_IN_MANIFEST = (
    "identity",
    "dataset",
    "synthetic",
    "recipe",
    "backbone",
    "weights",
    "precision",
    "refit",
    "metrics",
    "expected",
)

Results = Mapping[str, Any]


def export_once(
    run: Path, model: Exportable, record: TrainingRecord, results: Results, request: Request
) -> Path:
    """A run that was killed just after exporting finds its version again."""
    folder = request.export_folder
    return _own_version(run, folder) or _export(run, model, record, results, folder, request.cache)


def restore_export(request: Request, folder: RunFolder, results: Results) -> bool:
    """Sees that a finished run's export is where it was asked for. False if that needs the data."""
    run, earlier = folder.path, _recorded_version(folder.path, results)
    if earlier and not request.export_dir:
        version = _own_version(run, earlier.parent) or earlier
    elif found := _own_version(run, request.export_folder):
        version = found
    elif earlier or (run / RECORD).exists():
        version = export_run(run, request.export_folder, request.cache)
        _LOG.info("Its export was not there, and is written again.")
    else:
        return False
    _warn_unless_current(version)
    if str(version.absolute()) != results["export"]:
        folder.write_json("results.json", {**results, "export": str(version.absolute())})
    return True


def export_run(run: Path, folder: Path | None, cache_dir: Path) -> Path:
    """Exports a finished run as the next version in `folder`, without training or data."""
    results = _read_results(run)
    folder = folder or _usual_folder(results)
    if (run / RECORD).exists():
        return _export(
            run, _load_model(run), TrainingRecord.read(run / RECORD), results, folder, cache_dir
        )

    # Format 1 kept the calibration and the list of training images in the export alone.
    model, earlier = _load_model(run), _recorded_version(run, results)
    record = TrainingRecord.read(earlier / EXTRA) if earlier else TrainingRecord()
    if isinstance(model, Classifier) and earlier:
        model = calibrated_as(model, earlier)
    elif isinstance(model, Classifier):
        _LOG.warning(
            "%s has format 1, which kept the calibration in its export, and that is gone. This "
            "export gives the same classes in the same order, but its probabilities are not "
            "calibrated, it flags nothing as unknown, and it cannot be taught from attributes. "
            "Repeat the run's own command with --out %s for a full export without training.",
            *(run, run),
        )
    return _export(run, model, record, results, folder, cache_dir)


def _export(
    run: Path,
    model: Exportable,
    record: TrainingRecord,
    results: Results,
    folder: Path,
    cache_dir: Path,
) -> Path:
    facts = {key: results[key] for key in _IN_MANIFEST if key in results}
    classes = model.classes if isinstance(model, Classifier) else model.attribute_names
    _warn_of_what_is_replaced(folder, list(classes))
    return export(model, record, results["task"], facts | {"token": _token(run)}, folder, cache_dir)


def _read_results(run: Path) -> Results:
    path = run / "results.json"
    if not path.exists():
        raise InputError(f"The run in {run} is not finished. Its own command continues it.")
    try:
        results = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(
            f"{path} is damaged ({error}). Delete it, and repeat the run's own command."
        ) from error
    if results["format"] > FORMAT:
        raise InputError(f"{run} has format {results['format']}. Upgrade keras-attr.")
    return results


def _usual_folder(results: Results) -> Path:
    if results["export"] and Path(results["export"]).parent.is_dir():
        return Path(results["export"]).parent
    return Path("saved_models", results.get("name") or f"{results['task']}-{results['dataset']}")


def _load_model(run: Path) -> Exportable:
    try:
        model = keras.saving.load_model(run / "model.keras")
    except Exception as error:  # The archive, its JSON and its HDF5 each fail in their own way.
        raise InputError(
            f"{run / 'model.keras'} is damaged or gone ({first_line(error)}). Delete results.json "
            "beside it, and repeat the run's own command, which rebuilds it from the checkpoints."
        ) from error
    if type(model) is LDVA and model.backbone:
        return Classifier(model.encoder, model.head, model.backbone)
    return model


def _token(run: Path) -> str:
    """Tells this run's versions from those of another run, even one with the same identity."""
    path = run / "checkpoints" / "export_token"
    if not path.exists():
        atomic.write_bytes(path, uuid.uuid4().hex.encode())
    return path.read_text()


def _manifest(version: Path) -> Manifest | None:
    try:
        return Manifest.read(version)
    except UsageError:
        return None


def _is_own(run: Path, version: Path) -> bool:
    manifest = _manifest(version)
    if not manifest or manifest.changes or not (version / "saved_model.pb").is_file():
        return False
    return manifest.run.get("token") == _token(run)


def _own_version(run: Path, folder: Path) -> Path | None:
    return next((v for v in reversed(versions.versions(folder)) if _is_own(run, v)), None)


def _recorded_version(run: Path, results: Results) -> Path | None:
    """The version that the results name, if it is still there."""
    version = results["export"] and Path(results["export"])
    return version if version and _is_own(run, version) else None


def _warn_unless_current(version: Path) -> None:
    newest = versions.versions(version.parent)[-1]
    if newest != version:
        _LOG.warning(
            "This run's export is version %s, but version %s is the one that is served. "
            "`keras-attr versions %s --use %s` goes back to it.",
            *(version.name, newest.name, shlex.quote(str(version.parent)), version.name),
        )


def _warn_of_what_is_replaced(folder: Path, classes: list[str]) -> None:
    earlier = versions.versions(folder)
    manifest = _manifest(earlier[-1]) if earlier else None
    if manifest is None:
        return
    if manifest.taught:
        lost = [name if name not in classes else f"{name} (as taught)" for name in manifest.taught]
        _LOG.warning(
            "The newest version in %s was taught classes that this run's export will lack: %s. "
            "Teach them again afterwards.",
            *(folder, first_few(lost, 50)),
        )
    if dropped := [n for n in manifest.classes if n not in classes and n not in manifest.taught]:
        _LOG.warning(
            "%s holds a model (%s on %s) with classes that this one lacks: %s. This one is served "
            "from now on. If they are unrelated, `keras-attr versions %s --use %s` goes back, "
            "and --export-dir gives this one a folder of its own.",
            *(folder, manifest.task, manifest.run.get("dataset"), first_few(dropped)),
            *(shlex.quote(str(folder)), earlier[-1].name),
        )
