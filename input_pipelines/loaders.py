"""Loaders turn a batch of row numbers into model inputs, inside tf.data."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from input_pipelines.image_set import ImageSet
from keras_attr import parallel
from keras_attr.features.cache import FeatureCache

Loader = Callable[[Any], Any]

_IN_MEMORY_BYTES = 384 * 2**20


def decoding(
    images: ImageSet,
    decode: Callable[..., np.ndarray],
    resize: Callable[[Any, int], Any],
    size: int,
) -> Loader:
    """Decodes the files afresh, giving uint8 `[N, size, size, 3]`."""

    def load_one(row: Any) -> Any:
        pixels = tf.numpy_function(
            lambda index: decode(images.read(int(index)), levels=images.levels),
            [row],
            tf.uint8,
            stateful=False,
        )
        return resize(tf.ensure_shape(pixels, (None, None, 3)), size)

    signature = tf.TensorSpec((size, size, 3), tf.uint8)

    def load(rows: Any) -> Any:
        # One image a core, or decoding would starve a GPU. Only a graph can do that.
        at_once = 1 if tf.executing_eagerly() else parallel.worker_count()
        return tf.map_fn(load_one, rows, fn_output_signature=signature, parallel_iterations=at_once)

    return load


def cached(images: ImageSet, cache: FeatureCache) -> Loader:
    """Gives a dict of the cache's arrays: from memory when they are few, else from disk."""
    if len(images) * cache.row_bytes <= _IN_MEMORY_BYTES:
        with tf.device("CPU"):
            tensors = {name: tf.constant(a) for name, a in cache.read(images.digests).items()}
        return lambda rows: {name: tf.gather(tensor, rows) for name, tensor in tensors.items()}

    def load(rows: Any) -> dict[str, Any]:
        arrays = tf.numpy_function(
            lambda indices: list(cache.read(images.digests[indices]).values()),
            [rows],
            [tf.as_dtype(dtype) for _, dtype in cache.layout.values()],
            stateful=False,
        )
        return {
            name: tf.ensure_shape(array, (rows.shape[0], *shape))
            for array, (name, (shape, _)) in zip(
                tf.nest.flatten(arrays), cache.layout.items(), strict=True
            )
        }

    return load


def column(values: np.ndarray) -> Loader:
    """Gives the rows of an array, such as the labels."""
    with tf.device("CPU"):
        tensor = tf.constant(values)
    return lambda rows: tf.gather(tensor, rows)
