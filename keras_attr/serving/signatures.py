"""The graphs that a SavedModel holds."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attr._types import Tensor
from keras_attr.classify.class_table import ClassTable
from keras_attr.layers.class_head import similarity
from keras_attr.models import AttributePredictor
from keras_attr.models.classifier import Classifier, calibrated_answer
from keras_attr.preprocessing.uploads import decode_batch
from keras_attr.serving.manifest import Manifest

TOP_K = 5
_traced = tf.function(
    input_signature=[tf.TensorSpec([None], tf.string, name="image_bytes")], autograph=False
)

Outputs = dict[str, Tensor]
Signatures = dict[str, Callable[[Tensor], Outputs]]


def serving_module(
    model: Classifier | AttributePredictor, manifest: Manifest
) -> tuple[tf.Module, dict[str, Any]]:
    module = tf.Module()
    # Bare variables: tracking the Keras model would store the weights twice.
    module.weights = [variable.value for variable in model.variables]
    if isinstance(model, Classifier):
        signatures = _class_signatures(module, model, manifest)
    else:
        signatures = _attribute_signatures(model, manifest)
    return module, {n: _traced(f) for n, f in signatures.items()}


def class_state(manifest: Manifest, table: ClassTable, anchors: np.ndarray) -> dict[str, Tensor]:
    """The module's variables that teaching replaces."""
    return {
        "labels": tf.constant(manifest.classes),
        "vectors": tf.constant(table.vectors, tf.float32),
        "bias": tf.constant(table.bias, tf.float32),
        "penalties": tf.constant(manifest.penalties(), tf.float32),
        "anchors": tf.constant(anchors, tf.float32),
    }


def _class_signatures(module: tf.Module, model: Classifier, manifest: Manifest) -> Signatures:
    state = class_state(manifest, ClassTable.of(model.head), model.anchors.numpy())
    for name, value in state.items():
        setattr(module, name, tf.Variable(value, False, shape=[None, *value.shape[1:]], name=name))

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
            raw, module.penalties, seen["summary"], module.anchors, model.calibration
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
            stretch = manifest.transform().stretch().astype(np.float32)
            shown["attributes"] = seen["embedding"][:, : len(stretch)] @ stretch
        return shown

    return {f.__name__: f for f in (serving_default, scores, encode, explain)}


def _attribute_signatures(model: AttributePredictor, manifest: Manifest) -> Signatures:
    @_traced
    def encode(image_bytes: Tensor) -> Outputs:
        pixels, valid = decode_batch(image_bytes, manifest.image_size)
        return _blanked({"code": model.backbone(pixels)["summary"]}, valid)

    def scores(image_bytes: Tensor) -> Outputs:
        seen = encode(image_bytes)
        logits = model.member_logits(seen["code"])
        raw = tf.reduce_mean(logits, axis=1)
        outputs = {"scores": raw, "probabilities": tf.reduce_mean(tf.sigmoid(logits), axis=1)}
        labels = tf.broadcast_to(tf.constant(manifest.classes), tf.shape(raw))
        return _blanked(outputs, seen["valid"]) | {"labels": labels}

    def serving_default(image_bytes: Tensor) -> Outputs:
        scored = scores(image_bytes)
        return {name: scored[name] for name in ("labels", "probabilities", "valid")}

    return {"serving_default": serving_default, "scores": scores, "encode": encode.python_function}


def _blanked(outputs: Outputs, valid: Tensor) -> Outputs:
    """Zeros where the bytes were no image, so that nobody takes them for an answer."""
    return {
        name: tf.where(tf.reshape(valid, [-1] + [1] * (len(value.shape) - 1)), value, 0.0)
        for name, value in outputs.items()
    } | {"valid": valid}
