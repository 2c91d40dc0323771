"""What attention transfer and its baselines have in common."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_attr._replicas import replica_count
from keras_attr._types import Config, Shape, Tensor
from keras_attr.layers import AttributeClassifiers, SharedEmbedding
from keras_attr.layers._sublayers import inherited
from keras_attr.losses import masked_multilabel_loss
from keras_attr.models.multilabel import MultilabelModel, VariableL2
from keras_attr.models.tracked import apply_gradients

_BATCH_KEYS = ("target", "target_labels", "target_weights", "source", "source_labels")


class AttributeModel(MultilabelModel):
    """Features `[N, D]` to target attribute logits `[N, K]`, through a shared embedding.

    Labels are 1, 0, or −1 for unknown, and sample weights are `[N]` or `[N, K]`. A batch is
    `(inputs, labels)` or `(inputs, labels, weights)`. Its inputs are the target's features, or a
    dict of `target`, `source` and `source_labels`. That dict alone is a batch too, if it also has
    `target_labels` and any `target_weights`. Validation may leave out the source, whose terms are
    then 0.

    A `loss` from `compile` replaces Eq. 6 on the target. Metrics see the logits of the annotated
    cells. `l2`, the weight of a penalty on W_shared, is a variable.
    """

    trains_on_source = True

    def __init__(
        self, terms: Sequence[str], target_attributes: int, units: int, l2: float, **kwargs: Any
    ) -> None:
        super().__init__(terms, **kwargs)
        self.embedding = SharedEmbedding(units, **inherited(self))
        self.target = AttributeClassifiers(target_attributes, **inherited(self))
        self.l2 = self.add_weight((), "zeros", trainable=False)
        self.l2.assign(l2)

    def build(self, features_shape: Shape) -> None:
        self.embedding.build(_target_of(features_shape))
        self.embedding.kernel.regularizer = VariableL2(self.l2)
        for layer in self.layers:
            if isinstance(layer, AttributeClassifiers):
                layer.build((None, self.embedding.units))

    def call(self, features: Tensor) -> Tensor:
        return self._classify(self.embedding(_target_of(features)))

    def fold(self) -> tuple[np.ndarray, np.ndarray]:
        """The test-time path as one kernel `[D, K]` and one bias `[K]`."""
        kernel = self._classify(ops.convert_to_tensor(self.embedding.kernel))
        bias = self._classify(self.embedding.bias[None])[0]
        return np.asarray(kernel, np.float32), np.asarray(bias, np.float32)

    def train_step(self, data: Any) -> dict[str, Tensor]:
        batch = self._batch(data)
        if self.trains_on_source and not {"source", "source_labels"} <= batch.keys():
            raise ValueError(
                f"{type(self).__name__} trains on two domains at once. Give it inputs that are a "
                'dict of "target", "source" and "source_labels".'
            )
        with tf.GradientTape() as tape:
            terms = self._terms(batch)
            terms["loss"] += sum(self.losses) / replica_count()
        variables = self.trainable_weights
        apply_gradients(self.optimizer, self._gradients(tape, terms["loss"], variables), variables)
        self.compute_metrics(batch, None, terms["logits"])
        return self._report(terms, batch["target_labels"])

    def test_step(self, data: Any) -> dict[str, Tensor]:
        batch = self._batch(data)
        terms = self._terms(batch)
        self.compute_metrics(batch, None, terms["logits"])
        return self._report(terms, batch["target_labels"])

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None
    ) -> Tensor:
        """The target's loss alone. Under tf.distribute, Keras builds the loss by calling this."""
        return self._target_loss(self._batch((x, y, sample_weight)), y_pred)

    def compute_metrics(
        self, x: Any, y: Tensor, y_pred: Tensor, sample_weight: Tensor | None = None
    ) -> dict[str, Tensor]:
        batch = self._batch((x, y, sample_weight))
        return super().compute_metrics(
            x, batch["target_labels"], y_pred, batch.get("target_weights")
        )

    def _batch(self, data: Any) -> dict[str, Tensor]:
        """Any form of a batch as one dict. It builds the model, which `fit` leaves to the step."""
        inputs, labels, weights = keras.utils.unpack_x_y_sample_weight(data)
        batch = dict(inputs) if isinstance(inputs, dict) else {"target": inputs}
        if labels is not None:
            batch["target_labels"] = labels
        if weights is not None:
            batch["target_weights"] = weights
        if not {"target", "target_labels"} <= batch.keys() <= set(_BATCH_KEYS):
            raise ValueError(
                f"A batch needs target features and labels, and may have only {_BATCH_KEYS}. "
                f"Received: {tuple(batch)}"
            )
        if not self.built:
            self(batch["target"])
        return batch

    def _classify(self, embedding: Tensor) -> Tensor:
        """Linear and without a bias, which is what lets `fold` work."""
        return self.target(embedding)

    def _target_loss(self, data: dict[str, Tensor], logits: Tensor) -> Tensor:
        labels = data["target_labels"]
        weights = data.get("target_weights")
        if self.loss is None:
            return masked_multilabel_loss(labels, logits, weights)
        return self._compiled_loss(labels, logits, weights)

    def _terms(self, data: dict[str, Tensor]) -> dict[str, Tensor]:
        """The `loss`, each of its terms, and the target's `logits`."""
        raise NotImplementedError

    def get_config(self) -> Config:
        return super().get_config() | {
            "target_attributes": self.target.attributes,
            "units": self.embedding.units,
            "l2": float(self.l2.numpy()),
        }


def _target_of(inputs: Any) -> Any:
    return inputs["target"] if isinstance(inputs, dict) else inputs
