"""LDVA: backbone, part encoder and task head, under the joint objective."""

from collections.abc import Iterable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_attr._replicas import replica_count, share_of_mean
from keras_attr._types import Config, Tensor
from keras_attr.backbones import Backbone
from keras_attr.backbones.backbone import turned_views
from keras_attr.heads.embedding import no_attention
from keras_attr.layers import ClassHead, PartEncoder
from keras_attr.layers.part_encoder import LOSS_SETTINGS
from keras_attr.losses import compactness_loss, diversity_loss, reconstruction_loss
from keras_attr.models.tracked import Optimized, TrackedModel, apply_gradients
from keras_attr.presets import SMALLEST_BATCH

_TERMS = ("task", "compactness", "diversity", "reconstruction", "accuracy")


@keras.saving.register_keras_serializable(package="keras_attr")
class LDVA(TrackedModel):
    """Class scores from attended parts, trained on Eq. 12: ℓ_part + ℓ_prob + ℓ_task.

    Inputs are pixels in 0–255, or a backbone's `{"maps", "summary"}`. Labels are integers.
    A `loss` from `compile` replaces ℓ_task, and like the metrics it sees the unscaled scores.
    Inside another model, it adds ℓ_part and ℓ_prob to that model's loss.

    >>> model = LDVA(PartEncoder(), SemanticHead(np.eye(3)), load_backbone("convnet", 16))
    >>> pixels = np.random.default_rng(0).uniform(0, 255, (6, 16, 16, 3))
    >>> model.adapt(pixels)
    >>> model.compile("adam", metrics=["sparse_top_k_categorical_accuracy"])
    >>> model.predict(pixels, verbose=0).shape
    (6, 3)

    Args:
        encoder: turns features into the code π. With `None`, the code is the backbone's summary.
        head: turns the code into class scores.
        backbone: turns pixels into features; leave it out to train on stored features.
        compactness_weight: the weight of Eq. 4.
        diversity_weight: λ, the weight of Eq. 5.
        diversity_margin: ζ.
        reconstruction_weight: the weight of Eq. 8.
        alternate: take `step_a` and then `step_b` on each batch, not one joint step.
    """

    def __init__(
        self,
        encoder: PartEncoder | None,
        head: ClassHead,
        backbone: Backbone | None = None,
        compactness_weight: float = 1.25,
        diversity_weight: float = 0.25,
        diversity_margin: float = 0.02,
        reconstruction_weight: float = 0.06,
        alternate: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(_TERMS, **kwargs)
        self.backbone = backbone
        self.encoder = encoder
        self.head = head
        self.compactness_weight = compactness_weight
        self.diversity_weight = diversity_weight
        self.diversity_margin = diversity_margin
        self.reconstruction_weight = reconstruction_weight
        self.alternate = alternate
        for name, default in LOSS_SETTINGS.items():
            if getattr(encoder, name, default) not in (default, getattr(self, name)):
                raise ValueError(f"LDVA uses its own {name}. Give it here, and not to the encoder.")
        if not kwargs.get("trainable", True):
            self.trainable = False  # The setter reaches the layers.

    def build(self, input_shape: Any) -> None:
        if not isinstance(input_shape, dict):
            # The backbone is built already, and running it takes seconds.
            input_shape = self._backbone().compute_output_shape(input_shape)
        self.call({name: ops.zeros((1, *shape[1:])) for name, shape in input_shape.items()})

    def adapt(self, dataset: Iterable[Any], images: int = 256, seed: int = 0) -> None:
        """Finds the parts' starting point in the first `images` of shuffled batches or arrays."""
        if isinstance(dataset, np.ndarray | tf.Tensor | dict):
            first = keras.tree.map_structure(lambda x: x[:images], dataset)
            dataset = tf.data.Dataset.from_tensor_slices(first).batch(32)
        batches: list[dict[str, np.ndarray]] = []
        for batch in dataset:
            inputs = keras.utils.unpack_x_y_sample_weight(batch)[0]
            batches.append({name: np.asarray(x) for name, x in self.features(inputs).items()})
            if sum(len(batch["maps"]) for batch in batches) >= images:
                break
        if not batches:
            raise ValueError("adapt needs at least one batch. Received an empty data set.")
        features = {
            name: np.concatenate([b[name] for b in batches])[:images] for name in batches[0]
        }
        if self.encoder:
            self.encoder.adapt(features, seed)
        self(keras.tree.map_structure(lambda x: x[:SMALLEST_BATCH], inputs))

    def encode(self, inputs: Any, training: bool | None = None) -> dict[str, Tensor]:
        """The `PartEncoder`'s dict, with `code` and `attention`."""
        return self._encoded(self.features(inputs, training), training)

    def call(self, inputs: Any, training: bool | None = None) -> Tensor:
        encoded = self.encode(inputs, training)
        if self.encoder:
            self.encoder.add_part_losses(encoded, self)
        return self.head(encoded)

    def compile(
        self, optimizer: Any = "adam", grouping_optimizer: Any = None, **kwargs: Any
    ) -> None:
        """`grouping_optimizer` moves G and `optimizer` all else; by default they are alike."""
        super().compile(optimizer=optimizer, **kwargs)
        self.grouping_optimizer = keras.optimizers.get(
            grouping_optimizer or keras.optimizers.serialize(self.optimizer)
        )
        scaling = keras.optimizers.LossScaleOptimizer
        if isinstance(self.optimizer, scaling) and not isinstance(self.grouping_optimizer, scaling):
            self.grouping_optimizer = scaling(self.grouping_optimizer)
        if self.built:
            self._build_optimizers()

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        # Under tf.distribute, Keras would build one optimiser for the weights of both.
        inputs = x.element_spec[0] if isinstance(getattr(x, "element_spec", 0), tuple) else x
        with self.distribute_strategy.scope():
            if all(hasattr(array, "shape") for array in keras.tree.flatten(inputs)):
                self._build_for(inputs)
            if self.built and self.compiled:
                self._build_optimizers()
        return super().fit(x, y, *args, **kwargs)

    def train_step(self, data: Any) -> dict[str, Tensor]:
        return self.step(*keras.utils.unpack_x_y_sample_weight(data))

    def step(
        self, inputs: Any, labels: Tensor, weights: Tensor | None, offsets: Tensor = 0.0
    ) -> dict[str, Tensor]:
        """One training step. `offsets` `[N, classes]` are added to the scores in the loss alone."""
        self._prepare(inputs, labels)
        if self.alternate:
            return self._step_b(inputs, labels, weights, after_step_a=True, offsets=offsets)
        with tf.GradientTape() as tape:
            terms = self._terms(self.encode(inputs, training=True), labels, weights, offsets)
        grouping, others = self._variable_groups()
        for_grouping, for_others = self._gradients(tape, terms["loss"], (grouping, others))
        # In float16, each optimiser expects a loss scale of its own.
        rescale = self.grouping_optimizer.scale_loss(1.0) / self.optimizer.scale_loss(1.0)
        apply_gradients(self.grouping_optimizer, [rescale * g for g in for_grouping], grouping)
        apply_gradients(self.optimizer, for_others, others)
        return self._report(terms, labels)

    def step_a(self, inputs: Any) -> None:
        """Moves G alone, to lower ℓ_part."""
        if not (self.encoder and self.encoder.parts and self.encoder.trainable):
            return
        maps = ops.stop_gradient(self.features(inputs)["maps"])
        with tf.GradientTape() as tape:
            attention, _ = self.encoder.attend(maps)
            loss = self.grouping_optimizer.scale_loss(self._part_terms(attention)["loss"])
        grouping, _ = self._variable_groups()
        apply_gradients(self.grouping_optimizer, tape.gradient(loss, grouping), grouping)

    def step_b(self, inputs: Any, labels: Tensor) -> dict[str, Tensor]:
        """Moves everything but G, to lower Eq. 12."""
        return self._step_b(inputs, labels, None, after_step_a=False)

    def test_step(self, data: Any) -> dict[str, Tensor]:
        inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        self._prepare(inputs, labels)
        terms = self._terms(self.encode(inputs), labels, weights, training=False)
        return self._report(terms, labels)

    def _prepare(self, inputs: Any, labels: Tensor | None) -> None:
        if labels is None:
            raise ValueError("LDVA trains on (inputs, labels). Received no labels.")
        self._build_for(inputs)

    def _build_for(self, inputs: Any) -> None:
        if not self.built:
            # By a call, without which Keras refuses to export.
            self(
                keras.tree.map_structure(
                    lambda x: ops.zeros((SMALLEST_BATCH, *x.shape[1:])), inputs
                )
            )

    def _step_b(
        self,
        inputs: Any,
        labels: Tensor,
        weights: Tensor | None,
        after_step_a: bool,
        offsets: Tensor = 0.0,
    ) -> dict[str, Tensor]:
        with tf.GradientTape() as tape:
            features = self.features(inputs, training=True)
            if after_step_a:
                # Step A leaves the backbone as it is, so one pass serves both steps.
                with tape.stop_recording():
                    self.step_a(features)
            terms = self._terms(self._encoded(features, training=True), labels, weights, offsets)
        _, others = self._variable_groups()
        apply_gradients(self.optimizer, self._gradients(tape, terms["loss"], others), others)
        return self._report(terms, labels)

    def features(self, inputs: Any, training: bool | None = None) -> dict[str, Tensor]:
        """The backbone's dict, in float32."""
        if isinstance(inputs, dict):
            return {name: ops.cast(value, "float32") for name, value in inputs.items()}
        backbone = self._backbone()
        return backbone(inputs, training=bool(training) and backbone.trainable)

    def _backbone(self) -> Backbone:
        if self.backbone is None:
            raise ValueError('Without a backbone, LDVA takes a dict of "maps" and "summary".')
        return self.backbone

    def _encoded(self, features: dict[str, Tensor], training: bool | None) -> dict[str, Tensor]:
        upright = self._one_view(features, training)
        turned = [self._one_view(view, training)["code"] for view in turned_views(features)]
        if turned:
            return upright | {"code": ops.concatenate([upright["code"], *turned], axis=-1)}
        return upright

    def _one_view(self, features: dict[str, Tensor], training: bool | None) -> dict[str, Tensor]:
        if self.encoder:
            return self.encoder(features, training=training, add_losses=False)
        summary = features["summary"]
        return {
            "code": summary,
            "attention": no_attention(features["maps"], ops),
            "part_features": summary[:, None],
            "reconstruction": summary[:, None],
            "summary": summary,
        }

    def _part_terms(self, attention: Tensor) -> dict[str, Tensor]:
        if not (self.encoder and self.encoder.parts):
            return dict.fromkeys(("loss", "compactness", "diversity"), 0.0)
        attention = ops.cast(attention, "float32")
        normalize = self.encoder.normalize
        compactness = share_of_mean(compactness_loss(attention, normalize))
        diversity = share_of_mean(diversity_loss(attention, self.diversity_margin, normalize))
        loss = self.compactness_weight * compactness + self.diversity_weight * diversity
        return {"loss": loss, "compactness": compactness, "diversity": diversity}

    def _terms(
        self,
        encoded: dict[str, Tensor],
        labels: Tensor,
        weights: Tensor | None,
        offsets: Tensor = 0.0,
        training: bool = True,
    ) -> dict[str, Tensor]:
        """This replica's share of the loss and of each of its terms. It updates the metrics too."""
        scores = self.head(encoded, training=training)
        if self.loss is None:
            losses = self.head.task_loss(labels, scores + offsets)
            by_image = 1.0 if weights is None else ops.cast(ops.reshape(weights, (-1,)), "float32")
            task = share_of_mean(losses * by_image)
        else:
            task = self._compiled_loss(labels, scores + offsets, weights)
        self.compute_metrics(None, labels, scores, weights)
        one_hot = ops.ndim(labels) == 2 and labels.shape[1] > 1
        truth = ops.argmax(labels, -1) if one_hot else ops.cast(ops.reshape(labels, (-1,)), "int32")
        error = reconstruction_loss(encoded["part_features"], encoded["reconstruction"])
        terms = self._part_terms(encoded["attention"]) | {
            "task": task,
            "reconstruction": share_of_mean(error),
            "accuracy": share_of_mean(ops.cast(ops.argmax(scores, -1) == truth, "float32")),
        }
        penalties = sum(self.losses) / replica_count()
        terms["loss"] += (
            terms["task"] + self.reconstruction_weight * terms["reconstruction"] + penalties
        )
        return terms

    def _variable_groups(self) -> tuple[list[keras.Variable], list[keras.Variable]]:
        layer = self.encoder and self.encoder.grouping
        grouping = layer.trainable_weights if layer else []
        taken = {id(weight) for weight in grouping}
        return grouping, [weight for weight in self.trainable_weights if id(weight) not in taken]

    def optimized(self) -> dict[str, Optimized]:
        grouping, others = self._variable_groups()
        return {
            "optimizer": Optimized(self.optimizer, others),
            "grouping_optimizer": Optimized(self.grouping_optimizer, grouping),
        }

    def _build_optimizers(self) -> None:
        for optimizer, variables in self.optimized().values():
            if not optimizer.built:
                optimizer.build(variables)

    def get_compile_config(self) -> Config | None:
        if not self.compiled:
            return None
        grouping_optimizer = keras.optimizers.serialize(self.grouping_optimizer)
        return super().get_compile_config() | {"grouping_optimizer": grouping_optimizer}

    def compile_from_config(self, config: Config) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))

    def get_config(self) -> Config:
        parts = {
            name: keras.saving.serialize_keras_object(getattr(self, name))
            for name in ("encoder", "head", "backbone")
        }
        return parts | super().get_config() | self.objective()

    def objective(self) -> Config:
        """The constructor's arguments that shape the loss."""
        return {name: getattr(self, name) for name in (*LOSS_SETTINGS, "alternate")}

    @classmethod
    def from_config(cls, config: Config) -> "LDVA":
        return cls(**keras.saving.deserialize_keras_object(config))
