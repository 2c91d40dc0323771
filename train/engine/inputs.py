"""Decides what a model is fed: stored features, stored pixels or freshly decoded files."""

import dataclasses
import logging
import shutil
from collections.abc import Callable, Iterator

import numpy as np
from tqdm import tqdm

from input_pipelines import loaders
from input_pipelines.image_set import ImageSet
from keras_attr.features.cache import FeatureCache, features_folder
from keras_attr.features.filling import (
    MAPS_AND_SUMMARY,
    SUMMARY,
    Arrays,
    Engine,
    first_of_each,
    joined,
    store,
)
from keras_attr.features.tensorflow_engine import TensorFlowEngine
from keras_attr.preprocessing.files import decode, load_image
from keras_attr.preprocessing.resizing import resize
from train.engine.mapper import Mapper
from train.experiment.context import RunContext
from train.recipes.fields import Recipe

_LOG = logging.getLogger(__name__)

_LARGEST_STORED_PIXELS = 64
_SPARE_DISK_BYTES = 2**30

# Gives the arrays of some rows, a batch at a time.
Stream = Callable[[np.ndarray], Iterator[Arrays]]


@dataclasses.dataclass(frozen=True)
class Inputs:
    load: loaders.Loader
    needs_backbone: bool  # `load` gives pixels, and not features.


def pixel_inputs(context: RunContext[Recipe], images: ImageSet) -> Inputs:
    """Small images are stored, because decoding them would take longer than training on them."""
    size, decoding = context.recipe.image_size, decoded(context, images)
    if size <= _LARGEST_STORED_PIXELS and context.recipe.cache_features:
        folder = features_folder(context.request.cache, "pixels", size)
        cache = FeatureCache(folder, {"pixels": ((size, size, 3), "uint8")})
        mapper = Mapper(context.cluster, lambda pixels: {"pixels": pixels}, decoding, 256)
        if _fill(context, cache, images, mapper.stream):
            stored = loaders.cached(images, cache)
            return Inputs(lambda rows: stored(rows)["pixels"], True)
    return Inputs(decoding, True)


def feature_inputs(context: RunContext[Recipe], images: ImageSet) -> Inputs:
    """A frozen backbone's features, computed once; pixels if there is no room for them."""
    if cache := _filled_cache(context, images, MAPS_AND_SUMMARY):
        return Inputs(loaders.cached(images, cache), False)
    context.backbones.on_litert = False  # The training step runs the backbone itself.
    return Inputs(decoded(context, images), True)


def summaries(context: RunContext[Recipe], images: ImageSet) -> np.ndarray:
    """Every image's backbone summary, in float16."""
    if cache := _filled_cache(context, images, SUMMARY):
        return cache.read(images.digests)["summary"]
    with context.timed("encode"):
        batches = _encode(context, _engine(context), images, np.arange(len(images)), SUMMARY)
        return joined(list(batches))["summary"]


def decoded(context: RunContext[Recipe], images: ImageSet) -> loaders.Loader:
    return loaders.decoding(images, decode, resize, context.recipe.image_size)


def _engine(context: RunContext[Recipe]) -> Engine:
    if context.backbones.on_litert:
        return context.backbones.litert_engine(context.request.cache)
    with context.cluster.strategy.scope():
        return TensorFlowEngine(context.backbones.frozen(), context.recipe.xla)


def _filled_cache(
    context: RunContext[Recipe], images: ImageSet, keep: tuple[str, ...]
) -> FeatureCache | None:
    if not context.recipe.cache_features:
        return None
    with context.timed("encode"):
        engine = _engine(context)
        cache = engine.cache(context.request.cache, keep)
        fits = _fill(
            context, cache, images, lambda rows: _encode(context, engine, images, rows, keep)
        )
    return cache if fits else None


def _encode(
    context: RunContext[Recipe],
    engine: Engine,
    images: ImageSet,
    rows: np.ndarray,
    keep: tuple[str, ...],
) -> Iterator[Arrays]:
    cluster, size = context.cluster, context.recipe.image_size
    if cluster.replicas == 1 or not isinstance(engine, TensorFlowEngine):
        return engine.stream(lambda row: load_image(images.read(row), size), rows.tolist(), keep)
    with cluster.strategy.scope():
        forward = engine.forward_pass()
    batches = Mapper(cluster, forward, decoded(context, images), engine.batch_size).stream(rows)
    return ({name: batch[name] for name in keep} for batch in batches)


def _fill(
    context: RunContext[Recipe], cache: FeatureCache, images: ImageSet, stream: Stream
) -> bool:
    """Adds what any worker's cache lacks. False if that would not fit on some worker's disk."""
    cluster, cache_dir = context.cluster, context.request.cache
    distinct = first_of_each(images.digests)
    rows = distinct[cluster.total(cache.lacks(images.digests[distinct]).astype(int)) > 0]
    if not len(rows):
        return True
    cache.folder.mkdir(parents=True, exist_ok=True)
    needed, free = len(rows) * cache.row_bytes, shutil.disk_usage(cache.folder).free
    if cluster.total(np.array([int(needed + _SPARE_DISK_BYTES > free)]))[0]:
        _LOG.warning(
            "Storing the features takes %s, and %s has %s free. They will be computed "
            "again in every epoch, which is much slower.",
            *(_size(needed), cache_dir, _size(free)),
        )
        return False
    _LOG.info(
        "Encoding %d new images of %d: %s in %s.",
        *(len(rows), len(distinct), _size(needed), cache_dir),
    )
    with context.timed("encode"), context.progress("encode", len(rows), "image") as bar:
        store(cache, images.digests[rows], stream(rows), bar)
    return True


def _size(count: int) -> str:
    return str(tqdm.format_sizeof(count, "B"))
