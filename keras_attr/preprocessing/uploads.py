"""Decodes untrusted bytes with stock TensorFlow ops, for the SavedModel."""

import tensorflow as tf

from keras_attr._types import Tensor
from keras_attr.preprocessing.resizing import MAX_PIXELS, MAX_SERVED_BYTES, resize


def decode_batch(image_bytes: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """String `[N]` to uint8 `[N, size, size, 3]` and `valid` bool `[N]`; invalid ones are black."""
    count = tf.shape(image_bytes, out_type=tf.int64)[0]
    # tf.data is the only place where a graph can survive a decoder's error. The spare last
    # element keeps the batch from being empty when nothing decodes.
    spare = tf.data.Dataset.from_tensors((count, tf.zeros((size, size, 3), tf.uint8)))
    decoded = (
        tf.data.Dataset.from_tensor_slices((tf.range(count), image_bytes))
        .filter(lambda _, encoded: _within_limits(encoded))
        .map(lambda row, encoded: (row, resize(_decode(encoded), size)))
        .ignore_errors()
        .concatenate(spare)
        .batch(count + 1)
    )
    options = tf.data.Options()
    # Optimising the pipeline would cost more than running it, on every request.
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    rows, pixels = decoded.with_options(options).get_single_element()
    rows = rows[:, None]
    valid = tf.scatter_nd(rows, tf.ones_like(rows[:, 0]), [count + 1]) > 0
    placed = tf.scatter_nd(rows, tf.cast(pixels, tf.int32), [count + 1, size, size, 3])
    return tf.ensure_shape(tf.cast(placed[:-1], tf.uint8), (None, size, size, 3)), valid[:-1]


def _starts(encoded: Tensor, magic: bytes, at: int = 0) -> Tensor:
    return tf.strings.substr(encoded, at, len(magic)) == magic


def _within_limits(encoded: Tensor) -> Tensor:
    """Reads the size from the header alone. An unknown format has no pixels."""
    length = tf.strings.length(encoded)
    header = tf.cast(tf.io.decode_raw(encoded, tf.uint8, fixed_length=32), tf.int64)
    padded = tf.strings.join([tf.strings.substr(encoded, 0, 32), b" " * 32])

    def number(*positions: int) -> Tensor:
        """The bytes at `positions`, most significant first."""
        return sum(header[at] * 256**power for power, at in enumerate(reversed(positions)))

    def area(width: Tensor, height: Tensor) -> Tensor:
        return tf.cast(width, tf.float64) * tf.cast(height, tf.float64)

    lossless = number(24, 23, 22, 21)
    bmp_height = number(25, 24, 23, 22)
    areas = [
        (b"\x89PNG", 0, area(number(16, 17, 18, 19), number(20, 21, 22, 23))),
        (b"GIF8", 0, area(number(7, 6), number(9, 8))),
        # A top-down BMP has a negative height.
        (b"BM", 0, area(number(21, 20, 19, 18), tf.minimum(bmp_height, 2**32 - bmp_height))),
        (b"WEBPVP8 ", 8, area(number(27, 26) % 2**14, number(29, 28) % 2**14)),
        (b"WEBPVP8L", 8, area(lossless % 2**14 + 1, lossless // 2**14 % 2**14 + 1)),
        (b"WEBPVP8X", 8, area(number(26, 25, 24) + 1, number(29, 28, 27) + 1)),
    ]
    pixels = tf.cond(
        _starts(padded, b"\xff\xd8\xff") & (length <= MAX_SERVED_BYTES),
        lambda: area(*tf.unstack(tf.image.extract_jpeg_shape(encoded), 3)[:2]),
        lambda: sum(tf.cast(_starts(padded, magic, at), tf.float64) * n for magic, at, n in areas),
    )
    return (pixels > 0) & (pixels <= MAX_PIXELS) & (length <= MAX_SERVED_BYTES)


def _decode(encoded: Tensor) -> Tensor:
    def other() -> Tensor:
        # Asked for four channels, TensorFlow makes a PNG with a small palette transparent.
        pixels = tf.io.decode_image(encoded, channels=0, expand_animations=False)
        channels = tf.shape(pixels)[-1]
        colour = tf.gather(pixels, tf.range(3) * tf.cast(channels >= 3, tf.int32), axis=-1)
        alpha = tf.where(channels % 2 == 0, tf.cast(pixels[..., -1:], tf.float32) / 255, 1.0)
        return tf.cast(tf.round(tf.cast(colour, tf.float32) * alpha + 255 * (1 - alpha)), tf.uint8)

    pixels = tf.cond(
        _starts(encoded, b"\xff\xd8\xff"),
        # The accurate transform is the one that Pillow uses.
        lambda: tf.io.decode_jpeg(encoded, channels=3, dct_method="INTEGER_ACCURATE"),
        other,
    )
    return tf.ensure_shape(pixels, (None, None, 3))
