"""Encodes images and words for `label`, `search` and `audit`."""

import dataclasses
import functools
import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from input_pipelines.for_fitting import dataset_of
from input_pipelines.image_set import ImageSet
from keras_attr import presets, recipes
from keras_attr.core.fit import fit
from keras_attr.core.model import FeaturePipeline
from keras_attr.core.training import FitRecipe, embedder_for
from keras_attr.features.cache import default_cache_dir
from keras_attr.features.encoder import Encoder
from keras_attr.heads.embedding import Embedder, Views
from keras_attr.kinds import KINDS
from keras_attr.kinds.defects import fit as defects
from keras_attr.names import content_digest
from keras_attr.preprocessing.contrast import Levels
from keras_attr.rows import floats, unit_rows
from keras_attr.words.text_encoder import TextEncoder

_LOG = logging.getLogger(__name__)
_GENERIC_PROMPT_WEIGHT = 0.5
_FEWEST_LABELS = 8

Read = Callable[[int], bytes]


class EmbeddedViews(NamedTuple):
    """Views, and the embedder that made them. Only one embedder's views can be compared."""

    embedder: Embedder
    views: Views


class PileEncoder:
    """Encodes images and words. SigLIP is downloaded and opened only when it is needed."""

    def __init__(
        self, backbone: str | None = None, cache_dir: Path | None = None, progress: bool = True
    ) -> None:
        self._progress = progress
        self._backbone = backbone or presets.DEFAULT_BACKBONE
        self._cache_dir = Path(cache_dir or default_cache_dir())
        self._encoders, self._opening = dict[tuple[str, int], Encoder](), threading.Lock()

    def open(self) -> "PileEncoder":
        """Loads the backbone now, so that a wrong name fails at once."""
        self._encoder(self._backbone)
        return self

    @property
    def backbone(self) -> Encoder:
        return self._encoder(self._backbone)

    def embed(
        self,
        digests: np.ndarray,
        read: Read,
        embedder: Embedder | None = None,
        levels: Levels | None = None,
    ) -> EmbeddedViews:
        """Returns the images' views. Without an `embedder`, it fits one to these images."""
        pipeline = FeaturePipeline(self.backbone, levels=levels)
        encoded = pipeline.encode(digests, read, details=True, progress=self._progress)
        embedder = embedder or embedder_for(encoded, np.arange(len(digests)), seed=0)
        return EmbeddedViews(embedder, encoded.views(embedder))

    def views_for_labels(self, images: ImageSet, recipe: str) -> Views:
        """Returns the views that explain the labels best. `summary` is the first backbone's."""
        embedder, views = self.embed(images.digests, images.read, levels=images.levels)
        dataset = dataset_of(images, "classes" if images.classes else "tags")
        labels, kind = dataset.labels, KINDS[dataset.labels.kind]
        steps = recipes.steps_of(recipe, kind, self._backbone, presets.DEFAULT_IMAGE_SIZE)[:1]
        rows = np.flatnonzero(labels.known) if len(labels.names) > 1 else np.zeros(0, int)
        if not (steps and steps[0].name == recipes.SECOND_BACKBONE and len(rows) >= _FEWEST_LABELS):
            return views
        pipeline = FeaturePipeline(self.backbone, levels=images.levels)
        dataset = dataclasses.replace(dataset, train=np.arange(len(dataset)), test=rows[:0])
        assert embedder.parts
        result = fit(
            dataset.take(rows), kind, FitRecipe(pipeline, parts=embedder.parts, steps=steps)
        )
        for step in result.steps:
            _LOG.info("%s", dataclasses.replace(step, cost="").sentence().rstrip())
        for note in result.notes:
            _LOG.info("%s", note)
        if not (reader := result.model.pipeline.reader):
            return views
        encoded = reader.encode(images.digests, images.read, levels=images.levels)
        return views | {"backbone": views["summary"], "reading": floats(encoded.summaries())}

    def views_of(self, content: bytes, embedder: Embedder) -> Views:
        """Returns the views of one image from outside the pile, without caching them."""
        pipeline = FeaturePipeline(self.backbone)
        digests = np.array([content_digest(content)])
        encoded = pipeline.encode(
            digests, lambda _: content, details=True, cache=False, progress=False
        )
        return encoded.views(embedder)

    def pipeline_for_defects(self) -> FeaturePipeline:
        return FeaturePipeline(self._encoder(self._backbone, defects.USUAL_SIZE))

    def image_vectors(self, digests: np.ndarray, read: Read) -> np.ndarray:
        """Returns SigLIP's unit vectors for the images, to compare with those of `text_vector`."""
        features = self._encoder(self._text_backbone).encode(digests, read, progress=self._progress)
        return unit_rows(features.summaries().astype(np.float32))

    def text_vector(self, text: str) -> np.ndarray:
        """Embeds a query, less part of a generic prompt, or plain photographs would always win."""
        query, generic = self._texts.class_vectors([text, "thing"], {})
        return unit_rows(query - _GENERIC_PROMPT_WEIGHT * generic)

    @functools.cached_property
    def _text_backbone(self) -> str:
        reads_words = self._backbone != "alexnet" and presets.locate(self._backbone, True).is_siglip
        return self._backbone if reads_words else presets.READER

    @functools.cached_property
    def _texts(self) -> TextEncoder:
        return TextEncoder(self._text_backbone, self._cache_dir)

    def _encoder(self, name: str, size: int = presets.DEFAULT_IMAGE_SIZE) -> Encoder:
        if (name, size) not in self._encoders:
            with self._opening:
                if (name, size) not in self._encoders:
                    encoder = Encoder.named(name, size, cache_dir=self._cache_dir)
                    self._encoders[name, size] = encoder
        return self._encoders[name, size]
