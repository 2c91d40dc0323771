"""The backbones that a run needs: to train, to keep frozen and to export."""

from pathlib import Path

import keras
import tensorflow as tf

from keras_attr.backbones import Backbone, load_backbone
from keras_attr.features import hardware
from keras_attr.features.litert_engine import LiteRtEngine
from train.engine.head_start import named_backbone
from train.recipes.fields import Recipe

# Frozen backbones by all that decides them. Runs that share a shelf load each one once.
Shelf = dict[tuple[object, ...], Backbone]


class Backbones:
    """Builds the recipe's backbone, with the same starting weights every time.

    `always_imagenet` is for runs of format 1, which normalised a ResNetV2's pixels as ImageNet's
    and whose checkpoints fit only the features that this gave.
    """

    def __init__(
        self,
        recipe: Recipe,
        seed: int,
        shelf: Shelf,
        on_litert: bool = False,
        always_imagenet: bool = False,
    ) -> None:
        self._recipe = recipe
        self._seed = seed
        self.on_litert = on_litert
        self._shelf = shelf
        self._always_imagenet = always_imagenet
        # Heads are small, and stay in float32.
        self._dtype = hardware.dtype_policy(recipe.precision)

    def new(self, dtype: str | None = None) -> Backbone:
        keras.utils.set_random_seed(self._seed)
        recipe = self._recipe
        backbone = load_backbone(
            recipe.backbone,
            recipe.image_size,
            weights=recipe.weights,
            grey=recipe.grey,
            two_stages=recipe.two_stages,
            dtype=dtype or self._dtype,
        )
        if self._always_imagenet and backbone.pixel_norm == "signed":
            backbone.pixel_norm = "imagenet"
        return backbone

    def frozen(self, dtype: str | None = None) -> Backbone:
        recipe, dtype = self._recipe, dtype or self._dtype
        key = (
            *(recipe.backbone, recipe.weights, recipe.image_size, recipe.grey, recipe.two_stages),
            self._seed if recipe.starts_at_random else None,
            *(dtype, self._always_imagenet, tf.distribute.get_strategy()),
        )
        if key not in self._shelf:
            self._shelf[key] = self.new(dtype)
            self._shelf[key].trainable = False
        return self._shelf[key]

    def of_recipe(self, recipe: Recipe) -> "Backbones":
        """Another backbone, on the same engine."""
        return Backbones(recipe, self._seed, self._shelf, self.on_litert)

    def precision_of(self, exported: Backbone) -> str:
        """Of the features that a model with this backbone was fitted on."""
        is_int8 = self.on_litert and not exported.trainable
        return "int8" if is_int8 else hardware.precision(self._recipe.precision)

    def litert_engine(self, cache_dir: Path) -> LiteRtEngine:
        named = named_backbone(self._recipe, cache_dir)
        if named and not self._always_imagenet:
            return named.engine(lambda: self.frozen("float32"))
        return LiteRtEngine.of(self.frozen("float32"), cache_dir)

    def for_export(self, trained: Backbone | None) -> Backbone:
        """A float32 backbone that belongs to no strategy."""
        if trained is None or not trained.trainable:
            return self.frozen("float32")
        backbone = self.new("float32")
        backbone.turns = trained.turns
        # By layer, since freezing a layer changes the order of a model's weights.
        for copy, layer in zip(backbone.network.layers, trained.network.layers, strict=True):
            copy.set_weights(layer.get_weights())
        return backbone
