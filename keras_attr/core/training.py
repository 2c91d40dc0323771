"""How to fit, and a data set once it is encoded for that."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_attr.core.dataset import Dataset
from keras_attr.core.model import Encoded, FeaturePipeline
from keras_attr.core.steps import Step
from keras_attr.evaluation.policy import Policy
from keras_attr.features.encoder import Encoder
from keras_attr.heads.embedding import Embedder, Parts, Views
from keras_attr.heads.part_discovery import SAMPLE_IMAGES, fit_parts
from keras_attr.heads.text_fusion import TextFusion

USUAL_PARTS = 4


class Texts(NamedTuple):
    """A vector for each name. Names that have only words follow the labelled ones."""

    names: list[str]
    vectors: np.ndarray
    text_fusion: TextFusion
    sources: np.ndarray | None = None  # See `TagWords`.


@dataclasses.dataclass(frozen=True)
class FitRecipe:
    """The options of one call of `fit`.

    Attributes:
        pipeline: encodes the images. For a data set of views, give the `embedder` that made them.
        parts: how many to find, or parts that were found before.
        settings: an instance of the kind's `settings`. None takes their defaults.
        refit: the model learns from the test images too, once they have been scored.
        centred_on: the rows on which the views are centred, if not the training rows.
        timed: is entered with the name of each stage.
        steps: what the fit may add to this recipe.
        held_out: if the backbone was tuned, rows with a backbone that was tuned without them.
        untuned: the pipeline before that.
        log: takes a stage's name, its losses and the step, while something trains by gradient.
        name: of the recipe, which sets how long a decoder trains.
        keeps_pictures: whether the cache may keep the images that a lesson would need again.
    """

    pipeline: FeaturePipeline | None = None
    embedder: Embedder | None = None
    parts: int | Parts = USUAL_PARTS
    policy: Policy = dataclasses.field(default_factory=Policy)
    texts: Texts | None = None
    settings: Any = None
    seed: int = 0  # Of the folds.
    parts_seed: int = 0
    refit: bool = False
    cache: bool = True
    centred_on: np.ndarray | None = None
    timed: Callable[[str], contextlib.AbstractContextManager[object]] = contextlib.nullcontext
    steps: Sequence[Step] = ()
    held_out: Sequence[tuple[np.ndarray, Encoder]] = ()
    untuned: FeaturePipeline | None = None
    log: Callable[[str, Mapping[str, float], int], None] = lambda *_: None
    name: str = "tuned"
    keeps_pictures: bool = True


@dataclasses.dataclass(frozen=True)
class Training:
    """What a kind fits on. `views` are the `embedder`'s, and have a row for each image."""

    dataset: Dataset
    recipe: FitRecipe
    embedder: Embedder
    views: Views
    encoded: Encoded | None = None

    @classmethod
    def on_all_views(cls, dataset: Dataset, recipe: FitRecipe) -> "Training":
        if recipe.embedder and dataset.views:
            return cls(dataset, recipe, recipe.embedder, dataset.views)
        encoded = encode(dataset, recipe, details=True)
        embedder = embedder_for(encoded, dataset.train, recipe.parts_seed, recipe.parts)
        training = cls(dataset, recipe, embedder, encoded.views(embedder), encoded)
        for rows, backbone in recipe.held_out:
            assert recipe.pipeline
            pipeline = dataclasses.replace(recipe.pipeline, backbone=backbone)
            some = encode(
                dataset.take(rows), dataclasses.replace(recipe, pipeline=pipeline), details=True
            )
            for name, values in some.views(embedder).items():
                training.views[name][rows] = values
        return training

    @property
    def pool(self) -> np.ndarray:
        """The rows on which the views may be centred."""
        return self.dataset.train if self.recipe.centred_on is None else self.recipe.centred_on

    @property
    def plain_summaries(self) -> np.ndarray:
        """The frozen backbones' summaries side by side, for the plain baseline."""
        encoded, untuned = self.encoded, self.recipe.untuned
        if not encoded:
            return self.views["summary"]
        if untuned:
            encoded = encode(self.dataset, dataclasses.replace(self.recipe, pipeline=untuned))
        if encoded.image_vectors is None:
            return encoded.summaries
        return np.hstack([encoded.summaries, encoded.image_vectors])

    def views_of(self, other: Dataset) -> Views:
        return other.views or encode(other, self.recipe, details=True).views(self.embedder)

    def needed_views(self, embedder: Embedder, rows: np.ndarray) -> Views:
        return {name: self.views[name][rows] for name in embedder.viewed}


def encode(dataset: Dataset, recipe: FitRecipe, **options: bool) -> Encoded:
    assert recipe.pipeline
    with recipe.timed("encode"):
        return dataset.encode(recipe.pipeline, cache=recipe.cache, **options)


def sample_of(encoded: Encoded, rows: np.ndarray, seed: int) -> Views:
    """Returns the features of a random sample of `rows`, to find parts in."""
    return encoded.read(np.random.default_rng(seed).permutation(rows)[:SAMPLE_IMAGES])


def embedder_for(
    encoded: Encoded, pool: np.ndarray, seed: int, parts: int | Parts = USUAL_PARTS
) -> Embedder:
    """Returns an embedder of all views. If `parts` is a number, they are found in `pool`."""
    if not isinstance(parts, Parts):
        parts = fit_parts(sample_of(encoded, pool, seed)["late_maps"], parts, seed)
    return Embedder(parts, joins_reading=encoded.image_vectors is not None, details=True)
