"""Reads numbers and blocks out of a scalar string. Positions and numbers are int64."""

from collections.abc import Callable

import tensorflow as tf

from keras_attr._types import Tensor

# Twice as many as the largest PNG has when it is cut into the usual 8 KiB.
_MAX_BLOCKS = 2**14


def part(encoded: Tensor, start: Tensor | int, length: Tensor | int) -> Tensor:
    """Like a slice, it is short or empty past the end."""
    start = tf.minimum(tf.cast(start, tf.int64), size(encoded))
    return tf.strings.substr(encoded, start, tf.cast(length, tf.int64))


def size(encoded: Tensor) -> Tensor:
    return tf.cast(tf.strings.length(encoded), tf.int64)


def numbers(encoded: Tensor, count: int, dtype: tf.DType = tf.uint8, big: bool = False) -> Tensor:
    """The first `count` numbers, padded with zeros. `big` puts the most significant byte first."""
    read = tf.io.decode_raw(encoded, dtype, little_endian=not big, fixed_length=count * dtype.size)
    return tf.cast(read, tf.int64)


def number(encoded: Tensor, at: int, dtype: tf.DType = tf.uint8, big: bool = False) -> Tensor:
    """Fails if the string ends before `at`."""
    field = tf.strings.substr(encoded, at, dtype.size)
    return tf.reshape(numbers(field, 1, dtype, big), ())


def only_if(accepted: Tensor, encoded: Tensor) -> Tensor:
    """Every decoder fails on an empty string, and failing is how an image is refused."""
    return tf.where(accepted, encoded, b"")


def walk(
    encoded: Tensor, start: Tensor | int, step: Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]
) -> tuple[Tensor, Tensor]:
    """The blocks of a file from `start` on, and where the walk ended. Fails on too many.

    `step(at)` gives the block at `at`, where the next begins, and whether this one is the last.
    """
    end = size(encoded)

    def advance(at: Tensor, _: Tensor, blocks: tf.TensorArray) -> tuple[Tensor, ...]:
        block, following, last = step(at)
        return following, last | (following + 8 > end), blocks.write(blocks.size(), block)

    none_yet = tf.TensorArray(tf.string, 0, dynamic_size=True, element_shape=())
    at, done, blocks = tf.while_loop(
        lambda at, done, blocks: ~done,
        advance,
        (tf.cast(start, tf.int64), False, none_yet),
        maximum_iterations=_MAX_BLOCKS,
    )
    with tf.control_dependencies([tf.Assert(done, ["too many blocks"])]):
        return tf.identity(blocks.stack()), tf.identity(at)


def first(values: Tensor, chosen: Tensor, default: object) -> Tensor:
    found = tf.gather(values, tf.reshape(tf.where(chosen), [-1]))
    return tf.concat([found, [default]], axis=0)[0]
