"""The backbones that a run needs: to train, to keep frozen and to export."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_attr.backbones import Backbone
from keras_attr.features import hardware
from keras_attr.features.encoder import Encoder
from train.experiment.context import RunContext
from train.experiment.encoders import engine_of, is_named, new_backbone, open_for_gradients
from train.papers.cluster import Cluster
from train.recipes.fields import Recipe


class Backbones:
    def __init__(self, context: RunContext[Recipe], cluster: Cluster) -> None:
        recipe = self._recipe = context.recipe
        self._seed = context.seed("backbone")
        self._shelf = context.shelf
        self._cache_dir, self._cluster = context.request.cache, cluster
        shares_work = cluster.replicas > 1 and recipe.engine == "auto"
        self.engine = "tensorflow" if shares_work else engine_of(recipe)
        # Format 1 normalised a ResNetV2's pixels as ImageNet's, and its checkpoints fit only that.
        self._always_imagenet = context.folder.read_json("config.json")["format"] == 1
        self._is_named = is_named(recipe) and not self._always_imagenet
        # Heads are small, and stay in float32.
        self._dtype = hardware.dtype_policy(recipe.precision)

    def new(self, dtype: str | None = None) -> Backbone:
        backbone = new_backbone(self._recipe, self._seed, dtype or self._dtype)
        if self._always_imagenet and backbone.pixel_norm == "signed":
            backbone.pixel_norm = "imagenet"
        return backbone

    def frozen(self, dtype: str | None = None) -> Backbone:
        backbone = self._shelved(dtype or self._dtype, lambda: self.new(dtype))
        backbone.trainable = False
        return backbone

    def encoder(self) -> Encoder:
        """The frozen backbone. On TensorFlow, every replica can run it."""
        if self._is_named and (self._cluster.replicas == 1 or self.engine == "onnx"):
            return self._named()
        if self.engine == "onnx":
            return self._encoder_of(self.frozen("float32"), "onnx")
        with self._cluster.strategy.scope():
            return self._encoder_of(self.frozen(), self.engine, self._recipe.xla)

    def for_export(self, trained: Backbone | None) -> Encoder:
        """It belongs to no strategy."""
        if trained is None or not trained.trainable:
            return (
                self._named()
                if self._is_named
                else self._encoder_of(self.frozen("float32"), self.engine)
            )
        backbone = self.new("float32")
        backbone.turns = trained.turns
        # By layer, since freezing a layer changes the order of a model's weights.
        for copy, layer in zip(backbone.network.layers, trained.network.layers, strict=True):
            copy.set_weights(layer.get_weights())
        return self._encoder_of(backbone, "tensorflow")

    def _named(self) -> Encoder:
        arguments = (self._recipe, self._seed, self._cache_dir, self.engine)
        return self._shelved((self.engine, self._dtype), lambda: open_for_gradients(*arguments))

    def _encoder_of(self, backbone: Backbone, engine: str, xla: str = "off") -> Encoder:
        return Encoder.of(backbone, engine=engine, xla=xla, cache_dir=self._cache_dir)

    def _shelved(self, kind: object, build: Callable[[], Any]) -> Any:
        recipe = self._recipe
        key = (
            *(recipe.backbone, recipe.weights, recipe.image_size),
            *(recipe.grey, recipe.by_contrast, recipe.two_stages),
            self._seed if recipe.starts_at_random else None,
            *(kind, self._always_imagenet, tf.distribute.get_strategy()),
        )
        if key not in self._shelf:
            self._shelf[key] = build()
        return self._shelf[key]
