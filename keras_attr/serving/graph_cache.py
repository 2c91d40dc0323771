"""Saves a SavedModel without tracing, if one of the same structure has been saved before."""

import hashlib
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

import keras_attr
from keras_attr import atomic
from keras_attr.backbones import Backbone
from keras_attr.layers import WordsHead
from keras_attr.models import AttributePredictor
from keras_attr.serving.saved_model import GRAPH, VARIABLES

# These keys say nothing of what a layer computes.
_INCIDENTAL = ("name", "class_names", "scale")


def save(
    module: tf.Module, signatures: Any, version: Path, model: keras.Model, cache_dir: Path
) -> None:
    """`module` holds the variables of `model`, which `signatures` call."""
    key = _structure(module, model)
    kept = cache_dir / "graphs" / f"{key}.pb"
    if key and kept.exists():
        (version / GRAPH).write_bytes(kept.read_bytes())
        tf.train.Checkpoint(root=module).write(str(version / VARIABLES))
        return
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(version), signatures, options)
    if key:
        atomic.write_bytes(kept, (version / GRAPH).read_bytes())


def _structure(module: tf.Module, model: keras.Model) -> str | None:
    """A hash of all that shapes the graphs. None if that includes code from elsewhere."""
    backbones = [layer for layer in model.layers if isinstance(layer, Backbone)]
    layers = [layer for layer in model.layers if layer not in backbones]
    is_ours = all(type(layer).__module__.startswith("keras_attr.") for layer in (model, *layers))
    # A folder's configuration can change under its name.
    if not (is_ours and all(str(backbone.origin).startswith("hf://") for backbone in backbones)):
        return None
    facts = [
        (tf.__version__, keras.__version__, type(model).__name__),
        [(one.origin, one.image_size, one.pixel_norm, one.family.name) for one in backbones],
        [one.turns for one in backbones],
        [[(type(x).__name__, x.compute_dtype) for x in one.network.layers] for one in backbones],
        [[(weight.name, weight.trainable) for weight in one.variables] for one in backbones],
        [_settings(layer) for layer in layers],
        isinstance(model, AttributePredictor) and model.unit_summary,
        [(variable.shape, variable.dtype) for variable in module.variables],
    ]
    digest = hashlib.sha256(repr(facts).encode())
    # Whoever edits a layer must not be served its earlier graph.
    for source in sorted(Path(keras_attr.__file__).parent.rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:24]


def _settings(layer: keras.Layer) -> dict[str, Any]:
    settings = {key: value for key, value in layer.get_config().items() if key not in _INCIDENTAL}
    if isinstance(layer, WordsHead):
        settings["looks"] = _settings(layer.looks)
    return settings | {"class": type(layer), "dtype": layer.compute_dtype}
