"""The SigLIP that a run with words reads images and text with."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from input_pipelines.image_set import ImageSet
from keras_attr import presets
from keras_attr.core.training import Texts
from keras_attr.errors import InputError, first_few
from keras_attr.kinds.tags.words import VOCABULARY
from keras_attr.kinds.zero_shot.fit import Names
from keras_attr.names import name_key
from keras_attr.rows import unit_rows
from keras_attr.words.text_encoder import TextEncoder
from train.experiment.context import RunContext
from train.experiment.encoders import is_named, open_encoder
from train.recipes.fields import Recipe


class Reader:
    """Encodes names and images. It is a `second` backbone, unless the run's is a SigLIP."""

    def __init__(self, context: RunContext[Recipe]) -> None:
        recipe, request = context.recipe, context.request
        is_backbone = is_named(recipe) and recipe.is_frozen and _is_siglip(recipe.backbone)
        if not (is_backbone or request.dataset):
            raise InputError(
                "Without photographs, the backbone must be a SigLIP. Leave --backbone out."
            )
        self._context, self._name = context, recipe.backbone if is_backbone else recipe.reader
        self._texts = TextEncoder(self._name, request.cache)
        settings = {
            key: getattr(recipe, key) for key in ("image_size", "engine", "precision", "xla")
        }
        self.encoder = open_encoder(Recipe(self._name, **settings), 0, request.cache)
        self.second = None if is_backbone else self.encoder

    def classes(self, labelled: Sequence[str]) -> Texts:
        names = self._with_given(labelled)
        with self._context.timed("encode"):
            vectors = self._texts.class_vectors(names, self._context.request.described)
        _refuse_twins(names[len(labelled) :], vectors[len(labelled) :])
        return Texts(names, vectors, self._texts.fusion(bool(self.second)))

    def tags(self, labelled: Sequence[str], by_attention: bool = False) -> Texts:
        names = self._with_given(labelled)
        with self._context.timed("encode"):
            vectors = self._texts.tag_directions(names, self._context.request.described)
            others = self._texts.tag_directions(VOCABULARY, {}) if by_attention else None
        sources = None if others is None else np.concatenate([vectors, others])
        return Texts(names, vectors, self._texts.fusion(bool(self.second)), sources)

    def described(self, images: ImageSet) -> Texts:
        """Returns the texts for zero-shot, and refuses a name without a row of attributes."""
        if strays := self._with_given(images.classes)[len(images.classes) :]:
            raise InputError(f"The table of attributes has no row for {first_few(strays)}.")
        return self.classes(images.classes)

    def of_described(self, images: ImageSet) -> Names:
        texts, cache = self.described(images), self._context.recipe.cache_features

        def image_vectors(rows: np.ndarray) -> np.ndarray:
            some = images.take(rows)
            with self._context.timed("encode"):
                found = self.encoder.encode(
                    some.digests, some.read, levels=some.levels, cache=cache
                )
            return unit_rows(found.summaries().astype(np.float32))

        fusion = dataclasses.replace(texts.text_fusion, reading_share=0.0)
        return Names(texts.vectors, image_vectors, fusion)

    def _with_given(self, names: Sequence[str]) -> list[str]:
        """`names`, and then those of `--names` and `--descriptions` that are not among them."""
        known, given = set(map(name_key, names)), self._context.request.described
        return [*names, *(name for name in given if name_key(name) not in known)]


def _refuse_twins(names: Sequence[str], texts: np.ndarray) -> None:
    """Refuses two classes that have only words, and whose text vectors are equal."""
    alike = np.argwhere(np.triu(texts @ texts.T > 1 - 1e-6, 1))
    if len(alike):
        raise InputError(
            f"{first_few(repr(names[row]) for row in alike[0])} read alike, so they cannot be told "
            "apart. Give each a description in English."
        )


def _is_siglip(backbone: str) -> bool:
    return backbone != "alexnet" and presets.locate(backbone, True).is_siglip
