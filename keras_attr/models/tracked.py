"""A model that reports each of its loss terms."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras

from keras_attr._replicas import replica_count
from keras_attr._types import Tensor


class Optimized(NamedTuple):
    optimizer: keras.Optimizer
    weights: list[keras.Variable]


class TrackedModel(keras.Model):
    def __init__(self, terms: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.trackers = [keras.metrics.Mean(name=name) for name in ("loss", *terms)]

    @property
    def metrics(self) -> list[keras.Metric]:
        return list(self.trackers)

    def optimized(self) -> dict[str, Optimized]:
        """By name, each optimiser that a training step uses, with the weights that it moves."""
        return {"optimizer": Optimized(self.optimizer, self.trainable_weights)}

    def _report(self, shares: dict[str, Tensor]) -> dict[str, Tensor]:
        """Takes this replica's share of each global mean, and gives the running means."""
        for tracker in self.trackers:
            if tracker.name in shares:
                tracker.update_state(shares[tracker.name] * replica_count())
        return {tracker.name: tracker.result() for tracker in self.trackers}
