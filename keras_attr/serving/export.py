"""Writes a version of a SavedModel."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_attr.serving.manifest import TRAINED_ON, Manifest
from keras_attr.serving.signatures import serving_module
from keras_attr.serving.versions import publish


def export(
    model: keras.Model,
    manifest: Manifest,
    folder: Path,
    trained_on: Iterable[str],
    anchors: np.ndarray | None,
) -> Path:
    """Exports a float32 `LDVA`, with its `Familiarity` anchors, or an `AttributePredictor`."""
    return save_version(*serving_module(model, manifest, anchors), manifest, folder, trained_on)


def save_version(
    module: Any, signatures: Any, manifest: Manifest, folder: Path, trained_on: Iterable[str]
) -> Path:
    def write(version: Path) -> None:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(version), signatures, options)
        manifest.write(version)
        (version / TRAINED_ON).write_text("\n".join(sorted(set(trained_on))), "ascii")

    return publish(folder, write)
