"""The graphs that a SavedModel holds.

All that differs between two runs of one recipe lies in variables. So the graphs are traced once and
kept, and teaching changes none of them.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_attr._types import Tensor
from keras_attr.layers.class_head import similarity
from keras_attr.models import AttributePredictor
from keras_attr.models.classifier import Classifier, calibrated_answer
from keras_attr.preprocessing.uploads import decode_batch
from keras_attr.serving.manifest import Manifest
from keras_attr.serving.runtime import INPUT, TOP_K, Classes
from keras_attr.serving.saved_model import class_state

_traced = tf.function(
    input_signature=[tf.TensorSpec([None], tf.string, name=INPUT)], autograph=False
)

Outputs = dict[str, Tensor]
Signatures = dict[str, Callable[[Tensor], Outputs]]


def serving_module(
    model: Classifier | AttributePredictor, manifest: Manifest, classes: Classes | None
) -> tuple[tf.Module, dict[str, Any]]:
    """A classifier's own classes and calibration are not used, but `classes` and the manifest's."""
    module = tf.Module()
    # Bare variables: tracking the Keras model would store the weights twice.
    module.weights = [variable.value for variable in model.variables]
    state = class_state(manifest, classes) if classes else {"labels": tf.constant(manifest.classes)}
    for name, value in state.items():
        setattr(module, name, tf.Variable(value, False, shape=[None, *value.shape[1:]], name=name))
    if isinstance(model, Classifier):
        signatures = _class_signatures(module, model, manifest)
    else:
        signatures = _attribute_signatures(module, model, manifest)
    return module, {name: _traced(function) for name, function in signatures.items()}


def _class_signatures(module: tf.Module, model: Classifier, manifest: Manifest) -> Signatures:
    module.scale = tf.Variable(manifest.scale, False, dtype=tf.float32)
    module.least_familiarity = tf.Variable(manifest.least_familiarity, False, dtype=tf.float32)
    if manifest.class_vector_transform:
        module.stretch = tf.Variable(manifest.transform().stretch(), False, dtype=tf.float32)

    @_traced
    def see(image_bytes: Tensor) -> Outputs:
        pixels, valid = decode_batch(image_bytes, manifest.image_size)
        encoded = model.encode(pixels)
        seen = {name: encoded[name] for name in ("code", "summary", "attention")}
        return _blanked(seen | {"embedding": model.head.embed(encoded)}, valid)

    def scores(image_bytes: Tensor) -> Outputs:
        seen = see(image_bytes)
        raw = similarity(seen["embedding"], module.vectors, manifest.metric) + module.bias
        answer = calibrated_answer(
            raw,
            module.penalties,
            seen["summary"],
            module.anchors,
            module.scale,
            module.least_familiarity,
        )
        valid = seen["valid"]
        return _blanked({name: answer[name] for name in ("scores", "probabilities")}, valid) | {
            "labels": tf.broadcast_to(module.labels, tf.shape(raw)),
            "unknown": answer["unknown"] | ~valid,
            "unknown_score": answer["unknown_score"],
        }

    def serving_default(image_bytes: Tensor) -> Outputs:
        scored = scores(image_bytes)
        best = tf.math.top_k(scored["probabilities"], tf.minimum(TOP_K, tf.size(module.labels)))
        return {
            "labels": tf.where(
                scored["valid"][:, None], tf.gather(module.labels, best.indices), ""
            ),
            "probabilities": best.values,
            "unknown": scored["unknown"],
            "unknown_score": scored["unknown_score"],
            "valid": scored["valid"],
        }

    def encode(image_bytes: Tensor) -> Outputs:
        seen = see(image_bytes)
        return {name: seen[name] for name in ("code", "embedding", "summary", "valid")}

    def explain(image_bytes: Tensor) -> Outputs:
        seen = see(image_bytes)
        shown = {"attention": seen["attention"], "valid": seen["valid"]}
        if manifest.class_vector_transform:
            shown["attributes"] = seen["embedding"][:, : module.stretch.shape[0]] @ module.stretch
        return shown

    return {f.__name__: f for f in (serving_default, scores, encode, explain)}


def _attribute_signatures(
    module: tf.Module, model: AttributePredictor, manifest: Manifest
) -> Signatures:
    @_traced
    def see(image_bytes: Tensor) -> Outputs:
        pixels, valid = decode_batch(image_bytes, manifest.image_size)
        return _blanked(model.answer(pixels), valid)

    def encode(image_bytes: Tensor) -> Outputs:
        seen = see(image_bytes)
        return {name: seen[name] for name in ("code", "valid")}

    def scores(image_bytes: Tensor) -> Outputs:
        seen = see(image_bytes)
        labels = tf.broadcast_to(module.labels, tf.shape(seen["scores"]))
        return {name: seen[name] for name in ("scores", "probabilities", "valid")} | {
            "labels": labels
        }

    def serving_default(image_bytes: Tensor) -> Outputs:
        scored = scores(image_bytes)
        return {name: scored[name] for name in ("labels", "probabilities", "valid")}

    return {"serving_default": serving_default, "scores": scores, "encode": encode}


def _blanked(outputs: Outputs, valid: Tensor) -> Outputs:
    """Zeros where the bytes were no image, so that nobody takes them for an answer."""
    return {
        name: tf.where(tf.reshape(valid, [-1] + [1] * (len(value.shape) - 1)), value, 0.0)
        for name, value in outputs.items()
    } | {"valid": valid}
