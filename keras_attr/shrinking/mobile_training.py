"""Trains a MobileNet on a teacher's answers and features."""

from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from keras_attr import presets
from keras_attr._types import Tensor
from keras_attr.backbones import Backbone
from keras_attr.backbones.mobilenet import mobilenet
from keras_attr.core.labels import LabelType
from keras_attr.heads.whitening import principal_axes
from keras_attr.int8_weights import Int8Weights
from keras_attr.progress import progress_bar
from keras_attr.rows import floats
from keras_attr.tuning.training import loss_for, warm_adam

_BATCH, _STEPS_AN_EPOCH = 32, 50
_LEARNING_RATE = 4e-4
_FROZEN_SHARE = 0.25  # The first layers take the most time, and need the least change.
_LEAST_SIDE = 0.77  # Of a crop.
_MIXED_SHARE = 0.5
# A few hundred images make a network forget, so it goes only a part of the way that training went
# (Wortsman et al., 2022).
_SHARES_OF_THE_WAY = (0.25, 0.5, 0.75, 1.0)
_SUMMARY_WIDTH = 128  # The head's size grows with it.


class Targets(NamedTuple):
    """One row an image. `answers` are as `Kind.targets` gives them."""

    answers: np.ndarray
    features: np.ndarray
    label_type: LabelType


def pretrained(image_size: int) -> Backbone:
    folder = Path(presets.locate(presets.MOBILENET, with_weights=True).location)
    return Backbone(mobilenet(folder, image_size), image_size)


def train(
    backbone: Backbone,
    pixels: np.ndarray,
    targets: Targets,
    validation: np.ndarray,
    steps: int,
    log_dir: Path,
) -> None:
    """Changes the backbone's weights. The rows of `validation` choose how far."""
    layers = [layer for layer in backbone.network.layers if layer.weights]
    for layer in layers[: round(_FROZEN_SHARE * len(layers))]:
        layer.trainable = False
    inputs, before = keras.Input(pixels.shape[1:]), backbone.get_weights()
    summary = backbone(inputs)["summary"]
    # Heads that start at zero cannot wreck the features before they have learned anything.
    outputs = {
        name: keras.layers.Dense(values.shape[1], kernel_initializer="zeros", name=name)(summary)
        for name, values in (("answers", targets.answers), ("features", targets.features))
    }
    model, epochs = keras.Model(inputs, outputs), -(-steps // _STEPS_AN_EPOCH)
    model.compile(
        warm_adam(_LEARNING_RATE, steps),
        {"answers": loss_for(targets.label_type), "features": "mean_squared_error"},
        loss_weights={"answers": 1.0, "features": 2.0 * targets.features.shape[1]},
    )
    rows = np.setdiff1d(np.arange(len(pixels)), validation)
    with progress_bar("train", epochs * (steps // epochs), "step") as bar:
        callbacks = [
            keras.callbacks.TensorBoard(log_dir, write_graph=False),
            keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: bar.update()),
        ]
        options = {"steps_per_epoch": steps // epochs, "shuffle": False, "verbose": 0}
        model.fit(_batches(pixels, targets, rows), epochs=epochs, callbacks=callbacks, **options)

    after, encoder = backbone.get_weights(), keras.Model(inputs, summary)

    def go(share: float) -> None:
        backbone.set_weights([a + share * (b - a) for a, b in zip(before, after, strict=True)])

    def error_at(share: float) -> float:
        go(share)
        return _ridge_error(encoder.predict(pixels, verbose=0), targets.answers, rows, validation)

    go(min(_SHARES_OF_THE_WAY, key=error_at))


def compacted(backbone: Backbone, pixels: np.ndarray) -> Backbone:
    """Returns a frozen backbone whose summary has only the principal components of these images.

    Its weights are rounded to fit in a byte. It still computes in float32, since rounding a
    MobileNet's activations ruins it.
    """
    network, inputs = backbone.network, keras.Input(pixels.shape[1:])
    summaries = keras.Model(inputs, backbone(inputs)["summary"]).predict(pixels, verbose=0)
    centre = summaries.mean(axis=0)
    axes = floats(principal_axes(summaries - centre, _SUMMARY_WIDTH)[1])
    narrowing, (maps, summary) = keras.layers.Dense(axes.shape[1]), network.outputs
    narrow = keras.Model(network.input, [maps, narrowing(summary)], name=network.name)
    narrowing.set_weights([axes, -centre @ axes])
    for layer in narrow.layers:
        if isinstance(layer, keras.layers.Conv2D | keras.layers.Dense) and (
            rounded := Int8Weights.nearest(layer.kernel.numpy().T)
        ):
            layer.kernel.assign(rounded.floats.T)
    frozen = backbone.with_network(narrow)
    frozen.trainable = False
    return frozen


def _batches(pixels: np.ndarray, targets: Targets, rows: np.ndarray) -> tf.data.Dataset:
    """Crops the images, and blends some with another (mixup). Both would change a number."""
    is_whole = targets.label_type == "numbers"
    with tf.device("CPU"):
        images, answers, features = map(
            tf.constant, (pixels, floats(targets.answers), targets.features)
        )

    def batch(chosen: Tensor, seed: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        wanted = {"answers": tf.gather(answers, chosen), "features": tf.gather(features, chosen)}
        if is_whole:
            return tf.cast(tf.gather(images, chosen), tf.float32), wanted
        draws = tf.random.stateless_uniform((4, _BATCH, 2), [seed, 0])
        sides = _LEAST_SIDE + (1 - _LEAST_SIDE) * draws[0]
        corners = draws[1] * (1 - sides)
        boxes = tf.concat([corners, corners + sides], axis=1)
        crops = tf.image.crop_and_resize(images, boxes, chosen, pixels.shape[1:3])
        shares = tf.where(draws[2, :, 0] < _MIXED_SHARE, draws[3, :, 0] / 2, 0.0)

        def mixed(values: Tensor) -> Tensor:
            share = tf.reshape(shares, [-1] + [1] * (len(values.shape) - 1))
            return values + share * (tf.roll(values, 1, axis=0) - values)

        return mixed(crops), {name: mixed(values) for name, values in wanted.items()}

    order = tf.data.Dataset.from_tensor_slices(rows.astype(np.int32)).shuffle(len(rows), seed=0)
    batches = order.repeat().batch(_BATCH, drop_remainder=True)
    return tf.data.Dataset.zip(batches, tf.data.Dataset.counter()).map(batch).prefetch(1)


def _ridge_error(
    summaries: np.ndarray, answers: np.ndarray, rows: np.ndarray, validation: np.ndarray
) -> float:
    from sklearn.linear_model import Ridge  # Slow to import.

    scaled = summaries / np.sqrt(summaries[rows].var(axis=0).sum() + 1e-12)
    estimates = Ridge().fit(scaled[rows], answers[rows]).predict(scaled[validation])
    return float(np.square(estimates.reshape(len(validation), -1) - answers[validation]).sum())
