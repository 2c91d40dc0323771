"""Probes of this project's own code paths, on CUB's files."""

import itertools
import shutil
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from benchmarks.speed import timing
from input_pipelines.image_set import ImageSet
from keras_attr import FeatureExtractor
from keras_attr.backbones import load_backbone
from keras_attr.layers import SemanticHead
from train.engine.backbones import Backbones
from train.engine.cluster import connect
from train.engine.loop import Trainer
from train.experiment.context import RunContext
from train.experiment.data import open_target
from train.experiment.request import Request
from train.experiment.run_folder import RunFolder
from train.reporting.board import Board
from train.tasks.ldva.training import LdvaTraining

_ENCODED_IMAGES = {"dinov2-small": 96, "resnet18": 384}


def _context(scratch: Path, images: int, **options: Any) -> tuple[RunContext[Any], ImageSet]:
    request, cluster = Request("gzsl", "cub", **options), connect("single")
    folder, backbones = RunFolder(scratch / "run", cluster), Backbones(request.settings, 0, {})
    context = RunContext(request, request.settings, cluster, folder, Board(None), backbones)
    return context, open_target(request).take(np.arange(images))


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
    images = _context(scratch, _ENCODED_IMAGES[name])[1]
    files = [images.read(row) for row in range(len(images))]
    extractor = FeatureExtractor(name, cache_dir=scratch / "cache")

    def encode() -> None:
        shutil.rmtree(scratch / "cache", ignore_errors=True)
        extractor.extract(files, maps=True)

    return {"the default precision": (encode, len(files))}


def head(scratch: Path) -> timing.Variants:
    """The training loop itself, fed by tf.data from the cache."""
    context, images = _context(
        scratch, timing.HEAD_IMAGES, overrides={"epochs": 1, "steps_per_epoch": 1}
    )
    training, rows = LdvaTraining(context, images), np.arange(len(images))
    vectors = keras.random.normal((timing.HEAD_CLASSES, timing.HEAD_ATTRIBUTES))
    model = training.fit("start", partial(SemanticHead, vectors), rows, images.labels).model
    trainer, plan = Trainer(context, model, xla=False), training.plan(rows, images.labels, 5000)
    dataset, _ = trainer.dataset("timed", plan, training.assemble(images.labels), range(1))
    return {"float32": (partial(trainer.run, iter(dataset), 50), 50 * timing.HEAD_BATCH_SIZE)}


def serving(scratch: Path, export: str) -> timing.Variants:
    images = _context(scratch, timing.BATCH_SIZE)[1]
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
