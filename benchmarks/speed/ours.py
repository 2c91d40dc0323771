"""Probes of this project's own code paths, on CUB's files."""

import itertools
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from benchmarks.speed import timing
from input_pipelines.feature_cache import FeatureCache
from input_pipelines.image_set import ImageSet
from keras_attr.backbones import load_backbone
from keras_attr.layers import SemanticHead
from train import inputs
from train.board import Board
from train.cluster import connect
from train.data import open_target
from train.job import Job
from train.ldva_training import Workshop
from train.request import Request
from train.run_folder import RunFolder

_ENCODING_SECONDS = 15


def _job(scratch: str, images: int, **options: Any) -> tuple[Job, ImageSet]:
    request, cluster = Request("gzsl", "cub", **options), connect("single")
    job = Job(request, cluster, RunFolder(Path(scratch, "run"), cluster), Board(None))
    return job, open_target(request).take(np.arange(images))


def _bare(network: Any, xla: bool, batch_size: int = timing.BATCH_SIZE) -> float:
    forward = tf.function(network, jit_compile=xla)
    pixels = tf.random.uniform((batch_size, timing.IMAGE_SIZE, timing.IMAGE_SIZE, 3), maxval=255)
    return timing.rate(lambda: forward(pixels)["summary"].numpy(), batch_size)


def backbone(name: str) -> dict[str, float]:
    """With no decoding and no storing."""
    networks = {dtype: load_backbone(name, dtype=dtype) for dtype in ("float32", "mixed_bfloat16")}
    return {
        dtype + ", XLA" * xla: _bare(networks[dtype], xla)
        for dtype, xla in itertools.product(networks, (False, True))
    }


def encoding(name: str) -> dict[str, float]:
    """From JPEG bytes on disk to shards on disk."""
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        job, images = _job(scratch, 11_788, backbone=name)
        network, keep = job.frozen_backbone(job.dtype), ("maps", "summary")
        mapper = inputs.feature_mapper(job, network, images, keep)
        rough = timing.rate(partial(mapper, np.arange(timing.BATCH_SIZE)), timing.BATCH_SIZE, 1)
        rows = np.arange(min(int(rough * _ENCODING_SECONDS), len(images)) // 64 * 64)
        layout = {key: (value.shape[1:], "float16") for key, value in mapper(rows[:1]).items()}
        cache, began = FeatureCache(Path(scratch), layout), time.monotonic()
        with job.progress("encode", len(rows), "image") as bar:
            inputs._store(cache, images.digests[rows], mapper.stream(rows), bar)
        return {job.dtype: len(rows) / (time.monotonic() - began)}


def head() -> dict[str, float]:
    """The training loop itself, fed by tf.data from the cache."""
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        overrides = {"epochs": 1, "steps_per_epoch": 1}
        job, images = _job(scratch, timing.HEAD_IMAGES, overrides=overrides)
        workshop, rows = Workshop(job, images), np.arange(len(images))
        vectors = keras.random.normal((timing.HEAD_CLASSES, timing.HEAD_ATTRIBUTES))
        model = workshop.fit("start", partial(SemanticHead, vectors), rows, images.labels).model
        trainer, plan = workshop.trainer(model, model), workshop.plan(rows, images.labels, 5000)
        dataset, _ = trainer.dataset("timed", plan, workshop.assemble(images.labels), range(1))
        steps = partial(trainer.run, iter(dataset), 20)
        return {"float32": timing.rate(steps, 20 * timing.HEAD_BATCH_SIZE)}


def serving(export: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        images = _job(scratch, timing.BATCH_SIZE)[1]
    model, network, rates = tf.saved_model.load(export), load_backbone("dinov2-small"), {}
    for size in (1, timing.BATCH_SIZE):
        uploads = tf.constant([images.read(row) for row in range(size)])
        rates[f"served {size}"] = timing.rate(
            partial(model.signatures["serving_default"], uploads), size
        )
        rates[f"bare {size}"] = _bare(network, False, size)
    return rates


if __name__ == "__main__":
    timing.answer({f.__name__: f for f in (backbone, encoding, head, serving)})
