"""The steps by which `tuned` and `accurate` climb from `fast`."""

import dataclasses
import functools
import re
from collections.abc import Sequence

from keras_attr import presets
from keras_attr.core.dataset import Dataset
from keras_attr.core.kind import Kind
from keras_attr.core.steps import Step
from keras_attr.core.training import FitRecipe, Texts
from keras_attr.errors import UsageError
from keras_attr.tuning.folds import with_tuned_backbone
from keras_attr.words.prompts import in_plain_words
from keras_attr.words.text_encoder import TextEncoder

RECIPES = ("fast", "tuned", "accurate")
ADAPTER_EPOCHS = 8
SECOND_BACKBONE, NAMES = "SigLIP as a second backbone", "reading the names"
_MOST_READ_NAMES = 300  # Each takes about as long to read as an image.


def checked(recipe: str) -> str:
    if recipe not in RECIPES:
        raise UsageError(f"recipe is one of {', '.join(RECIPES)}. Received: {recipe!r}")
    return recipe


def steps_of(recipe: str, kind: Kind, backbone: str, image_size: int) -> tuple[Step, ...]:
    reader = (
        presets.READER if checked(recipe) != "fast" and is_usual(backbone, image_size) else None
    )
    return steps_for(kind, reader, ADAPTER_EPOCHS if recipe == "accurate" else 0)


def is_usual(backbone: str, image_size: int) -> bool:
    """Whoever chose another backbone or size gets no second one beside it."""
    return (backbone, image_size) == (presets.DEFAULT_BACKBONE, presets.DEFAULT_IMAGE_SIZE)


def steps_for(kind: Kind, reader: str | None, adapter_epochs: int) -> tuple[Step, ...]:
    """`reader` names the SigLIP to try as a second backbone."""
    steps = [_second_backbone(reader), _names(kind, reader)] if reader else []
    if adapter_epochs:
        tune = functools.partial(with_tuned_backbone, kind, adapter_epochs)
        # Its folds understate it, since each of their backbones learns from fewer images.
        steps.append(Step("tuning the backbone", tune, 2.0, "Answering takes no longer."))
    return tuple(steps) if kind.climbs else ()


def _second_backbone(reader: str) -> Step:
    cost = "Answering takes up to four times as long as with the recipe fast."
    add = functools.partial(_with_reader, reader)
    return Step(SECOND_BACKBONE, add, 2.0, cost, encodes_again=True)


def _names(kind: Kind, reader: str) -> Step:
    add = functools.partial(_with_names, kind, reader)
    return Step(NAMES, add, 0.5, "Answering takes no longer.")


def _with_reader(reader: str, dataset: Dataset, recipe: FitRecipe) -> FitRecipe:
    assert recipe.pipeline
    pipeline = dataclasses.replace(recipe.pipeline, reader=recipe.pipeline.backbone.like(reader))
    return dataclasses.replace(recipe, pipeline=pipeline)


def _with_names(kind: Kind, reader: str, dataset: Dataset, recipe: FitRecipe) -> FitRecipe | None:
    assert recipe.pipeline
    given, second = list(dataset.labels.names), recipe.pipeline.reader
    if not (second and _are_words(given) and len(given) <= _MOST_READ_NAMES):
        return None
    encoder = TextEncoder(reader, second.cache_dir)
    with recipe.timed("encode"):
        vectors = kind.text_vectors(encoder, given)
    if vectors is None:
        return None
    return dataclasses.replace(recipe, texts=Texts(given, vectors, encoder.fusion(is_second=True)))


def _are_words(given: Sequence[str]) -> bool:
    """Whether most names have words of their own, as `class_1` and `class_2` do not."""
    pattern = r"[a-z]{3,}|[^\W\d_a-z]+"
    words = {frozenset(re.findall(pattern, in_plain_words(name))) for name in given}
    return 2 * len(words - {frozenset()}) > len(given)
