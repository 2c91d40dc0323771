"""Trains adapters on some rows of a data set, from stored tokens of cropped copies."""

from collections.abc import Callable, Mapping

import keras
import numpy as np
import tensorflow as tf

from keras_attr import parallel
from keras_attr._types import Tensor
from keras_attr.backbones import load_backbone
from keras_attr.core.dataset import Dataset
from keras_attr.core.labels import UNKNOWN, LabelType
from keras_attr.losses import MaskedMultilabelLoss
from keras_attr.preprocessing.cropping import random_crop
from keras_attr.preprocessing.files import load_image
from keras_attr.progress import progress_bar
from keras_attr.rows import floats, unit_rows
from keras_attr.tuning.adapters import AdaptedBlocks, early_tokens

_BATCH, _STEPS_AN_EPOCH = 16, 10
_LEARNING_RATE = 2e-3
_COPIES, _MOST_COPIES_IN_ALL = 6, 1500
_PATCHES_KEPT = 0.5  # In training, which halves its time.
_LOGIT_SCALE = 8.0


def loss_for(labels: LabelType) -> keras.losses.Loss:
    """The loss between a network's outputs and `Kind.targets`."""
    if labels == "numbers":
        return keras.losses.MeanSquaredError()
    if labels == "tags":
        return MaskedMultilabelLoss()
    return keras.losses.CategoricalCrossentropy(from_logits=True)


def warm_adam(learning_rate: float, steps: int) -> keras.optimizers.Adam:
    """Its rate rises for a tenth of the steps, and then falls to zero along a cosine."""
    warmup = max(steps // 10, 1)
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - warmup, warmup_target=learning_rate, warmup_steps=warmup
    )
    return keras.optimizers.Adam(rate)


class AdapterTraining:
    """Holds the copies' tokens, which all folds share.

    `summaries` are the frozen backbone's, and `targets` `[N, K]` the labels as numbers.
    """

    def __init__(
        self,
        dataset: Dataset,
        origin: str,
        size: int,
        summaries: np.ndarray,
        targets: np.ndarray,
        seed: int,
    ) -> None:
        self._dataset, self._summaries, self._targets = dataset, summaries, floats(targets)
        self._size, self._seed = size, seed
        # A crop would change a count or a size, and so would leaving patches out.
        self._is_whole = dataset.labels.kind == "numbers"
        order = np.random.default_rng(seed).permutation(dataset.train)
        self._rows = np.tile(order, 1 if self._is_whole else _COPIES)[:_MOST_COPIES_IN_ALL]
        backbone = load_backbone(origin, size)
        copies = parallel.in_order(self._copy, range(len(self._rows)), parallel.worker_count())
        self._tokens = early_tokens(backbone, list(copies))
        self._model = AdaptedBlocks(backbone, targets.shape[1])

    def train(
        self, rows: np.ndarray, epochs: int, log: Callable[[Mapping[str, float], int], None]
    ) -> dict[str, np.ndarray]:
        """Returns the merged weights after training on `rows` alone."""
        model, steps = self._model, epochs * _STEPS_AN_EPOCH
        model.restart(self._seed)
        self._start_head(rows)
        loss = loss_for(self._dataset.labels.kind)
        model.compile(warm_adam(_LEARNING_RATE, steps), loss, jit_compile=True)
        with progress_bar("tune", steps, "step") as bar:
            reporter = keras.callbacks.LambdaCallback(
                on_epoch_end=lambda epoch, logs: log(logs, (epoch + 1) * _STEPS_AN_EPOCH),
                on_train_batch_end=lambda batch, logs: bar.update(),
            )
            batches = self._batches(rows, steps)
            options = {"steps_per_epoch": _STEPS_AN_EPOCH, "shuffle": False, "verbose": 0}
            model.fit(batches, epochs=epochs, callbacks=[reporter], **options)
        return model.merged()

    def _copy(self, number: int) -> np.ndarray:
        """The first copy of each image is the image itself."""
        content, levels = self._dataset.read(self._rows[number]), self._dataset.levels
        if number < len(self._dataset.train):
            return load_image(content, self._size, levels)
        return random_crop(content, self._size, levels, np.random.default_rng([self._seed, number]))

    def _start_head(self, rows: np.ndarray) -> None:
        """Starts from ridge regression. A random head would first wreck the features."""
        centre = self._summaries[rows].mean(axis=0)
        features, targets = unit_rows(self._summaries[rows] - centre), self._targets[rows]
        if not self._is_whole:
            targets = _LOGIT_SCALE * (targets == 1)
        ridge = np.eye(len(centre)) * (0.1 if self._is_whole else 1)
        kernel = np.linalg.solve(features.T @ features + ridge, features.T @ targets)
        bias = targets.mean(axis=0)
        if self._dataset.labels.kind == "tags":
            bias = bias - _LOGIT_SCALE / 2
        self._model.centre.assign(centre)
        self._model.head.set_weights([kernel, bias])

    def _batches(self, rows: np.ndarray, steps: int) -> tf.data.Dataset:
        """Draws each class equally often."""
        copies = np.flatnonzero(np.isin(self._rows, rows))
        strata = self._dataset.labels.strata[self._rows[copies]] - UNKNOWN
        odds = 1 / np.bincount(strata)[strata]
        rng = np.random.default_rng(self._seed)
        plan = rng.choice(copies, (steps + 1, _BATCH), p=odds / odds.sum())
        with tf.device("CPU"):
            tokens, targets = tf.constant(self._tokens), tf.constant(self._targets[self._rows])
        patches = tokens.shape[1] - 1
        kept = patches if self._is_whole else max(round(_PATCHES_KEPT * patches), 1)

        def batch(step: Tensor, chosen: Tensor) -> tuple[Tensor, Tensor]:
            draws = tf.random.stateless_uniform((_BATCH, patches), [step, self._seed])
            places = tf.pad(1 + tf.argsort(draws)[:, :kept], [[0, 0], [1, 0]])
            some = tf.gather(tf.gather(tokens, chosen), places, batch_dims=1)
            return tf.cast(some, tf.float32), tf.gather(targets, chosen)

        return tf.data.Dataset.from_tensor_slices(plan).enumerate().map(batch).prefetch(1)
