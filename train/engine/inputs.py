"""Decides what a model is fed: stored features, stored pixels or freshly decoded files."""

import dataclasses
import logging
import shutil
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tqdm import tqdm

from input_pipelines import loaders
from input_pipelines.image_set import ImageSet
from keras_attr.backbones import Backbone
from keras_attr.backbones.folding import fold_batch_norm
from keras_attr.features.cache import FeatureCache
from keras_attr.preprocessing.files import decode
from keras_attr.preprocessing.resizing import resize
from train.engine import hardware
from train.engine.mapper import Arrays, Mapper, joined
from train.experiment.job import Job

_LOG = logging.getLogger(__name__)

# Raise it whenever decoding, resizing or a backbone's code changes what an image gives.
_CACHE_VERSION = "v1"
_LARGEST_STORED_PIXELS = 64
_SHARD_BYTES = 48 * 2**20
_SHARD_SECONDS = 20
_SPARE_DISK_BYTES = 2**30


@dataclasses.dataclass(frozen=True)
class Inputs:
    load: loaders.Loader
    needs_backbone: bool  # `load` gives pixels, and not features.


def pixel_inputs(job: Job, images: ImageSet) -> Inputs:
    """Small images are stored, because decoding them would take longer than training on them."""
    size = job.recipe.image_size
    if size <= _LARGEST_STORED_PIXELS and job.recipe.cache_features:
        folder = job.request.cache / "features" / f"{_CACHE_VERSION}-pixels-{size}"
        cache = FeatureCache(folder, {"pixels": ((size, size, 3), "uint8")})
        mapper = Mapper(job.cluster, lambda pixels: {"pixels": pixels}, decoded(job, images), 256)
        if _fill(job, cache, images, lambda: mapper):
            stored = loaders.cached(images, cache)
            return Inputs(lambda rows: stored(rows)["pixels"], True)
    return Inputs(decoded(job, images), True)


def feature_inputs(
    job: Job, images: ImageSet, keep: tuple[str, ...] = ("maps", "summary")
) -> Inputs:
    """A frozen backbone's features, computed once; pixels if there is no room for them."""
    if not job.recipe.cache_features:
        return Inputs(decoded(job, images), True)
    with job.timed("encode"):
        with job.cluster.strategy.scope():
            backbone = job.frozen_backbone(job.dtype)
        size = backbone.image_size
        shapes = backbone.compute_output_shape((1, size, size, 3))
        key = "-".join([_CACHE_VERSION, backbone.fingerprint()[:24], job.dtype, *keep])
        layout = {name: (tuple(shapes[name][1:]), "float16") for name in keep}
        cache = FeatureCache(job.request.cache / "features" / key, layout)
        if _fill(job, cache, images, lambda: feature_mapper(job, backbone, images, keep)):
            return Inputs(loaders.cached(images, cache), False)
    return Inputs(decoded(job, images), True)


def feature_mapper(job: Job, backbone: Backbone, images: ImageSet, keep: tuple[str, ...]) -> Mapper:
    with job.cluster.strategy.scope():
        folded = fold_batch_norm(backbone)

    def encode(pixels: Any) -> dict[str, Any]:
        features = folded(pixels, training=False)
        return {name: tf.saturate_cast(features[name], tf.float16) for name in keep}

    xla = hardware.use_xla(job.recipe, pays_on_cpu=backbone.is_transformer)
    batch_size = 64 if tf.config.get_visible_devices("GPU") else 8
    return Mapper(job.cluster, encode, decoded(job, images), batch_size, xla)


def decoded(job: Job, images: ImageSet) -> loaders.Loader:
    return loaders.decoding(images, decode, resize, job.recipe.image_size)


def _fill(job: Job, cache: FeatureCache, images: ImageSet, mapper: Callable[[], Mapper]) -> bool:
    """Adds what any worker's cache lacks. False if that would not fit on some worker's disk."""
    distinct = np.sort(np.unique(images.digests.astype(str), return_index=True)[1])
    rows = distinct[job.cluster.total(cache.lacks(images.digests[distinct]).astype(int)) > 0]
    if not len(rows):
        return True
    cache.folder.mkdir(parents=True, exist_ok=True)
    needed, free = len(rows) * cache.row_bytes, shutil.disk_usage(cache.folder).free
    if job.cluster.total(np.array([int(needed + _SPARE_DISK_BYTES > free)]))[0]:
        _LOG.warning(
            "Storing the features takes %s, and %s has %s free. They will be computed "
            "again in every epoch, which is much slower.",
            *(_size(needed), job.request.cache, _size(free)),
        )
        return False
    _LOG.info(
        "Encoding %d new images of %d: %s in %s.",
        *(len(rows), len(distinct), _size(needed), job.request.cache),
    )
    with job.timed("encode"), job.progress("encode", len(rows), "image") as bar:
        _store(cache, images.digests[rows], mapper().stream(rows), bar)
    return True


def _size(count: int) -> str:
    return str(tqdm.format_sizeof(count, "B"))


def _store(cache: FeatureCache, digests: np.ndarray, stream: Any, bar: tqdm) -> None:
    pending: list[Arrays] = []
    done = stored = 0
    since = time.monotonic()
    for number, batch in enumerate(stream):
        count = len(next(iter(batch.values())))
        if number == 0:
            # The first batch includes compiling, so it says nothing of the rate.
            since = time.monotonic()
        elif number == 3:
            left = (len(digests) - done - count) * (time.monotonic() - since) / (3 * count)
            _LOG.info("Encoding will take about %s more.", tqdm.format_interval(left))
        pending.append(batch)
        done += count
        bar.update(count)
        full = (done - stored) * cache.row_bytes >= _SHARD_BYTES
        if (
            full
            or done == len(digests)
            or (number > 3 and time.monotonic() - since > _SHARD_SECONDS)
        ):
            cache.add(digests[stored:done], joined(pending))
            pending, stored = [], done
            since = time.monotonic() if number > 3 else since
