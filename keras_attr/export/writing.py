"""Writes a model's next version. Each is a whole folder, whose large files are hard links."""

import contextlib
import dataclasses
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from keras_attr._types import Answer
from keras_attr.core.model import FittedState, Model
from keras_attr.errors import UsageError
from keras_attr.features.cache import CachedFolder, cached_folder, checksum
from keras_attr.features.encoder import Encoder
from keras_attr.heads import structure
from keras_attr.kinds import KINDS
from keras_attr.kinds.classes.head import Classes
from keras_attr.names import content_digest
from keras_attr.preprocessing.sources import listed
from keras_attr.store import fitted_file, older_formats, versions
from keras_attr.store.integrity import checked_manifest, written_files
from keras_attr.store.manifest import FORMAT, Manifest
from keras_attr.store.runtime import fields_of
from keras_attr.store.support_file import MEMORY, TRAINED_ON, write_support_set
from keras_attr.store.version import Version, graph_name, write_state

_LOG = logging.getLogger(__name__)
# Of a feature's length. Both sides compute in float32, which a GPU may round to ten bits.
_MOST_FEATURE_ERROR = 0.01


def write_model(model: Model, manifest: Manifest, folder: Path, cache_dir: Path) -> Path:
    """Writes the next version. Only a machine's first of this shape needs TensorFlow."""
    template = _template(model, manifest, cache_dir)
    sources = {name: template.path / name for name in template.checksums}
    encoders = model.pipeline.encoders
    graphs = {graph_name(role): encoder.graph_file() for role, encoder in encoders.items()}
    shared = template.checksums | {name: checksum(path) for name, path in graphs.items()}
    manifest = dataclasses.replace(manifest, shared=shared)
    return _publish(model, manifest, folder, (sources | graphs).__getitem__)


def write_taught(parent: Version, state: FittedState, manifest: Manifest, folder: Path) -> Path:
    parent.require_teachable()
    checked_manifest(parent.path)  # It may have been opened long ago.
    manifest = dataclasses.replace(manifest, format=FORMAT)
    if not parent.is_older:
        return _publish(Model(parent.pipeline, state), manifest, folder, parent.path.joinpath)
    head = state.head
    assert isinstance(head, Classes)

    def write(copy: Path) -> None:
        _copy_files(parent, copy)
        older_formats.write_classes(parent.path, copy, head)
        write_support_set(copy, state.support)
        manifest.write(copy)

    return versions.publish(folder, write)


def write_copy(
    version: Version,
    folder: Path,
    cache_dir: Path,
    copy_of: int | None = None,
    answers_only: bool = False,
    with_saved_model: bool = True,
) -> Path:
    """Copies a version to the next number. Any pictures in it move to the cache."""
    manifest = dataclasses.replace(version.manifest, copy_of=copy_of, held_back=None, format=FORMAT)
    if version.is_older:
        version.check_answers()
        if older_formats.has_head(manifest):
            version.gallery(cache_dir)
            manifest = manifest.with_head(version.state.head)
    if answers_only:
        manifest = manifest.for_answers_only()
    if not with_saved_model:
        graphs = map(graph_name, manifest.encoders)
        manifest = dataclasses.replace(manifest, shared={n: manifest.shared[n] for n in graphs})

    def write(copy: Path) -> None:
        _copy_files(version, copy, [MEMORY, TRAINED_ON] if manifest.answers_only else [])
        _share(manifest, copy, version.path.joinpath)
        if not manifest.answers_only and not (copy / MEMORY).exists():
            write_support_set(copy, version.support)
        manifest.write(copy)

    return versions.publish(folder, write)


def _publish(
    model: Model, manifest: Manifest, folder: Path, source_of: Callable[[str], Path]
) -> Path:
    def write(version: Path) -> None:
        _share(manifest, version, source_of)
        write_state(version, model.state, manifest)
        _check_fitted(Version(version), model)

    return versions.publish(folder, write)


def _share(manifest: Manifest, version: Path, source_of: Callable[[str], Path]) -> None:
    """Links to the newest version's files, and never to the cache's, which anyone may empty."""
    for name, wanted in manifest.shared.items():
        (version / name).parent.mkdir(parents=True, exist_ok=True)
        for twin in (earlier / name for earlier in versions.versions(version.parent)[-1:]):
            with contextlib.suppress(OSError):
                if checksum(twin) == wanted:
                    versions.link_or_copy(twin, version / name)
        if not (version / name).exists():
            shutil.copyfile(source_of(name), version / name)
            if checksum(version / name) != wanted:
                raise UsageError(f"The copy of {source_of(name)} differs, so it is not published.")


def _copy_files(version: Version, copy: Path, but: Iterable[Path] = ()) -> None:
    """Copies contents and no permissions, so that a read-only model gives an ordinary copy."""
    left_out = {older_formats.EXAMPLES, *map(Path, version.manifest.shared), *but}
    for name in set(written_files(version.path, version.manifest)) - left_out:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(version.path / name, copy / name)


def _template(model: Model, manifest: Manifest, cache_dir: Path) -> CachedFolder:
    import importlib.metadata  # A lesson does without it.

    tree, arrays = structure.split(model.state.inference_graph)
    facts = [
        [importlib.metadata.version(package) for package in ("tensorflow", "keras")],
        [(encoder.fingerprint, encoder.image_size) for encoder in model.pipeline.encoders.values()],
        model.pipeline.framing,
        (tree, fitted_file.open_shapes(arrays)),
        # Whoever edits a layer must not be served its earlier graph.
        [source.read_bytes() for source in sorted(Path(__file__).parents[1].rglob("*.py"))],
    ]

    def make(folder: Path) -> None:
        _LOG.info("Tracing the SavedModel with TensorFlow. Later models of this shape reuse it.")
        from keras_attr.export.graphs import trace

        trace(model, folder, lambda saved: _check_traced(saved, manifest, model))

    return cached_folder(cache_dir, "graphs", content_digest(repr(facts).encode()), make)


def _check_fitted(version: Version, model: Model) -> None:
    """Checks that the written head answers as the model's. Checksums cover the backbones."""
    embedder, answers = version.inference_graph
    features = model.pipeline(_test_image(model), embedder.details)
    wanted = model.state.head.answers()(model.state.embedder(features))
    found = answers(embedder(features))
    _require_same(found, wanted, model)


def _check_traced(saved: Path, manifest: Manifest, model: Model) -> None:
    """Checks that the SavedModel gives the model's features and answers for one image."""
    from keras_attr.store.saved_model import SavedModelRuntime

    runtime, pixels = SavedModelRuntime(saved, manifest), _test_image(model)
    features = runtime.features(pixels)
    for name, wanted in _float32_features(model, pixels).items():
        if name in features:
            error = np.linalg.norm(features[name] - wanted)
            _require(error <= _MOST_FEATURE_ERROR * np.linalg.norm(wanted) + 1e-5)
    answer = model.state.head.answers()(model.state.embedder(features))
    found = next(runtime.run("scores", listed(pixels))).outputs
    _require_same(found, answer, model)


def _require_same(found: Answer, wanted: Answer, model: Model) -> None:
    """Compares the float outputs only, since a yes or a no may lie on its threshold."""
    for name in wanted.keys() & fields_of(KINDS[model.state.head.kind]):
        # Boxes that score nearly the same may swap places.
        if wanted[name].dtype.kind == "f" and name != "boxes":
            _require(np.allclose(found[name], wanted[name], rtol=0.01, atol=0.01))


def _float32_features(model: Model, pixels: np.ndarray) -> dict[str, np.ndarray]:
    """Encodes in float32, as the SavedModel does. Lower precision would hide a wrong weight."""
    with tempfile.TemporaryDirectory() as scratch:
        twins: dict[str, Any] = {}
        for role, encoder in model.pipeline.encoders.items():
            if encoder.precision == "int8":
                options: dict[str, Any] = {"engine": "onnx", "precision": "float32"}
                options["two_stages"] = encoder.two_stages
                origin, size = str(encoder.origin), encoder.image_size
                twins[role] = Encoder.named(origin, size, cache_dir=scratch, **options)
            elif encoder.precision != "float32":
                twins[role] = Encoder.of(encoder.keras_backbone(), xla="off")
        return dataclasses.replace(model.pipeline, **twins)(pixels, model.state.embedder.details)


def _test_image(model: Model) -> np.ndarray:
    height, width, _ = model.pipeline.sizing.shape
    blobs = Image.fromarray(np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8))
    return np.asarray(blobs.resize((width, height), Image.Resampling.BICUBIC))


def _require(is_right: bool | np.bool_) -> None:
    if not is_right:
        raise UsageError("The export does not answer as its model does, so it is not published.")
