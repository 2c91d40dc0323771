"""Trains a ResNet's last stage with LDVA, from the stored activations of the stage before."""

import dataclasses
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from input_pipelines import batches, loaders
from input_pipelines.image_set import ImageSet
from keras_attr.backbones import Backbone
from keras_attr.backbones.last_stage import LastStage, early_stages
from keras_attr.errors import InputError
from keras_attr.features import hardware
from keras_attr.features.encoder import Encoder
from keras_attr.layers import ClassHead
from keras_attr.models import LDVA
from train.papers.context import TrainingContext
from train.papers.inputs import Inputs, stored_inputs
from train.papers.ldva.training import LdvaTraining, learning_rate_of, new_optimizer
from train.papers.mapper import Mapper
from train.papers.settings import ZeroShotRecipe

_STAGE = "last_stage"


def train_last_stage(
    context: TrainingContext[ZeroShotRecipe],
    images: ImageSet,
    new_head: Callable[[], ClassHead],
    rows: np.ndarray,
    labels: np.ndarray,
) -> tuple[Backbone, Inputs]:
    """Returns the backbone that `rows` have trained, and its stored features of all images."""
    with context.cluster.strategy.scope():
        backbone = context.backbones.new("float32")
        stage, early = LastStage(backbone), early_stages(backbone)
        early.trainable = False
        encoder = Encoder.of(
            early, engine=context.backbones.engine, cache_dir=context.request.cache
        )
    activations = _required(stored_inputs(context, images, encoder))

    def load(batch: Any) -> Any:
        return activations.load(batch)["maps"]

    recipe = context.recipe
    joint = dataclasses.replace(
        recipe, epochs=recipe.last_stage_epochs, batch_size=recipe.last_stage_batch_size
    )
    training = _JointTraining(
        dataclasses.replace(context, recipe=joint), images, Inputs(load, True)
    )
    training.fit(_STAGE, new_head, rows, labels, backbone=stage)

    def features(batch: Any) -> dict[str, Any]:
        return {name: tf.saturate_cast(value, tf.float16) for name, value in stage(batch).items()}

    mapper = Mapper(context.cluster, features, load, 32, hardware.use_xla(recipe.xla, True))
    trained = context.backbones.for_export(backbone)
    return backbone, _required(stored_inputs(context, images, trained, mapper.stream))


class _JointTraining(LdvaTraining):
    """Feeds crops of the activations, and moves the backbone at a rate of its own."""

    context: TrainingContext[ZeroShotRecipe]

    def assemble(self, labels: np.ndarray) -> batches.Assemble:
        label_of, load = loaders.column(labels), self.inputs.load
        share = self.context.recipe.last_stage_crop
        return lambda rows, seed: (_cropped(load(rows), share, seed), label_of(rows))

    def compile(self, model: LDVA, learning_rate: float, steps: int) -> None:
        recipe = self.context.recipe
        assert model.backbone
        with self.context.cluster.strategy.scope():
            optimizer = _TwoRateAdam(
                learning_rate_of(learning_rate, recipe.schedule, steps),
                model.backbone.trainable_weights,
                recipe.last_stage_learning_rate / max(learning_rate, 1e-12),
            )
            grouping = new_optimizer(recipe.grouping_learning_rate, recipe.schedule, steps)
            model.compile(optimizer, grouping)


class _TwoRateAdam(keras.optimizers.Adam):
    def __init__(self, learning_rate: Any, slow: list[keras.Variable], share: float) -> None:
        super().__init__(learning_rate, name="adam")
        self._slow, self._share = {self._var_key(weight) for weight in slow}, share

    def update_step(self, gradient: Any, variable: Any, learning_rate: Any) -> None:
        share = self._share if self._var_key(variable) in self._slow else 1.0
        super().update_step(gradient, variable, share * learning_rate)


def _cropped(maps: Any, share: float, seed: Any) -> Any:
    """A random square of each map, whose side is that share of the whole, and even."""
    side = maps.shape[1]
    kept = min(2 * max(round(share * side / 2), 2), side)
    shape = (2, tf.shape(maps)[0], 1)
    corners = tf.random.stateless_uniform(shape, seed, 0, side - kept + 1, tf.int32)
    for axis in (1, 2):
        maps = tf.gather(maps, corners[axis - 1] + tf.range(kept), axis=axis, batch_dims=1)
    return maps


def _required(inputs: Inputs | None) -> Inputs:
    if inputs is None:
        raise InputError(
            "Training the last stage needs room in the cache for every image's features. Free some "
            "space, or add --set last_stage_epochs=0."
        )
    return inputs
