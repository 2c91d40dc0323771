"""What every stage of a run has to hand."""

import contextlib
import dataclasses
import functools
import hashlib
import sys
import time
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tqdm import tqdm

from keras_attr.backbones import Backbone, load_backbone
from keras_attr.backbones.catalogue import PRESETS
from train.engine import hardware
from train.engine.cluster import Cluster
from train.experiment.request import Request
from train.experiment.run_folder import RunFolder
from train.reporting.board import Board


@dataclasses.dataclass
class Job:
    request: Request
    cluster: Cluster
    folder: RunFolder
    board: Board
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)

    @property
    def recipe(self) -> Any:
        return self.request.settings

    @property
    def dtype(self) -> str:
        """The backbone's policy. Heads are small, and stay in float32."""
        return "mixed_bfloat16" if hardware.precision(self.recipe) == "bfloat16" else "float32"

    def seed(self, *names: object) -> int:
        """Randomness comes from the run's seed and a name, and never from what ran before."""
        digest = hashlib.sha256(repr((self.request.seed, *names)).encode()).digest()
        return int.from_bytes(digest[:4]) >> 2

    def rng(self, *names: object) -> np.random.Generator:
        return np.random.default_rng(self.seed(*names))

    def new_backbone(self, dtype: str | None = None) -> Backbone:
        """The recipe's backbone, with the same starting weights every time."""
        keras.utils.set_random_seed(self.seed("backbone"))
        recipe = self.recipe
        return load_backbone(
            recipe.backbone,
            recipe.image_size,
            weights=recipe.weights,
            grey=recipe.grey,
            two_stages=recipe.two_stages,
            dtype=dtype or self.dtype,
        )

    def frozen_backbone(self, dtype: str) -> Backbone:
        recipe = self.recipe
        if recipe.backbone in PRESETS and recipe.weights == "pretrained":
            strategy = tf.distribute.get_strategy()
            return _shared_backbone(
                recipe.backbone, recipe.image_size, recipe.two_stages, dtype, strategy
            )
        backbone = self.new_backbone(dtype)
        backbone.trainable = False
        return backbone

    def export_backbone(self, trained: Backbone | None) -> Backbone:
        """A float32 backbone that belongs to no strategy."""
        if trained is None or not trained.trainable:
            return self.frozen_backbone("float32")
        backbone = self.new_backbone("float32")
        # By layer, since freezing a layer changes the order of a model's weights.
        for copy, layer in zip(backbone.network.layers, trained.network.layers, strict=True):
            copy.set_weights(layer.get_weights())
        return backbone

    def steps_per_epoch(self, examples: int, batch_size: int | None = None) -> int:
        one_pass = -(-examples // (batch_size or self.recipe.batch_size))
        return self.recipe.steps_per_epoch or max(one_pass, self.recipe.min_steps_per_epoch)

    @contextlib.contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        """Adds the block's time to the stage's, less that of any stage within it."""
        start, booked = time.monotonic(), sum(self.seconds.values())
        yield
        own = time.monotonic() - start - (sum(self.seconds.values()) - booked)
        self.seconds[stage] = self.seconds.get(stage, 0) + own

    def progress(self, stage: str, total: int, unit: str, done: int = 0) -> tqdm:
        interval = 0.2 if sys.stderr.isatty() else 30
        return tqdm(
            desc=stage,
            total=total,
            initial=done,
            unit=unit,
            mininterval=interval,
            maxinterval=60,
            disable=not self.cluster.is_chief,
        )


@functools.lru_cache(maxsize=2)
def _shared_backbone(
    name: str, image_size: int, two_stages: bool, dtype: str, _strategy: object
) -> Backbone:
    """A study makes a hundred short runs in one process, and loading would be most of each."""
    backbone = load_backbone(name, image_size, two_stages=two_stages, dtype=dtype)
    backbone.trainable = False
    return backbone
