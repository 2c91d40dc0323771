"""Writes `model.keras`. With backbones from Hugging Face that needs no Keras, and no second copy.

Such a file names its backbones by their commit, and its configuration holds all that was fitted.
"""

import base64
import dataclasses
import io
import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from keras_attr import atomic
from keras_attr._types import Config
from keras_attr.core.model import FittedState, Model
from keras_attr.core.support_set import SupportSet
from keras_attr.features.encoder import Encoder
from keras_attr.store import fitted_file
from keras_attr.store.manifest import Manifest


def write_keras_file(model: Model, manifest: Manifest, path: Path) -> None:
    with atomic.replacing(path) as partial:
        if all(encoder.pinned for encoder in model.pipeline.encoders.values()):
            _write_small(model, manifest, partial)
            return
        from keras_attr.models.conversion import to_keras

        encoders = model.pipeline.encoders
        backbones = {role: encoder.keras_backbone() for role, encoder in encoders.items()}
        to_keras(model.state, framing=model.pipeline.framing, **backbones).save(partial)


def named_encoders(manifest: Manifest, cache_dir: Path | None = None) -> dict[str, Encoder]:
    """Opens the encoders by their Hugging Face commits. Empty unless each has one."""
    arguments = {role: facts["named"] for role, facts in manifest.encoders.items()}
    if not all(arguments.values()):
        return {}
    return {role: Encoder.named(**facts, cache_dir=cache_dir) for role, facts in arguments.items()}


def _write_small(model: Model, manifest: Manifest, path: Path) -> None:
    fitted = base64.b64encode(fitted_file.encoded(model.state, model.pipeline.levels)).decode()
    # As text, or Keras would walk through each of its many numbers.
    config = {"manifest": json.dumps(dataclasses.asdict(manifest)), "fitted": fitted}
    no_weights = io.BytesIO()
    np.savez(no_weights)
    stored = {
        "class_name": "SmallFile",
        "registered_name": "keras_attr>SmallFile",
        "config": config,
    }
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": "3"}))
        archive.writestr("config.json", json.dumps(stored))
        archive.writestr("model.weights.npz", no_weights.getvalue())


class SmallFile:
    """A `model.keras` without weights. Keras opens it as an ordinary model."""

    @classmethod
    def from_config(cls, config: Config) -> Any:
        from keras_attr.models.conversion import to_keras

        manifest = Manifest.from_fields(json.loads(config["manifest"]))
        embedder, answers = fitted_file.decoded(base64.b64decode(config["fitted"]))
        pipeline = manifest.pipeline(named_encoders(manifest))
        backbones = {role: encoder.keras_backbone() for role, encoder in pipeline.encoders.items()}
        state = FittedState(embedder, manifest.head(answers), SupportSet())
        model = to_keras(state, framing=pipeline.framing, **backbones)
        for layer in model._flatten_layers():
            _skip_next_load(layer)
        return model


def _skip_next_load(layer: Any) -> None:
    """Keras now looks in the file for weights, which the layer has already."""
    vars(layer)["load_own_variables"] = lambda store: vars(layer).pop("load_own_variables")
