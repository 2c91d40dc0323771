"""Runs a frozen backbone with TensorFlow."""

import collections
import concurrent.futures
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from keras_attr._types import Tensor
from keras_attr.backbones import Backbone
from keras_attr.backbones.folding import fold_batch_norm
from keras_attr.features import hardware
from keras_attr.features.cache import FeatureCache, features_folder
from keras_attr.features.filling import Arrays


class TensorFlowEngine:
    def __init__(self, backbone: Backbone, xla: str) -> None:
        self.backbone = backbone
        self.batch_size = 64 if hardware.has_gpu() else 8
        self._xla = hardware.use_xla(xla, pays_on_cpu=backbone.is_transformer)

    def cache(self, cache_dir: Path, keep: tuple[str, ...]) -> FeatureCache:
        """Under a key of all that decides the features."""
        size = self.backbone.image_size
        shapes = self.backbone.compute_output_shape((1, size, size, 3))
        narrow = any(layer.compute_dtype == "bfloat16" for layer in self.backbone.network.layers)
        key = (self.backbone.fingerprint()[:24], "mixed_bfloat16" if narrow else "float32", *keep)
        layout = {name: (tuple(shapes[name][1:]), "float16") for name in keep}
        return FeatureCache(features_folder(cache_dir, *key), layout)

    def forward_pass(self) -> Callable[[Tensor], dict[str, Tensor]]:
        folded = fold_batch_norm(self.backbone)

        def forward(pixels: Tensor) -> dict[str, Tensor]:
            features = folded(pixels, training=False)
            return {name: tf.saturate_cast(value, tf.float16) for name, value in features.items()}

        return forward

    @functools.cached_property
    def _compiled(self) -> Callable[[Tensor], dict[str, Tensor]]:
        return tf.function(self.forward_pass(), jit_compile=self._xla, autograph=False)

    def stream(
        self, pixels: Callable[[int], np.ndarray], rows: Sequence[int], keep: tuple[str, ...]
    ) -> Iterator[Arrays]:
        for batch in _decoded_ahead(pixels, rows, self.batch_size):
            # One batch size, so that the function is compiled once.
            features = self._compiled(np.resize(batch, (self.batch_size, *batch.shape[1:])))
            yield {name: features[name].numpy()[: len(batch)] for name in keep}


def _decoded_ahead(
    pixels: Callable[[int], np.ndarray], rows: Sequence[int], batch_size: int
) -> Iterator[np.ndarray]:
    """Decodes on every core, one batch ahead of the backbone."""
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        pending = collections.deque[Iterator[np.ndarray]]()
        for start in range(0, len(rows), batch_size):
            pending.append(pool.map(pixels, rows[start : start + batch_size]))
            if len(pending) > 1:
                yield np.stack(list(pending.popleft()))
        for batch in pending:
            yield np.stack(list(batch))
