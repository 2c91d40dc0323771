"""The rule of `contrast.py`, for 16 bits."""

import tensorflow as tf

from keras_attr._types import Tensor
from keras_attr.preprocessing.contrast import (
    FULL_16_BITS,
    NARROW_SHARE,
    OUTLIER_ONE_IN,
    WIDENED_STEP,
)


def to_8_bits(values: Tensor) -> Tensor:
    """uint16 of any shape to uint8."""
    values, levels = tf.cast(values, tf.int32), tf.range(FULL_16_BITS)
    counts = tf.raw_ops.Bincount(arr=values, size=FULL_16_BITS, weights=tf.zeros(0, tf.int32))
    count = tf.size(values)
    outliers = count // OUTLIER_ONE_IN
    ranks = tf.stack([0, outliers, count - 1 - outliers, count - 1])
    least, low, high, most = tf.unstack(tf.searchsorted(tf.cumsum(counts), ranks, "right"), 4)
    low, span = tf.unstack(tf.where(low == high, [least, most - least], [low, high - low]))

    widened = tf.reduce_all((counts == 0) | (levels % WIDENED_STEP == 0))
    keeps_scale = widened | (span == 0) | (span > int(NARROW_SHARE * FULL_16_BITS))
    black, span = tf.unstack(tf.where(keeps_scale, [0, FULL_16_BITS], [low, span]))
    return tf.gather(tf.saturate_cast((levels - black) * 256 // span, tf.uint8), values)
