"""Builds and trains an LDVA model from a recipe, for all three of its tasks."""

import dataclasses
import logging
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from input_pipelines import batches, loaders
from input_pipelines.augmentation import DISTORTIONS, distort
from input_pipelines.image_set import ImageSet
from keras_attr.backbones import Backbone
from keras_attr.layers import ClassHead, PartEncoder
from keras_attr.metrics import part_centroids, part_overlap
from keras_attr.models import LDVA
from train.engine import hardware
from train.engine.callbacks import Measure
from train.engine.inputs import Inputs, decoded, feature_inputs, pixel_inputs
from train.engine.loop import Plan, Trainer
from train.engine.mapper import Arrays, Mapper, joined
from train.experiment.job import Job
from train.reporting import pictures

_LOG = logging.getLogger(__name__)
_STARTING_IMAGES = 256
_SHOWN_IMAGES = 8
_COLLAPSED_PEAK = 0.1
_COLLAPSED_OVERLAP = 0.6


@dataclasses.dataclass
class Workshop:
    """A run's images, ready to be trained on."""

    job: Job
    images: ImageSet

    def __post_init__(self) -> None:
        make = pixel_inputs if self.job.recipe.fine_tune else feature_inputs
        self.inputs: Inputs = make(self.job, self.images)

    def new_backbone(self) -> Backbone | None:
        if not self.inputs.needs_backbone:
            return None
        recipe = self.job.recipe
        with self.job.cluster.strategy.scope():
            if not recipe.fine_tune:
                return self.job.frozen_backbone(self.job.dtype)
            backbone = self.job.new_backbone()
        for layer in backbone.network.layers:
            if isinstance(layer, keras.layers.BatchNormalization):
                # Either way, replicas then compute what one device would.
                if recipe.weights == "random" or recipe.backbone == "convnet":
                    layer.synchronized = self.job.cluster.replicas > 1
                else:
                    layer.trainable = False
        return backbone

    def fit(
        self,
        stage: str,
        new_head: Callable[[], ClassHead],
        rows: np.ndarray,
        labels: np.ndarray,
        validate: Callable[["Reader"], Mapping[str, float]] | None = None,
        backbone: Backbone | None = None,
    ) -> "Reader":
        """Trains a new model on `rows`. `labels` has an entry for every image."""
        job, recipe = self.job, self.job.recipe
        with job.timed(stage):
            backbone = backbone or self.new_backbone()
            keras.utils.set_random_seed(job.seed(stage))
            with job.cluster.strategy.scope():
                model = _new_model(recipe, new_head(), backbone)
                sample = job.rng(stage, "start").permutation(rows)[:_STARTING_IMAGES]
                pieces = np.array_split(sample, -(-len(sample) // 32))
                model.adapt(
                    (self.inputs.load(tf.constant(p)) for p in pieces), seed=job.seed(stage)
                )
            steps = job.steps_per_epoch(len(rows))
            self.compile(model, recipe.learning_rate, steps * recipe.epochs)
            reader = Reader(self, model)

            def measure(epoch: int) -> dict[str, float]:
                job.board.image(stage, "parts", reader.overlays(sample), epoch + 1)
                scores = validate(reader) if validate else {}
                return {f"validation/{name}": value for name, value in scores.items()}

            self.trainer(model, model).fit(
                stage,
                self.plan(rows, labels, steps),
                self.assemble(labels),
                recipe.epochs,
                [Measure(measure)],
            )
        return reader

    def compile(self, model: LDVA, learning_rate: float, steps: int) -> None:
        recipe = self.job.recipe
        with self.job.cluster.strategy.scope():
            model.compile(
                new_optimizer(learning_rate, recipe.schedule, steps, recipe.weight_decay),
                new_optimizer(recipe.grouping_learning_rate, recipe.schedule, steps),
            )

    def trainer(self, stepper: keras.Model, model: LDVA) -> Trainer:
        optimizers = [model.optimizer, model.grouping_optimizer]
        return Trainer(self.job, stepper, optimizers, self.use_xla(model.backbone))

    def use_xla(self, backbone: Backbone | None) -> bool:
        return hardware.use_xla(self.job.recipe, bool(backbone and backbone.is_transformer))

    def plan(self, rows: np.ndarray, labels: np.ndarray, steps: int) -> Plan:
        recipe = self.job.recipe
        balance = labels[rows] if recipe.balance_classes else None
        return lambda rng: batches.shuffled(rows, steps, recipe.batch_size, rng, balance)

    def assemble(self, labels: np.ndarray) -> batches.Assemble:
        label_of = loaders.column(labels)
        return lambda rows, seed: (self.distorted(self.inputs.load(rows), seed), label_of(rows))

    def distorted(self, inputs: Any, seed: Any) -> Any:
        augment = self.job.recipe.augment
        return inputs if augment == "none" else distort(inputs, seed, DISTORTIONS[augment])


class Reader:
    """Runs a model over images: what it makes of each, and where it looks."""

    def __init__(self, workshop: Workshop, model: LDVA) -> None:
        self.workshop = workshop
        self.model = model
        job = workshop.job

        def read(inputs: Any) -> dict[str, Any]:
            encoded = model.encode(inputs, training=False)
            kept = {name: encoded[name] for name in ("code", "summary", "attention")}
            return kept | {"embedding": model.head.embed(encoded)}

        large = workshop.inputs.needs_backbone and job.recipe.image_size > 64
        xla = workshop.use_xla(model.backbone)
        self._mapper = Mapper(job.cluster, read, workshop.inputs.load, 16 if large else 64, xla)
        self._pixels = decoded(job, workshop.images)

    def __call__(self, rows: np.ndarray) -> Arrays:
        """`code`, `summary`, `embedding`, and the parts' `centroids`, `overlap` and `peak`."""
        parts = []
        for batch in self._mapper.stream(rows):
            attention = batch.pop("attention")
            batch["centroids"], batch["overlap"] = (
                part_centroids(attention),
                part_overlap(attention),
            )
            parts.append(batch | {"peak": attention.max(axis=(2, 3)).mean(axis=1)})
        return joined(parts)

    def overlays(self, rows: np.ndarray) -> np.ndarray:
        rows = batches.thinned(rows, _SHOWN_IMAGES)
        pixels = self._pixels(tf.constant(rows)).numpy()
        return pictures.part_sheet(pixels, self._mapper(rows)["attention"])

    def portable(self, head: ClassHead) -> LDVA:
        """A float32 copy with its backbone and the given head, outside any strategy."""
        job, trained = self.workshop.job, self.model
        model = _new_model(job.recipe, head, job.export_backbone(trained.backbone))
        model.build((None, job.recipe.image_size, job.recipe.image_size, 3))
        model.encoder.set_weights(trained.encoder.get_weights())
        return model


def part_quality(read: Arrays) -> dict[str, float]:
    overlap, peak = float(read["overlap"].mean()), float(read["peak"].mean())
    if peak < _COLLAPSED_PEAK or overlap > _COLLAPSED_OVERLAP:
        _LOG.warning(
            "The parts have collapsed: their attention peaks at %.2f, and they overlap by %.2f.",
            *(peak, overlap),
        )
    return {"part_overlap": overlap, "attention_peak": peak}


def new_optimizer(rate: float, schedule: str, steps: int, weight_decay: float = 0.0) -> Any:
    warmup = max(round(0.25 * steps), 1)
    one_cycle = keras.optimizers.schedules.CosineDecay(
        rate / 25, max(steps - warmup, 1), warmup_target=rate, warmup_steps=warmup
    )
    learning_rate = one_cycle if schedule == "one_cycle" else rate
    return keras.optimizers.Adam(learning_rate, weight_decay=weight_decay or None)


def _new_model(recipe: Any, head: ClassHead, backbone: Backbone | None) -> LDVA:
    encoder = PartEncoder(
        recipe.parts,
        recipe.prototypes,
        recipe.whole_image,
        normalize=recipe.attention_norm != "none",
        dropout=recipe.dropout,
        softmax=recipe.code_softmax,
        l2=recipe.prototype_l2,
    )
    return LDVA(
        encoder,
        head,
        backbone,
        recipe.compactness_weight,
        recipe.diversity_weight,
        recipe.diversity_margin,
        recipe.reconstruction_weight,
        recipe.alternate,
    )
