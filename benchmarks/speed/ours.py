"""Probes of this project's own code paths, on CUB's files."""

import itertools
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from benchmarks.speed import timing
from input_pipelines.image_set import ImageSet
from keras_attr.backbones import load_backbone
from keras_attr.features.cache import FeatureCache
from keras_attr.layers import SemanticHead
from train.engine import inputs
from train.engine.cluster import connect
from train.experiment.data import open_target
from train.experiment.job import Job
from train.experiment.request import Request
from train.experiment.run_folder import RunFolder
from train.reporting.board import Board
from train.tasks.ldva.training import Workshop

_ENCODED_IMAGES = {"dinov2-small": 96, "resnet18": 384}


def _job(scratch: Path, images: int, **options: Any) -> tuple[Job, ImageSet]:
    request, cluster = Request("gzsl", "cub", **options), connect("single")
    job = Job(request, cluster, RunFolder(scratch / "run", cluster), Board(None))
    return job, open_target(request).take(np.arange(images))


def _bare(network: Any, xla: bool, size: int = timing.BATCH_SIZE) -> tuple[Callable[[], Any], int]:
    forward = tf.function(network, jit_compile=xla)
    pixels = tf.random.uniform((size, timing.IMAGE_SIZE, timing.IMAGE_SIZE, 3), maxval=255)
    return lambda: forward(pixels)["summary"].numpy(), size


def backbone(_: Path, name: str) -> timing.Variants:
    """With no decoding and no storing."""
    networks = {dtype: load_backbone(name, dtype=dtype) for dtype in ("float32", "mixed_bfloat16")}
    return {
        dtype + ", XLA" * xla: _bare(networks[dtype], xla)
        for dtype, xla in itertools.product(networks, (False, True))
    }


def encoding(scratch: Path, name: str) -> timing.Variants:
    """From JPEG bytes on disk to shards on disk."""
    job, images = _job(scratch, _ENCODED_IMAGES[name], backbone=name)
    network, rows = job.frozen_backbone(job.dtype), np.arange(len(images))
    mapper = inputs.feature_mapper(job, network, images, ("maps", "summary"))
    layout = {key: (value.shape[1:], "float16") for key, value in mapper(rows[:1]).items()}

    def encode() -> None:
        cache = FeatureCache(Path(tempfile.mkdtemp(dir=scratch)), layout)
        inputs._store(cache, images.digests, mapper.stream(rows), tqdm(disable=True))

    return {job.dtype: (encode, len(rows))}


def head(scratch: Path) -> timing.Variants:
    """The training loop itself, fed by tf.data from the cache."""
    job, images = _job(scratch, timing.HEAD_IMAGES, overrides={"epochs": 1, "steps_per_epoch": 1})
    workshop, rows = Workshop(job, images), np.arange(len(images))
    vectors = keras.random.normal((timing.HEAD_CLASSES, timing.HEAD_ATTRIBUTES))
    model = workshop.fit("start", partial(SemanticHead, vectors), rows, images.labels).model
    trainer, plan = workshop.trainer(model, model), workshop.plan(rows, images.labels, 5000)
    dataset, _ = trainer.dataset("timed", plan, workshop.assemble(images.labels), range(1))
    return {"float32": (partial(trainer.run, iter(dataset), 50), 50 * timing.HEAD_BATCH_SIZE)}


def serving(scratch: Path, export: str) -> timing.Variants:
    images = _job(scratch, timing.BATCH_SIZE)[1]
    model, network = tf.saved_model.load(export), load_backbone("dinov2-small")

    def serve(uploads: Any) -> None:
        model.signatures["serving_default"](uploads)

    variants: timing.Variants = {}
    for size in (1, timing.BATCH_SIZE):
        uploads = tf.constant([images.read(row) for row in range(size)])
        variants[f"served {size}"] = (partial(serve, uploads), size)
        variants[f"bare {size}"] = _bare(network, False, size)
    return variants


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as folder:
        probes: list[Any] = [backbone, encoding, head, serving]
        timing.answer({probe.__name__: partial(probe, Path(folder)) for probe in probes})
