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
from keras_attr.features.encoder import Encoder
from keras_attr.features.stored import (
    MAPS_AND_SUMMARY,
    SUMMARY,
    Arrays,
    first_of_each,
    joined,
    store,
)
from keras_attr.preprocessing.files import decode, load_image
from keras_attr.preprocessing.pixels import resize
from train.papers.context import TrainingContext
from train.papers.mapper import Mapper
from train.papers.settings import TrainingRecipe

_LOG = logging.getLogger(__name__)

_LARGEST_STORED_PIXELS = 64
_SPARE_DISK_BYTES = 2**30

# Gives the arrays of some rows, a batch at a time.
Stream = Callable[[np.ndarray], Iterator[Arrays]]


@dataclasses.dataclass(frozen=True)
class Inputs:
    load: loaders.Loader
    needs_backbone: bool  # `load` gives pixels, and not features.


def pixel_inputs(context: TrainingContext[TrainingRecipe], images: ImageSet) -> Inputs:
    """Small images are stored, because decoding them would take longer than training on them."""
    size = context.recipe.image_size
    decoding = decoded(context, images)
    if size <= _LARGEST_STORED_PIXELS and context.recipe.cache_features:
        folder = features_folder(context.request.cache, "pixels", size, *images.levels or ())
        cache = FeatureCache(folder, {"pixels": ((size, size, 3), "uint8")})
        mapper = Mapper(context.cluster, lambda pixels: {"pixels": pixels}, decoding, 256)
        if _fill(context, cache, images, mapper.stream):
            stored = loaders.cached(images, cache)
            return Inputs(lambda rows: stored(rows)["pixels"], True)
    return Inputs(decoding, True)


def feature_inputs(context: TrainingContext[TrainingRecipe], images: ImageSet) -> Inputs:
    """A frozen backbone's features, computed once; pixels if there is no room for them."""
    if context.recipe.cache_features:
        with context.timed("encode"):
            stored = stored_inputs(context, images, context.backbones.encoder())
        if stored:
            return stored
    context.backbones.engine = "tensorflow"  # The training step runs the backbone itself.
    return Inputs(decoded(context, images), True)


def stored_inputs(
    context: TrainingContext[TrainingRecipe],
    images: ImageSet,
    encoder: Encoder,
    stream: Stream | None = None,
) -> Inputs | None:
    """The encoder's features, if there is room. A `stream` gives the same ones more quickly."""
    cache = encoder.cache(MAPS_AND_SUMMARY, images.levels)
    stream = stream or _encoding(context, images, encoder, MAPS_AND_SUMMARY)
    fits = _fill(context, cache, images, stream)
    return Inputs(loaders.cached(images, cache), False) if fits else None


def summaries(context: TrainingContext[TrainingRecipe], images: ImageSet) -> np.ndarray:
    """Every image's backbone summary, in float16."""
    with context.timed("encode"):
        encoder = context.backbones.encoder()
        stream = _encoding(context, images, encoder, SUMMARY)
        if context.recipe.cache_features:
            cache = encoder.cache(SUMMARY, images.levels)
            if _fill(context, cache, images, stream):
                return cache.read(images.digests)["summary"]
        return joined(list(stream(np.arange(len(images)))))["summary"]


def decoded(context: TrainingContext[TrainingRecipe], images: ImageSet) -> loaders.Loader:
    return loaders.decoding(images, decode, resize, context.recipe.image_size)


def _encoding(
    context: TrainingContext[TrainingRecipe],
    images: ImageSet,
    encoder: Encoder,
    keep: tuple[str, ...],
) -> Stream:
    def stream(rows: np.ndarray) -> Iterator[Arrays]:
        cluster, size = context.cluster, encoder.image_size
        if cluster.replicas == 1 or not encoder.tensorflow:
            return encoder.stream(
                lambda row: load_image(images.read(row), size, images.levels), rows.tolist(), keep
            )
        with cluster.strategy.scope():
            forward = encoder.tensorflow.forward_pass()
        mapper = Mapper(cluster, forward, decoded(context, images), encoder.tensorflow.batch_size)
        return ({name: batch[name] for name in keep} for batch in mapper.stream(rows))

    return stream


def _fill(
    context: TrainingContext[TrainingRecipe], cache: FeatureCache, images: ImageSet, stream: Stream
) -> bool:
    """Adds what any worker's cache lacks. False if that would not fit on some worker's disk."""
    cluster, cache_dir = context.cluster, context.request.cache
    distinct = first_of_each(images.digests)
    rows = distinct[cluster.total(cache.lacks(images.digests[distinct]).astype(int)) > 0]
    if not len(rows):
        return True
    cache.make_room(len(rows) * cache.row_bytes)
    cache.folder.mkdir(parents=True, exist_ok=True)
    needed = len(rows) * cache.row_bytes
    free = shutil.disk_usage(cache.folder).free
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
