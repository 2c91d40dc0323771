"""Builds and trains an LDVA model from a recipe, for all three of its tasks."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from input_pipelines import batches, loaders
from input_pipelines.augmentation import DISTORTIONS, distort
from input_pipelines.image_set import ImageSet
from keras_attr.backbones import Backbone
from keras_attr.layers import ClassHead, ClassifierHead, PartEncoder
from keras_attr.models import LDVA
from train.papers.callbacks import Measure
from train.papers.context import TrainingContext
from train.papers.inputs import Inputs, feature_inputs, pixel_inputs
from train.papers.ldva.inference import Inference, use_xla
from train.papers.loop import Plan, Trainer
from train.papers.settings import Distortion, LdvaRecipe

_STARTING_IMAGES = 256


class LdvaTraining:
    """Trains LDVA models on rows of one set of images."""

    def __init__(
        self, context: TrainingContext[LdvaRecipe], images: ImageSet, inputs: Inputs | None = None
    ) -> None:
        self.context = context
        self.images = images
        make_inputs = pixel_inputs if context.recipe.fine_tune else feature_inputs
        self.inputs = inputs or make_inputs(context, images)

    def new_backbone(self) -> Backbone | None:
        """None where the inputs are features already."""
        if not self.inputs.needs_backbone:
            return None
        context = self.context
        with context.cluster.strategy.scope():
            if not context.recipe.fine_tune:
                return context.backbones.frozen()
            backbone = context.backbones.new()
        for layer in backbone.network.layers:
            if isinstance(layer, keras.layers.BatchNormalization):
                # Either way, replicas then compute what one device would.
                if context.recipe.starts_at_random:
                    layer.synchronized = context.cluster.replicas > 1
                else:
                    layer.trainable = False
        return backbone

    def _start(
        self,
        stage: str,
        new_head: Callable[[], ClassHead],
        rows: np.ndarray,
        backbone: Backbone | None,
    ) -> Inference:
        """An untrained model whose parts were found by clustering some of `rows`."""
        context = self.context
        backbone = backbone or self.new_backbone()
        keras.utils.set_random_seed(context.seed(stage))
        with context.cluster.strategy.scope():
            head = new_head()
            model = LDVA(new_encoder(context.recipe), head, backbone, **objective(context.recipe))
            sample = self._sample(stage, rows)
            pieces = np.array_split(sample, -(-len(sample) // 32))
            model.adapt(
                (self.inputs.load(tf.constant(p)) for p in pieces), seed=context.seed(stage)
            )
        return Inference(context, self.images, self.inputs, model)

    def fit(
        self,
        stage: str,
        new_head: Callable[[], ClassHead],
        rows: np.ndarray,
        labels: np.ndarray,
        validate: Callable[[Inference], Mapping[str, float]] | None = None,
        backbone: Backbone | None = None,
    ) -> Inference:
        """Trains a new model on `rows`. `labels` has an entry for every image."""
        context, recipe = self.context, self.context.recipe
        with context.timed(stage):
            inference = self._start(stage, new_head, rows, backbone)
            model = inference.model
            steps = recipe.steps_for(len(rows))
            self.compile(model, recipe.learning_rate, steps * recipe.epochs)

            def measure(epoch: int) -> dict[str, float]:
                if recipe.parts:
                    overlays = inference.overlays(self._sample(stage, rows))
                    context.board.image(stage, "parts", overlays, epoch + 1)
                scores = validate(inference) if validate else {}
                return {f"validation/{name}": value for name, value in scores.items()}

            Trainer(context, model, use_xla(recipe, model)).fit(
                stage,
                self.plan(rows, labels, steps),
                self.assemble(labels),
                recipe.epochs,
                [Measure(measure)],
            )
        return inference

    def with_turns(self, trained: LDVA) -> Inference:
        """`trained`, with a code that joins four views and a head that is only a placeholder."""
        assert trained.backbone
        trained.backbone.turns = True
        model = LDVA(trained.encoder, ClassifierHead(1), trained.backbone)
        return Inference(self.context, self.images, self.inputs, model)

    def compile(self, model: LDVA, learning_rate: float, steps: int) -> None:
        recipe = self.context.recipe
        with self.context.cluster.strategy.scope():
            model.compile(
                new_optimizer(learning_rate, recipe.schedule, steps, recipe.weight_decay),
                new_optimizer(recipe.grouping_learning_rate, recipe.schedule, steps),
            )

    def plan(self, rows: np.ndarray, labels: np.ndarray, steps: int) -> Plan:
        recipe = self.context.recipe
        balance = labels[rows] if recipe.balance_classes else None
        return lambda rng: batches.shuffled(rows, steps, recipe.batch_size, rng, balance)

    def assemble(self, labels: np.ndarray) -> batches.Assemble:
        label_of = loaders.column(labels)
        load = self.inputs.load
        augment = self.context.recipe.augment
        return lambda rows, seed: (distorted(load(rows), seed, augment), label_of(rows))

    def _sample(self, stage: str, rows: np.ndarray) -> np.ndarray:
        return self.context.rng(stage, "start").permutation(rows)[:_STARTING_IMAGES]


def distorted(inputs: Any, seed: Any, augment: Distortion) -> Any:
    return inputs if augment == "none" else distort(inputs, seed, DISTORTIONS[augment])


def new_optimizer(rate: float, schedule: str, steps: int, weight_decay: float = 0.0) -> Any:
    learning_rate = learning_rate_of(rate, schedule, steps)
    return keras.optimizers.Adam(learning_rate, weight_decay=weight_decay or None)


def learning_rate_of(rate: float, schedule: str, steps: int) -> Any:
    warmup = max(round(0.25 * steps), 1)
    one_cycle = keras.optimizers.schedules.CosineDecay(
        rate / 25, max(steps - warmup, 1), warmup_target=rate, warmup_steps=warmup
    )
    return one_cycle if schedule == "one_cycle" else rate


def new_encoder(recipe: LdvaRecipe) -> PartEncoder:
    return PartEncoder(
        recipe.parts,
        recipe.prototypes,
        recipe.whole_image,
        normalize=recipe.attention_norm != "none",
        dropout=recipe.dropout,
        softmax=recipe.code_softmax,
        l2=recipe.prototype_l2,
        threshold=recipe.attention_threshold,
        by_image=recipe.grouping_by_image,
        even_channels=recipe.even_channels,
    )


def objective(recipe: LdvaRecipe) -> dict[str, Any]:
    """The arguments of `LDVA` that shape its loss."""
    keys = ("compactness_weight", "diversity_weight", "diversity_margin", "reconstruction_weight")
    return {key: getattr(recipe, key) for key in (*keys, "alternate")}
