"""Traces the SavedModel that a model's versions share.

Its variables are the backbones' weights alone. All that was fitted is read from one asset when it
loads, so a new version is this SavedModel beside a new file, and needs no TensorFlow.
"""

import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from keras_attr._types import Tensor
from keras_attr.core.model import Model
from keras_attr.export.warmup import write_warmup
from keras_attr.heads import structure
from keras_attr.heads.details import details_of
from keras_attr.kinds import KINDS
from keras_attr.preprocessing.graph.formats import decode_sized
from keras_attr.store import fitted_file
from keras_attr.store.fitted_file import BETWEEN_LABELS, FITTED, LEVELS
from keras_attr.store.runtime import ALARMS, INPUT, signatures

Outputs = dict[str, Tensor]

_traced = tf.function(
    input_signature=[tf.TensorSpec([None], tf.string, name=INPUT)], autograph=False
)


class _Fitted(tf.saved_model.experimental.TrackableResource):
    """One array of the asset, in a variable that is filled when the model loads.

    Nothing destroys it, since programs keep a signature and drop the module that it came from.
    """

    def __init__(
        self, asset: tf.saved_model.Asset, name: str, shape: list[int | None], is_text: bool
    ) -> None:
        super().__init__()
        self._asset, self._name, self._shape = asset, name, shape
        self._dtype = tf.string if is_text else tf.float32

    def read(self) -> Tensor:
        value = tf.raw_ops.ReadVariableOp(resource=self.resource_handle, dtype=self._dtype)
        return tf.ensure_shape(value, self._shape)

    def _create_resource(self) -> Tensor:
        return tf.raw_ops.VarHandleOp(dtype=self._dtype, shape=None, shared_name=f"f{self._name}")

    def _initialize(self) -> Tensor:
        content = tf.io.read_file(self._asset)
        start = 8 + tf.io.decode_raw(tf.strings.substr(content, 0, 8), tf.int64)[0]
        header = tf.strings.substr(content, tf.constant(8, tf.int64), start - 8)

        def numbers(field: str) -> Tensor:
            pattern = rf'^.*"{re.escape(self._name)}":\{{[^}}]*"{field}":\[([\d,]*)\].*$'
            listed = _split(tf.strings.regex_replace(header, pattern, r"\1"), ",")
            return tf.strings.to_number(listed, tf.int64)

        first, last = tf.unstack(numbers("data_offsets"), 2)
        data = tf.strings.substr(content, start + first, last - first)
        if self._dtype == tf.string:
            value = _split(data, BETWEEN_LABELS)
        else:
            value = tf.reshape(tf.io.decode_raw(data, tf.float32), numbers("shape"))
        return tf.raw_ops.AssignVariableOp(resource=self.resource_handle, value=value)


def _split(text: Tensor, separator: str | bytes) -> Tensor:
    """`tf.strings.split` goes through ragged tensors, which take seconds to trace."""
    return tf.raw_ops.StringSplitV2(input=[text], sep=separator).values


def trace(model: Model, folder: Path, check: Callable[[Path], None]) -> None:
    """Writes the SavedModel without its asset, once `check` has passed the whole of it."""
    with tempfile.TemporaryDirectory() as scratch:
        asset, saved = Path(scratch, FITTED.name), Path(scratch, "saved")
        asset.write_bytes(fitted_file.encoded(model.state, model.pipeline.levels))
        module, functions = _module(model, asset)
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(saved), functions, options)
        write_warmup(saved, functions)
        check(saved)
        unshared = shutil.ignore_patterns(FITTED.parent.name, "fingerprint.pb")
        shutil.copytree(saved, folder, ignore=unshared, dirs_exist_ok=True)


def _module(model: Model, asset: Path) -> tuple[tf.Module, dict[str, Any]]:
    tree, arrays = structure.split(model.state.inference_graph)
    shapes = fitted_file.open_shapes(arrays)
    texts = fitted_file.texts_of(model.state.head)
    shapes |= {name: [None] for name in texts}
    shapes[LEVELS] = [2]
    backbones = {
        role: encoder.keras_backbone() for role, encoder in model.pipeline.encoders.items()
    }
    sizing, kind = model.pipeline.sizing, KINDS[model.state.head.kind]

    module = tf.Module()
    # Bare variables: tracking the Keras layers would store the weights twice.
    module.weights = [v.value for backbone in backbones.values() for v in backbone.variables]
    module.asset = tf.saved_model.Asset(str(asset))  # One that only a resource holds is not copied.
    fitted = {
        name: _Fitted(module.asset, name, shape, name in texts) for name, shape in shapes.items()
    }
    module.fitted = list(fitted.values())

    # The file for phones is converted from this.
    @tf.function(input_signature=[tf.TensorSpec([None, *sizing.shape], tf.uint8)], autograph=False)
    def features(pixels: Tensor) -> Outputs:
        if framing := model.pipeline.framing:
            network, side = (
                backbones["backbone"].with_earlier_maps,
                model.pipeline.backbone.image_size,
            )
            found = framing.features(network, tf.cast(pixels, "float32"), side, ops)
        elif model.state.embedder.details:
            found = backbones["backbone"].with_earlier_maps(pixels)
            details = details_of(found, tf.cast(pixels, "float32"), ops)
            found = {"summary": found["summary"]} | details
        else:
            found = backbones["backbone"](pixels, training=False)
        if "reader" in backbones:
            found["reading"] = backbones["reader"](pixels, training=False)["summary"]
        return found

    module.features = features

    @_traced
    def everything(image_bytes: Tensor) -> Outputs:
        pixels, sizes, valid = decode_sized(image_bytes, sizing, fitted[LEVELS].read())
        embedder, answers = structure.joined(tree, lambda name: fitted[name].read())
        views = embedder(features(pixels) | {"image_size": sizes}, ops)
        found = views | answers(views, ops)
        names = found.keys() - {"patches", "canvas"}
        outputs = {name: _blanked(name, found[name], valid) for name in names}
        if kind.amounts:
            outputs["classes"] = _for_each_image(fitted["labels"].read(), outputs[kind.amounts])
        if "labels" in kind.outputs:
            outputs["labels"] = _for_each_image(fitted["labels"].read(), outputs["scores"])
        if "chosen" in outputs:
            values = tf.gather(fitted["values"].read(), outputs["chosen"])
            outputs["answers"] = tf.where(valid[:, None], values, "")
            outputs["columns"] = _for_each_image(fitted["columns"].read(), values)
        return outputs | {"valid": valid}

    def signature(name: str, names: tuple[str, ...]) -> Any:
        def function(image_bytes: Tensor) -> Outputs:
            found = everything(image_bytes)
            outputs = {key: found[key] for key in (*names, "valid") if key in found}
            if name == "serving_default" and kind.top_k:
                return _best_few(outputs, kind.top_k)
            return outputs

        return _traced(function)

    return module, {name: signature(name, wanted) for name, wanted in signatures(kind).items()}


def _best_few(outputs: Outputs, most: int) -> Outputs:
    count = tf.minimum(most, tf.shape(outputs["labels"])[1])
    best = tf.math.top_k(outputs.pop("priorities", outputs["probabilities"]), count).indices
    few = {
        name: tf.gather(outputs[name], best, batch_dims=1) for name in ("labels", "probabilities")
    }
    return outputs | few | {"labels": tf.where(outputs["valid"][:, None], few["labels"], "")}


def _for_each_image(texts: Tensor, like: Tensor) -> Tensor:
    return tf.ensure_shape(tf.broadcast_to(texts, tf.shape(like)), (None, None))


def _blanked(name: str, value: Tensor, valid: Tensor) -> Tensor:
    """Zeros where the bytes were no image, so that nobody takes them for an answer."""
    blank = np.array(name in ALARMS, value.dtype.as_numpy_dtype)
    return tf.where(tf.reshape(valid, [-1] + [1] * (len(value.shape) - 1)), value, blank)
