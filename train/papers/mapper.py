"""Applies a function to rows of a data set, spread over all replicas."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from input_pipelines import batches
from input_pipelines.loaders import Loader
from keras_attr.features.stored import Arrays, joined
from train.papers.cluster import Cluster


class Mapper:
    """Every worker gets every row's result, once and in order."""

    def __init__(
        self,
        cluster: Cluster,
        function: Callable[[Any], dict[str, Any]],
        load: Loader,
        replica_batch_size: int,
        xla: bool = False,
    ) -> None:
        strategy = self._strategy = cluster.strategy
        self._load = load
        self._batch_size = replica_batch_size * cluster.replicas
        # Compiled code is tied to one device, and cannot read the other replicas' weights.
        compiled = xla and cluster.replicas == 1
        forward = tf.function(function, jit_compile=True, autograph=False) if compiled else function

        @tf.function(autograph=False)
        def step(batch: Any) -> Any:
            outputs = strategy.run(forward, (batch,))
            # One by one: given a dict, TensorFlow gathers the first replica's share alone.
            return {name: cluster.gather(value) for name, value in outputs.items()}

        self._step = step

    def stream(self, rows: np.ndarray) -> Iterator[Arrays]:
        plan = batches.in_order(rows, self._batch_size)
        loaded = iter(batches.distribute(self._strategy, plan, lambda batch, _: self._load(batch)))
        for start in range(0, len(rows), self._batch_size):
            outputs = self._step(next(loaded))
            yield {name: value.numpy()[: len(rows) - start] for name, value in outputs.items()}

    def __call__(self, rows: np.ndarray) -> Arrays:
        return joined(list(self.stream(rows)))
