"""Domain adaptation on pseudo-labels."""

from typing import Any

import keras
from keras import ops

from keras_attr._replicas import share_of_mean
from keras_attr._types import Tensor
from keras_attr.models.ldva import LDVA
from keras_attr.models.tracked import TrackedModel


class SelfTraining(TrackedModel):
    """Trains a compiled `LDVA` on Eq. 11: source labels, and its own guesses on the target.

    A batch is a dict: `source` and its `labels`; `target`, which is labelled by the model; and
    `distorted_target`, the same images as they are trained on. Nothing pushes the guesses towards
    any class shares. Save `model`, not this wrapper.

    Args:
        model: trained on the source.
        threshold: the probability from which a guess counts; 0 keeps them all.
    """

    def __init__(self, model: LDVA, threshold: float = 0.0, **kwargs: Any) -> None:
        super().__init__(("confident",), **kwargs)
        self.model = model
        self.threshold = threshold
        self.built = True

    @property
    def metrics(self) -> list[keras.Metric]:
        return [*self.model.metrics, self.trackers[1]]

    def call(self, inputs: Any) -> Tensor:
        return self.model(inputs)

    def train_step(self, data: dict[str, Any]) -> dict[str, Tensor]:
        probabilities = ops.softmax(self.model(data["target"]) * self.model.head.scale)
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
        return self._report({"confident": share_of_mean(confident)}) | logs
