"""The one resizing rule, and the limits on what is decoded."""

from keras_attr._types import Tensor

MAX_PIXELS = 120_000_000
MAX_SERVED_BYTES = 64 * 2**20


def resize(pixels: Tensor, size: int) -> Tensor:
    """Squashes uint8 `[H, W, 3]` to uint8 `[size, size, 3]`; nothing is cropped."""
    import tensorflow as tf  # Looking through a folder decodes images, and does without it.

    resized = tf.image.resize(pixels, (size, size), method="bilinear", antialias=True)
    return tf.saturate_cast(tf.round(resized), tf.uint8)
