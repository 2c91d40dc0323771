"""The frozen backbones that a recipe asks for."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from keras_attr import presets
from keras_attr.features.encoder import Encoder
from keras_attr.features.hardware import uses_onnx
from train.recipes.fields import Recipe

if TYPE_CHECKING:
    from keras_attr.backbones import Backbone


def is_named(recipe: Recipe) -> bool:
    """Whether its name alone says which weights the backbone has."""
    return recipe.weights == "pretrained" and not recipe.starts_at_random


def engine_of(recipe: Recipe) -> str:
    """Returns the engine that the recipe uses on one device."""
    is_pretrained = not recipe.starts_at_random
    on_onnx = recipe.is_frozen and uses_onnx(recipe.engine, recipe.precision, is_pretrained)
    return "onnx" if on_onnx else "tensorflow"


def open_encoder(recipe: Recipe, seed: int, cache_dir: Path, engine: str | None = None) -> Encoder:
    engine = engine or engine_of(recipe)
    if not is_named(recipe):
        backbone = new_backbone(recipe, seed, "float32")
        backbone.trainable = False
        return Encoder.of(backbone, engine=engine, xla=recipe.xla, cache_dir=cache_dir)
    return Encoder.named(
        recipe.backbone,
        recipe.image_size,
        two_stages=recipe.two_stages,
        engine=engine,
        precision=recipe.precision,
        xla=recipe.xla,
        cache_dir=cache_dir,
    )


def open_for_gradients(recipe: Recipe, seed: int, cache_dir: Path, engine: str) -> Encoder:
    """For the papers' training. A ResNet stays in float32, in which its figures were measured."""
    if engine == "onnx" and presets.locate(recipe.backbone, with_weights=False).is_resnet:
        recipe = dataclasses.replace(recipe, precision="float32")
    return open_encoder(recipe, seed, cache_dir, engine)


def new_backbone(recipe: Recipe, seed: int, dtype: str) -> "Backbone":
    """Builds the Keras backbone, with starting weights that the seed decides."""
    import keras

    from keras_attr.backbones import load_backbone

    keras.utils.set_random_seed(seed)
    return load_backbone(
        recipe.backbone,
        recipe.image_size,
        weights=recipe.weights,
        grey=recipe.grey,
        by_contrast=recipe.by_contrast,
        two_stages=recipe.two_stages,
        dtype=dtype,
    )
