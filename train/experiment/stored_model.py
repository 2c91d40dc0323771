"""The model that a finished run's folder holds."""

import dataclasses
from pathlib import Path
from typing import Any

from keras_attr.core.model import FeaturePipeline, Model
from keras_attr.errors import InputError, UsageError, first_line
from keras_attr.export.keras_file import named_encoders
from keras_attr.features.encoder import Encoder
from keras_attr.gallery import Gallery
from keras_attr.store import older_formats
from keras_attr.store.manifest import EXTRA
from keras_attr.store.version import Version
from train.experiment.run_folder import RECORD

_REBUILD = "Delete results.json in {}, and repeat the run's own command, which rebuilds it."


def stored_model(
    run: Path, task: str, identity: str, export: Path | None, cache_dir: Path
) -> Model:
    """Loads a run's model. `export` is the version that it wrote, if that still exists."""
    if (run / RECORD / EXTRA).exists():
        try:
            stored = Version(run / RECORD)
        except UsageError as error:
            raise InputError(f"{first_line(error)} {_REBUILD.format(run)}") from error
        encoders = named_encoders(stored.manifest, cache_dir)
        encoders = encoders or _encoders_of(_load_keras_file(run), cache_dir)
        return Model(stored.manifest.pipeline(encoders), stored.state)

    from keras_attr.models.conversion import from_keras

    # Format 1 kept the calibration and the list of training images in the export alone.
    trained, has_record = _load_keras_file(run), (run / RECORD).exists()
    record = run / RECORD if has_record else export and export / EXTRA
    state = older_formats.of_run(*from_keras(trained), task, record, Gallery(cache_dir, identity))
    if not has_record and not hasattr(trained, "attribute_names"):
        if not export:
            raise InputError(
                f"{run} has format 1, which kept the calibration in its export, and that is gone. "
                f"Repeat the run's own command with --out {run}. That calibrates it again from "
                "the checkpoints and exports it, without training."
            )
        state = dataclasses.replace(state, head=Version(export).state.head)
    return Model(
        FeaturePipeline(**_encoders_of(trained, cache_dir), levels=None, framing=None), state
    )


def _encoders_of(trained: Any, cache_dir: Path) -> dict[str, Encoder]:
    backbones = {role: getattr(trained, role, None) for role in ("backbone", "reader")}
    return {
        role: Encoder.of(backbone, engine="onnx", cache_dir=cache_dir)
        for role, backbone in backbones.items()
        if backbone
    }


def _load_keras_file(run: Path) -> Any:
    import keras

    try:
        return keras.saving.load_model(run / "model.keras")
    except Exception as error:  # The archive, its JSON and its HDF5 each fail in their own way.
        raise InputError(
            f"{run / 'model.keras'} is damaged or gone ({first_line(error)}). "
            + _REBUILD.format(run)
        ) from error
