"""Runs a frozen backbone with TensorFlow."""

import collections
import concurrent.futures
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from keras_attr import parallel
from keras_attr._types import Tensor
from keras_attr.backbones import Backbone
from keras_attr.backbones.folding import fold_batch_norm
from keras_attr.features import hardware
from keras_attr.features.stored import Arrays, SelectFeatures
from keras_attr.presets import SMALLEST_BATCH


class TensorFlowEngine:
    def __init__(self, backbone: Backbone, xla: str) -> None:
        self.backbone = backbone
        self.batch_size = 64 if hardware.has_gpu() else 8
        self._xla = hardware.use_xla(xla, pays_on_cpu=backbone.is_transformer)
        self.precision = "bfloat16" if backbone.is_bfloat16 else "float32"
        self.input_shape = (backbone.image_size, backbone.image_size, 3)
        shapes = backbone.compute_output_shape((1, *self.input_shape))
        self.shapes = {name: tuple(shape[1:]) for name, shape in shapes.items()}
        if not backbone.turns:
            earlier = backbone.family.earlier_maps(backbone.network)
            self.shapes |= dict.fromkeys(earlier, self.shapes["maps"])

    def __call__(self, pixels: np.ndarray) -> Arrays:
        features = self._compiled(np.stack([pixels] * SMALLEST_BATCH))
        return {name: value.numpy()[0] for name, value in features.items()}

    def forward_pass(self) -> Callable[[Tensor], dict[str, Tensor]]:
        """From a batch of pixels to features in float16, to be traced under any strategy."""
        folded = fold_batch_norm(self.backbone)
        return lambda pixels: tf.nest.map_structure(_narrowed, folded(pixels, training=False))

    @functools.cached_property
    def _compiled(self) -> Callable[[Tensor], dict[str, Tensor]]:
        folded = fold_batch_norm(self.backbone)
        return tf.function(folded.with_earlier_maps, jit_compile=self._xla, autograph=False)

    def stream(
        self, pixels: Callable[[int], np.ndarray], rows: Sequence[int], keep: SelectFeatures
    ) -> Iterator[Arrays]:
        for batch in _decoded_ahead(pixels, rows, self.batch_size):
            # One batch size, so that the function is compiled once.
            features = self._compiled(np.resize(batch, (self.batch_size, *batch.shape[1:])))
            arrays = {name: values.numpy()[: len(batch)] for name, values in features.items()}
            yield keep(arrays, batch)


def _narrowed(values: Tensor) -> Tensor:
    return tf.saturate_cast(values, tf.float16)


def _decoded_ahead(
    pixels: Callable[[int], np.ndarray], rows: Sequence[int], batch_size: int
) -> Iterator[np.ndarray]:
    """Decodes on every core, one batch ahead of the backbone."""
    with concurrent.futures.ThreadPoolExecutor(parallel.worker_count()) as pool:
        pending = collections.deque[Iterator[np.ndarray]]()
        for start in range(0, len(rows), batch_size):
            pending.append(pool.map(pixels, rows[start : start + batch_size]))
            if len(pending) > 1:
                yield np.stack(list(pending.popleft()))
        for batch in pending:
            yield np.stack(list(batch))
