"""A model that owns its training step, and reports each of its loss terms."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf
from keras import ops

from keras_attr._replicas import replica_count, sum_over_replicas
from keras_attr._types import Tensor


class Optimized(NamedTuple):
    optimizer: keras.Optimizer
    weights: list[keras.Variable]


def apply_gradients(optimizer: Any, gradients: list[Tensor], weights: list[keras.Variable]) -> None:
    if not weights:
        return
    if isinstance(optimizer, keras.optimizers.LossScaleOptimizer) and replica_count() > 1:
        # Keras looks for an overflow on one replica, so each must see those of the others.
        zero_or_nan = sum_over_replicas(sum(ops.sum(0 * g) for g in gradients if g is not None))
        gradients = [g if g is None else g + zero_or_nan for g in gradients]
    optimizer.apply(gradients, weights)


class TrackedModel(keras.Model):
    def __init__(self, terms: Sequence[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.trackers = [keras.metrics.Mean(name=name) for name in ("loss", *terms)]

    @property
    def metrics(self) -> list[keras.Metric]:
        """The loss, then those from `compile`, and then the loss's terms."""
        names = {tracker.name for tracker in self.trackers}
        compiled = [metric for metric in super().metrics if metric.name not in names]
        return [self.trackers[0], *compiled, *self.trackers[1:]]

    def optimized(self) -> dict[str, Optimized]:
        """By name, each optimiser that a training step uses, with the weights that it moves."""
        return {"optimizer": Optimized(self.optimizer, self.trainable_weights)}

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        if y is None and kwargs.get("sample_weight") is not None:
            raise ValueError("Keras drops sample_weight unless the labels are given as y.")
        return super().fit(x, y, *args, **kwargs)

    def _gradients(self, tape: tf.GradientTape, loss: Tensor, weights: Any, **options: Any) -> Any:
        """Of the loss times the optimiser's loss scale, which is 1 unless in float16."""
        return tape.gradient(loss, weights, self.optimizer.scale_loss(ops.ones(())), **options)

    def _compiled_loss(self, labels: Tensor, outputs: Tensor, weights: Tensor | None) -> Tensor:
        """This replica's share of the `loss` from `compile`, without the layers' penalties."""
        total = keras.Model.compute_loss(self, None, labels, outputs, weights)
        return total - sum(self.losses) / replica_count()

    def _report(self, shares: dict[str, Tensor], labels: Tensor) -> dict[str, Tensor]:
        """Takes this replica's share of each global mean, and gives the running means."""
        images = sum_over_replicas(ops.cast(ops.shape(labels)[0], "float32"))
        for tracker in self.trackers:
            if tracker.name in shares:
                tracker.update_state(shares[tracker.name] * replica_count(), images)
        return self.get_metrics_result()
