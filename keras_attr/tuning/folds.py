"""Tunes the backbone once for each of a few folds, and averages the results.

A backbone knows the images that tuned it too well. So the head is fitted and scored on each image
as the backbone that never saw it encodes it, and new images meet the average of those backbones.
"""

import dataclasses
import functools
import logging
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy

from keras_attr import presets
from keras_attr.core.dataset import Dataset
from keras_attr.core.kind import Kind
from keras_attr.core.training import FitRecipe
from keras_attr.evaluation.folds import deal_folds
from keras_attr.features.cache import CachedFolder, cached_folder
from keras_attr.features.encoder import Encoder
from keras_attr.hub_pieces import WEIGHTS

if TYPE_CHECKING:
    from keras_attr.tuning.training import AdapterTraining

_LOG = logging.getLogger(__name__)
_FOLDS = 3
_FEWEST_IMAGES = 12
_ADAPTED = "adapted.safetensors"


def with_tuned_backbone(
    kind: Kind, epochs: int, dataset: Dataset, recipe: FitRecipe
) -> FitRecipe | None:
    """Returns None unless the backbone is a DINOv2, and there are images enough."""
    assert recipe.pipeline
    frozen = recipe.pipeline.backbone
    is_named = frozen.origin not in (None, "random")
    source = presets.locate(str(frozen.origin), True) if is_named else None
    folds = deal_folds(dataset.train, dataset.labels.strata, dataset.groups, _FOLDS, recipe.seed)
    if not (source and source.is_dinov2 and folds and len(dataset.train) >= _FEWEST_IMAGES):
        return None
    tuner = _Tuner(kind, epochs, dataset, recipe, source)
    adapted = [tuner.adapted(number, fold.train) for number, fold in enumerate(folds, 1)]
    held_out = [
        (fold.held_out, tuner.encoder([one])) for fold, one in zip(folds, adapted, strict=True)
    ]
    pipeline = dataclasses.replace(recipe.pipeline, backbone=tuner.encoder(adapted))
    return dataclasses.replace(
        recipe, pipeline=pipeline, untuned=recipe.pipeline, held_out=held_out
    )


class _Tuner:
    """Keeps each fold's result in the cache, so that an interrupted run goes on from there."""

    def __init__(
        self, kind: Kind, epochs: int, dataset: Dataset, recipe: FitRecipe, source: presets.Source
    ) -> None:
        assert recipe.pipeline
        self._dataset, self._recipe, self._source, self._epochs = dataset, recipe, source, epochs
        self._frozen = recipe.pipeline.backbone
        self._targets = kind.targets(dataset, recipe.settings)

    def adapted(self, number: int, rows: np.ndarray) -> CachedFolder:
        def log(values: Mapping[str, float], step: int) -> None:
            self._recipe.log(f"tune/fold-{number}", values, step)

        def make(folder: Path) -> None:
            _LOG.info("Tuning the backbone for fold %d. That takes a few minutes.", number)
            with self._recipe.timed("tune"):
                _write(self._training.train(rows, self._epochs, log), folder / _ADAPTED)

        dataset = self._dataset
        data = dataset.digests[dataset.train], dataset.digests[rows], self._targets[rows]
        facts = self._frozen.fingerprint, self._epochs, self._recipe.seed, dataset.levels
        key = repr([*facts, *(array.tolist() for array in data)])
        return cached_folder(self._frozen.cache_dir, "tuned", key, make)

    def encoder(self, adapted: list[CachedFolder]) -> Encoder:
        """Returns the backbone with the mean of these weights, as an ordinary DINOv2."""

        def make(folder: Path) -> None:
            weights = safetensors.numpy.load_file(Path(self._source.location, WEIGHTS))
            tuned = [safetensors.numpy.load_file(one.path / _ADAPTED) for one in adapted]
            for name in tuned[0]:
                stored = next(full for full in weights if f".{full}".endswith(f".{name}"))
                weights[stored] = np.mean([one[name] for one in tuned], axis=0)
            _write(weights, folder / WEIGHTS)
            shutil.copyfile(Path(self._source.location, "config.json"), folder / "config.json")

        frozen = self._frozen
        key = repr([frozen.fingerprint, *(one.checksums for one in adapted)])
        return frozen.with_weights_in(cached_folder(frozen.cache_dir, "tuned", key, make))

    @functools.cached_property
    def _training(self) -> "AdapterTraining":
        from keras_attr.tuning.training import AdapterTraining  # It imports TensorFlow.

        dataset, frozen = self._dataset, self._frozen
        encoded = frozen.encode(dataset.digests, dataset.read, levels=dataset.levels)
        summaries, origin = encoded.summaries().astype(np.float32), self._source.origin
        return AdapterTraining(
            dataset, origin, frozen.image_size, summaries, self._targets, self._recipe.seed
        )


def _write(weights: Mapping[str, np.ndarray], path: Path) -> None:
    safetensors.numpy.save_file({n: np.ascontiguousarray(w) for n, w in weights.items()}, path)
