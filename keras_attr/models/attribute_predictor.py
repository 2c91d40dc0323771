"""The test-time path of every transfer method, and the model that fine-tuning trains."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_attr._replicas import replica_count
from keras_attr._types import Config, Tensor
from keras_attr.backbones import Backbone
from keras_attr.evaluation.policy import ReviewRule
from keras_attr.heads.details import detail_views
from keras_attr.heads.embedding import joint_summary
from keras_attr.heads.novelty import NoveltyScorer
from keras_attr.kinds.tags.head import TagAnswers, column_marks
from keras_attr.layers import PartEncoder, ViewBlend
from keras_attr.layers._norms import unit_length
from keras_attr.losses.multilabel import cell_weights, masked_multilabel_loss
from keras_attr.models.multilabel import MultilabelModel, VariableL2
from keras_attr.models.reading import detailed, feature_shapes, read
from keras_attr.models.tracked import apply_gradients


@keras.saving.register_keras_serializable(package="keras_attr")
class AttributePredictor(MultilabelModel):
    """Pixels to attribute probabilities `[N, K]`: a backbone and one matrix.

    With several `members` it averages their probabilities. Fitting it on (pixels, labels) or
    (pixels, labels, weights) fine-tunes the backbone with the masked loss; batch norm keeps its
    statistics, because scarce labels make small batches. `l2` is a variable that weights a penalty
    on the matrix. A `loss` and metrics from `compile` see the probabilities.

    For tags from words, `reader` is a SigLIP whose summary is joined to the backbone's. If the
    backbone is a SigLIP itself, `unit_summary` makes the matrix give cosines.

    A run's model has `anchors`, that many vectors which tell an unknown image. It then also has
    each tag's calibration and threshold, as `TagAnswers` describes them.

    With an `encoder` for the parts and a `blend`, the matrix meets all of an image's views, and
    `unit_summary` appends the reading. `columns` has each attribute's label column, if an image has
    just one attribute of each.

    >>> model = AttributePredictor(load_backbone("convnet", 16), ["red", "striped"])
    >>> model(np.zeros((1, 16, 16, 3))).numpy().tolist()
    [[0.5, 0.5]]
    """

    def __init__(
        self,
        backbone: Backbone,
        attribute_names: Sequence[str],
        members: int = 1,
        *,
        reader: Backbone | None = None,
        unit_summary: bool = False,
        anchors: int = 0,
        encoder: PartEncoder | None = None,
        blend: ViewBlend | None = None,
        columns: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__((), **kwargs)
        self.backbone = backbone
        self.attribute_names = list(attribute_names)
        self.members = members
        self.reader = reader
        self.unit_summary = unit_summary
        shapes = feature_shapes(backbone, reader)
        width = sum(shape[-1] or 0 for name, shape in shapes.items() if name != "maps")
        self.encoder = encoder
        self.blend = blend
        self.columns = list(columns)
        if encoder and not encoder.built:
            encoder.build(shapes)
        reading = shapes["reading" if reader else "summary"][-1] or 0
        embedded = blend.width + reading * unit_summary if blend else width
        self.kernel = self.add_weight(
            (members, embedded, len(attribute_names)), "zeros", autocast=False
        )
        self.bias = self.add_weight((members, len(attribute_names)), "zeros", autocast=False)
        self.l2 = self.add_weight((), "zeros", trainable=False)
        self.kernel.regularizer = VariableL2(self.l2)
        self.anchors = anchors
        by_tag = [(len(attribute_names),)] * 3
        self.finish = [
            self.add_weight(shape, "zeros", trainable=False, autocast=False)
            for shape in ([*by_tag, (anchors, width), (1,)] if anchors else [])
        ]
        self.built = True

    def set_members(self, folded: Sequence[tuple[np.ndarray, np.ndarray]]) -> None:
        """Takes each member's kernel `[D, K]` and bias `[K]`."""
        self.kernel.assign(np.stack([kernel for kernel, _ in folded]))
        self.bias.assign(np.stack([bias for _, bias in folded]))

    def member_logits(self, summary: Tensor) -> Tensor:
        return ops.einsum("nd,edk->nek", summary, self.kernel) + self.bias

    def answer(self, inputs: Any) -> dict[str, Tensor]:
        """From pixels or a dict of features: `code`, `scores` and `probabilities`, and with
        anchors `present`, `unknown` and `unknown_score`.
        """
        code, summary = (ops.cast(vector, "float32") for vector in self._embedded(inputs))
        if self.anchors:
            slopes, offsets, thresholds, anchors, least = (w.value for w in self.finish)
            by_tag = self.kernel.value, self.bias[:, None], slopes, offsets, thresholds
            marks = column_marks(self.columns) if self.columns else None
            answers = TagAnswers(
                *by_tag, NoveltyScorer(anchors, least), ReviewRule(0.0, 0.0), marks
            )
            found = answers({"embedding": code, "summary": summary}, ops)
            return {"code": code} | {
                name: value for name, value in found.items() if name != "review"
            }
        logits = self.member_logits(code)
        return {
            "code": code,
            "scores": ops.mean(logits, axis=1),
            "probabilities": ops.mean(ops.sigmoid(logits), axis=1),
        }

    def call(self, pixels: Tensor) -> Tensor:
        return self.answer(pixels)["probabilities"]

    def _embedded(self, inputs: Any) -> tuple[Tensor, Tensor]:
        """What the matrix meets, and the summary."""
        if self.blend:
            features = detailed(self.backbone, inputs)
        else:
            features = inputs if isinstance(inputs, dict) else self.backbone(inputs, training=False)
        if not isinstance(inputs, dict):
            features = features | read(self.reader, inputs)
        summary = reading = features["summary"]
        if self.reader:
            reading = features["reading"]
            summary = joint_summary(summary, reading, ops)
        if not (self.blend and self.encoder):
            return unit_length(summary) if self.unit_summary else summary, summary
        views = detail_views(features, ops) | {
            "code": self.encoder(features, add_losses=False)["code"],
            "summary": summary,
            "backbone": features["summary"],
            "reading": reading,
        }
        pieces = [self.blend({view: views[view] for view in self.blend.widths})]
        return ops.concatenate(pieces + [unit_length(reading)] * self.unit_summary, -1), summary

    def train_step(self, data: tuple[Tensor, ...]) -> dict[str, Tensor]:
        with tf.GradientTape() as tape:
            loss = self._loss(data) + sum(self.losses) / replica_count()
        variables = self.trainable_weights
        gradients = self._gradients(tape, loss, variables, unconnected_gradients="zero")
        apply_gradients(self.optimizer, gradients, variables)
        return self._report({"loss": loss}, data[1])

    def test_step(self, data: tuple[Tensor, ...]) -> dict[str, Tensor]:
        return self._report({"loss": self._loss(data)}, data[1])

    def _loss(self, data: tuple[Tensor, ...]) -> Tensor:
        """This replica's share. It updates the metrics too."""
        pixels, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        if labels is None:
            raise ValueError("AttributePredictor trains on (pixels, labels). Received no labels.")
        answer = self.answer(pixels)
        self.compute_metrics(pixels, labels, answer["probabilities"], weights)
        if self.loss is not None:
            return self._compiled_loss(labels, answer["probabilities"], weights)
        weights = cell_weights(labels, weights)[:, None]
        labels = ops.repeat(labels[:, None], self.members, axis=1)
        return masked_multilabel_loss(labels, self.member_logits(answer["code"]), weights)

    def get_config(self) -> Config:
        return super().get_config() | {
            "backbone": keras.saving.serialize_keras_object(self.backbone),
            "attribute_names": self.attribute_names,
            "members": self.members,
            "reader": keras.saving.serialize_keras_object(self.reader),
            "unit_summary": self.unit_summary,
            "anchors": self.anchors,
            "encoder": keras.saving.serialize_keras_object(self.encoder),
            "blend": keras.saving.serialize_keras_object(self.blend),
            "columns": self.columns,
        }

    @classmethod
    def from_config(cls, config: Config) -> "AttributePredictor":
        return cls(**keras.saving.deserialize_keras_object(config))
