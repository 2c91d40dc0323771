"""The SigLIP that a run with words reads images and text with."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from input_pipelines.image_set import ImageSet
from keras_attr import presets
from keras_attr.backbones import Backbone
from keras_attr.errors import InputError, first_few
from keras_attr.names import name_key
from keras_attr.rows import unit_rows
from keras_attr.words.text_encoder import TextEncoder
from keras_attr.words.trust import READING_LENGTH, Trust, joint_summary
from train.engine.inputs import summaries
from train.experiment.context import RunContext
from train.recipes.fields import Recipe


class Reader:
    """It is a second backbone, unless the run's own is a frozen SigLIP."""

    def __init__(self, context: RunContext[Recipe]) -> None:
        recipe, self._described = context.recipe, context.request.described
        own = (
            recipe.weights == "pretrained"
            and recipe.frozen_features
            and _is_siglip(recipe.backbone)
        )
        self.is_second, self._name = not own, recipe.backbone if own else recipe.reader
        if self.is_second and not context.request.dataset:
            raise InputError(
                "Without photographs, the backbone must be a SigLIP. Leave --backbone out."
            )
        self._texts = TextEncoder(self._name, context.request.cache)
        plain = Recipe(
            self._name, image_size=recipe.image_size, precision=recipe.precision, xla=recipe.xla
        )
        plain = dataclasses.replace(plain, cache_features=recipe.cache_features)
        self._context = dataclasses.replace(
            context, recipe=plain, backbones=context.backbones.of_recipe(plain)
        )

    def readings(self, images: ImageSet) -> np.ndarray:
        return unit_rows(summaries(self._context, images).astype(np.float32))

    def joined(self, own_summaries: np.ndarray, readings: np.ndarray) -> np.ndarray:
        return joint_summary(own_summaries, readings) if self.is_second else own_summaries

    def with_given(self, names: Sequence[str]) -> list[str]:
        """`names`, and then those of `--names` and `--descriptions` that are not among them."""
        known = set(map(name_key, names))
        return [*names, *(name for name in self._described if name_key(name) not in known)]

    def texts(self, names: Sequence[str]) -> np.ndarray:
        with self._context.timed("encode"):
            return self._texts.class_vectors(names, self._described)

    def tag_directions(self, names: Sequence[str]) -> np.ndarray:
        with self._context.timed("encode"):
            return self._texts.tag_directions(names, self._described)

    def second_backbone(self) -> Backbone | None:
        return self._context.backbones.for_export(None) if self.is_second else None

    def trust(self, texts: np.ndarray, weight: float, named_bias: float | None) -> Trust:
        name = (
            self._name
            if self._name in presets.PRESETS or not Path(self._name).exists()
            else str(Path(self._name).resolve())
        )
        share = READING_LENGTH / np.hypot(1, READING_LENGTH) if self.is_second else 1.0
        return Trust(name, texts.shape[1], weight, named_bias, float(share))


def refuse_twins(names: Sequence[str], texts: np.ndarray) -> None:
    """Of classes that have only words."""
    alike = np.argwhere(np.triu(texts @ texts.T > 1 - 1e-6, 1))
    if len(alike):
        raise InputError(
            f"{first_few(repr(names[at]) for at in alike[0])} read alike, so they cannot be told "
            "apart. Give each a description in English."
        )


def _is_siglip(backbone: str) -> bool:
    return backbone not in ("convnet", "alexnet") and presets.locate(backbone, True).is_siglip
