"""Exports a run's model: when it finishes, and later from its folder alone."""

import json
import logging
import shlex
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from input_pipelines.datasets import is_built_in
from input_pipelines.for_fitting import labels_of
from keras_attr import atomic
from keras_attr.core.model import Model
from keras_attr.errors import InputError, UsageError
from keras_attr.export import release
from keras_attr.names import content_digest
from keras_attr.publishing import publish
from keras_attr.store import versions
from keras_attr.store.manifest import FORMAT, Manifest
from keras_attr.store.version import Version
from train.experiment.data import Data
from train.experiment.request import Request
from train.experiment.run_folder import RECORD, RunFolder
from train.experiment.stored_model import stored_model

_LOG = logging.getLogger(__name__)
_IN_MANIFEST = (
    *("identity", "dataset", "origin", "synthetic", "recipe", "backbone", "weights", "precision"),
    *("refit", "kept_examples", "metrics", "expected", "warnings", "good_names", "options"),
)

Results = Mapping[str, Any]


def origin_of(request: Request) -> list[str]:
    """The hashes that `release.Origin` describes."""
    names = (request.dataset, *request.source)
    places = [name if is_built_in(name) else Path(name).resolve() for name in filter(None, names)]
    question = sorted(request.label_column), request.labels and request.labels.name
    return [content_digest(ascii(fact).encode())[:16] for fact in (places, question)]


def model_folder(request: Request, data: Data) -> Path:
    """Returns the folder to export to. The default never holds a model of other data."""
    return request.export_dir or release.folder_for(
        request.usual_export_folder, _origin(request, data)
    )


def served_version(request: Request, data: Data) -> Version | None:
    """The version that this run is to replace, if one of this data is served."""
    folder = model_folder(request, data)
    return (
        None if release.holds_other_data(folder, _origin(request, data)) else release.served(folder)
    )


def _origin(request: Request, data: Data) -> release.Origin:
    names = labels_of(data.target, request.needs.label_kind).names
    digests = {digest for images in (data.target, *data.sources) for digest in images.digests}
    return release.Origin(digests, names, *origin_of(request))


def manifest_of(run: Path, model: Model, results: Results) -> Manifest:
    facts = {key: results[key] for key in _IN_MANIFEST if key in results}
    facts["token"] = _token(run)
    return Manifest.of(results["task"], model.pipeline, model.state.head, facts)


def export_once(run: Path, model: Model, results: Results, request: Request, data: Data) -> Results:
    """Exports the model unless this run already has, and returns the results' entries."""
    folder = model_folder(request, data)
    found = _version_of_run(run, folder, request.force)
    manifest = manifest_of(run, model, results)
    return _export_entries(found or publish(model, manifest, folder, request.cache, request.force))


def restore_export(request: Request, data: Data, folder: RunFolder, results: Results) -> bool:
    """Writes a finished run's export again if it is gone. False if that needs the data."""
    run, earlier = folder.path, _recorded_version(folder.path, results)
    place = model_folder(request, data)
    if results["export"] and Path(results["export"]).parent.is_dir() and not request.export_dir:
        place = Path(results["export"]).parent
    if not (found := _version_of_run(run, place, request.force)):
        if not (earlier or (run / RECORD).exists()):
            return False
        found = export_run(run, place, request.cache, request.force)
        _LOG.info("Its export was not there, and is written again.")
    newest = versions.survey(found.version.parent).sound or found.version
    if newest != found.version and not found.held_back:
        _LOG.warning(
            "This run's export is version %s, but version %s is the one that is served. "
            "`keras-attr versions %s --use %s` goes back to it.",
            *(found.version.name, newest.name, shlex.quote(str(place)), found.version.name),
        )
    entries = _export_entries(found)
    if any(results.get(key) != value for key, value in entries.items()):
        folder.write_json("results.json", {**results, **entries})
    return True


def export_run(run: Path, folder: Path | None, cache_dir: Path, force: bool) -> release.Released:
    """Exports a finished run as the next version in `folder`, without training or data."""
    results = _read_results(run)
    export = _recorded_version(run, results)
    model = stored_model(run, results["task"], results["identity"], export, cache_dir)
    manifest = manifest_of(run, model, results)
    if folder is None and results["export"] and Path(results["export"]).parent.is_dir():
        folder = Path(results["export"]).parent
    usual = Path("saved_models", results.get("name") or f"{results['task']}-{results['dataset']}")
    origin = release.Origin.of(manifest, model.state.support.trained_on)
    folder = folder or release.folder_for(usual, origin)
    return publish(model, manifest, folder, cache_dir, force)


def _export_entries(released: release.Released) -> Results:
    path = str(released.version.absolute())
    held_back = {"path": path, "reason": released.held_back} if released.held_back else None
    return {"export": None if held_back else path, "held_back": held_back}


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


def _token(run: Path) -> str:
    """Tells this run's versions from those of another run, even one with the same identity."""
    path = run / "checkpoints" / "export_token"
    if not path.exists():
        atomic.write_bytes(path, uuid.uuid4().hex.encode())
    return path.read_text()


def _was_written_by(run: Path, version: Path) -> bool:
    """Whether this run exported the version, and no later `teach` wrote it."""
    try:
        manifest = Version(version).manifest
    except UsageError:
        return False
    is_taught = manifest.parent is not None or (manifest.changes and not manifest.carried_over)
    return not is_taught and manifest.run.get("token") == _token(run)


def _version_of_run(run: Path, folder: Path, force: bool) -> release.Released | None:
    for place in [folder] if force else [folder, folder / release.HELD_BACK]:
        for version in reversed(versions.versions(place)):
            if _was_written_by(run, version):
                return release.Released(version, Manifest.read(version).held_back)
    return None


def _recorded_version(run: Path, results: Results) -> Path | None:
    """The version that the results name, if it is still there."""
    version = results["export"] and Path(results["export"])
    return version if version and _was_written_by(run, version) else None
