"""Domain adaptation on pseudo-labels."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attr._replicas import share_of_mean, sum_over_replicas
from keras_attr._types import Tensor
from keras_attr.models.ldva import LDVA
from keras_attr.models.tracked import Optimized, TrackedModel

_MOMENTUM = 0.9


class SelfTraining(TrackedModel):
    """Trains a compiled `LDVA` on Eq. 11: source labels, and its own guesses on the target.

    A batch is a dict: `source` and its `labels`; `target`, which is labelled by the model; and
    `distorted_target`, the same images as they are trained on. Save `model`, not this wrapper.

    Args:
        model: trained on the source.
        threshold: the probability from which a guess counts; 0 keeps them all.
        floors: a share of the target for each class, from the source-only model's view. A model
            that trains on its own guesses learns their frequencies as a prior, so a class that
            starts out under-guessed dies out. A class whose share of recent guesses falls below
            its floor has its logit raised. Nothing asks for equal shares.
        protection: by how much, for each factor of e that it falls short.
        teacher_momentum: guess with a running average of the model's weights, which keeps this
            share of itself at each step. 0 guesses with the model as it is.
    """

    def __init__(
        self,
        model: LDVA,
        threshold: float = 0.0,
        floors: np.ndarray | None = None,
        protection: float = 3.0,
        teacher_momentum: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(("confident",), **kwargs)
        self.model = model
        self.threshold = threshold
        self.protection = protection
        classes = model.head.class_table()[0].shape[0]
        self.floors = self.add_weight((classes,), "zeros", trainable=False)
        self.shares = self.add_weight(
            (classes,), "zeros", trainable=False, aggregation="only_first_replica"
        )
        if floors is not None:
            self.floors.assign(floors)
            self.shares.assign(floors)
        self.teacher_momentum = teacher_momentum
        self.averages = [self.add_weight(w.shape, "zeros", trainable=False) for w in self._moving()]
        for average, weight in zip(self.averages, self._moving(), strict=True):
            average.assign(weight)
        self.built = True

    @property
    def metrics(self) -> list[keras.Metric]:
        return [*self.model.metrics, self.trackers[1]]

    def optimized(self) -> dict[str, Optimized]:
        return self.model.optimized()

    def call(self, inputs: Any) -> Tensor:
        return self.model(inputs)

    def train_step(self, data: dict[str, Any]) -> dict[str, Tensor]:
        averaged = list(zip(self._moving(), self.averages, strict=True))
        with keras.StatelessScope([(weight, average.value) for weight, average in averaged]):
            logits = self.model(data["target"]) * self.model.head.scale
        shortfall = ops.relu(ops.log((self.floors + 1e-6) / (self.shares + 1e-6)))
        probabilities = ops.softmax(logits + self.protection * shortfall)
        totals = sum_over_replicas(ops.sum(ops.softmax(logits), axis=0))
        self.shares.assign(_MOMENTUM * self.shares + (1 - _MOMENTUM) * totals / ops.sum(totals))
        guesses = ops.argmax(probabilities, axis=-1)
        confident = ops.cast(ops.max(probabilities, axis=-1) >= self.threshold, "float32")

        # One pass over both domains: batch norm must see in training the mixture whose
        # statistics it will use when it guesses.
        inputs = keras.tree.map_structure(
            lambda *domains: ops.concatenate([ops.cast(x, "float32") for x in domains]),
            data["source"],
            data["distorted_target"],
        )
        labels = ops.concatenate([ops.cast(data["labels"], "int32"), guesses])
        # Eq. 11 adds the two domains' means, and the model averages over both together.
        weights = 2 * ops.concatenate([ops.ones_like(data["labels"], "float32"), confident])
        logs = self.model.train_step((inputs, labels, weights))
        for weight, average in averaged:
            average.assign(weight + self.teacher_momentum * (average - weight))
        return self._report({"confident": share_of_mean(confident)}) | logs

    def _moving(self) -> list[keras.Variable]:
        """The weights that the teacher keeps an average of."""
        layers = [self.model.backbone, self.model.encoder, self.model.head]
        moving = [w for layer in layers if layer and layer.trainable for w in layer.weights]
        return moving if self.teacher_momentum else []
