"""Reads a file's blocks from a scalar string, and turns the picture upright by them.

Positions and numbers are int64. The steps and patterns are those of `metadata.py`.
"""

from collections.abc import Callable

import tensorflow as tf

from keras_attr._types import Tensor
from keras_attr.preprocessing import metadata

# Twice as many as the largest PNG has when it is cut into the usual 8 KiB.
_MAX_BLOCKS = 2**14

# For each orientation: whether to swap the axes, and then whether to reverse rows and columns.
_MOVES = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


def part(encoded: Tensor, start: Tensor | int, length: Tensor | int) -> Tensor:
    """Slices the string. Past its end, the result is short or empty."""
    start = tf.minimum(tf.cast(start, tf.int64), size(encoded))
    return tf.strings.substr(encoded, start, tf.cast(length, tf.int64))


def size(encoded: Tensor) -> Tensor:
    return tf.cast(tf.strings.length(encoded), tf.int64)


def numbers(encoded: Tensor, count: int, dtype: tf.DType = tf.uint8, big: bool = False) -> Tensor:
    """The first `count` numbers, padded with zeros. `big` puts the most significant byte first."""
    read = tf.io.decode_raw(encoded, dtype, little_endian=not big, fixed_length=count * dtype.size)
    return tf.cast(read, tf.int64)


def number(encoded: Tensor, offset: int, dtype: tf.DType = tf.uint8, big: bool = False) -> Tensor:
    """Reads one number, and fails if the string ends before `offset`."""
    field = tf.strings.substr(encoded, offset, dtype.size)
    return tf.reshape(numbers(field, 1, dtype, big), ())


def only_if(accepted: Tensor, encoded: Tensor) -> Tensor:
    """Empties the string unless it is `accepted`, which makes every decoder refuse it."""
    return tf.where(accepted, encoded, b"")


def walk(
    encoded: Tensor, start: Tensor | int, step: Callable[[Tensor], tuple[Tensor, Tensor, Tensor]]
) -> tuple[Tensor, Tensor]:
    """The blocks of a file from `start` on, and where the walk ended. Fails on too many.

    `step(offset)` gives the block there, where the next begins, and whether this one is the last.
    """
    end = size(encoded)

    def advance(offset: Tensor, _: Tensor, blocks: tf.TensorArray) -> tuple[Tensor, ...]:
        block, following, last = step(offset)
        return following, last | (following + 8 > end), blocks.write(blocks.size(), block)

    none_yet = tf.TensorArray(tf.string, 0, dynamic_size=True, element_shape=())
    offset, done, blocks = tf.while_loop(
        lambda offset, done, blocks: ~done,
        advance,
        (tf.cast(start, tf.int64), False, none_yet),
        maximum_iterations=_MAX_BLOCKS,
    )
    with tf.control_dependencies([tf.Assert(done, ["too many blocks"])]):
        return tf.identity(blocks.stack()), tf.identity(offset)


def first(values: Tensor, chosen: Tensor, default: object) -> Tensor:
    found = tf.gather(values, tf.reshape(tf.where(chosen), [-1]))
    return tf.concat([found, [default]], axis=0)[0]


def upright(pixels: Tensor, blocks: Tensor) -> Tensor:
    """`blocks` is a string vector of the file's blocks, each beginning with its name."""
    is_this = tf.constant(list(_MOVES), tf.int64) == _orientation(blocks)
    moves = tf.reduce_any(tf.constant(list(_MOVES.values())) & is_this[:, None], axis=0)
    swapped = tf.transpose(pixels, tf.where(moves[0], [1, 0, 2], [0, 1, 2]))
    return tf.reverse(swapped, tf.reshape(tf.where(moves[1:]), [-1]))


def _orientation(blocks: Tensor) -> Tensor:
    names = tf.strings.substr(blocks, 0, 32)

    def named(pattern: str) -> Tensor:
        # To RE2 a dot is a UTF-8 character, and \C is any byte.
        return first(blocks, tf.strings.regex_full_match(names, pattern + r"\C*"), b"")

    texts = _texts(tf.stack([named(metadata.HEX_EXIF_BLOCK), named(metadata.XMP_BLOCK)]))
    hexadecimal, xmp = tf.unstack(texts, 2)
    exif = tf.strings.regex_replace(named(metadata.EXIF_BLOCK), f"^{metadata.EXIF_BLOCK}", "")
    in_exif = _exif_orientation(tf.where(exif == b"", _from_hexadecimal(hexadecimal), exif))
    # The added 1 is found only where the text has no orientation of its own.
    digit = tf.strings.regex_replace(
        xmp + b"tiff:Orientation>1", rf"^\C*?{metadata.XMP_ORIENTATION}\C*", r"\1"
    )
    return tf.where(in_exif > 0, in_exif, tf.strings.to_number(digit, tf.int64))


def _texts(blocks: Tensor) -> Tensor:
    deflated = tf.strings.regex_replace(blocks, f"^{metadata.DEFLATED_BLOCK}", "")
    is_deflated = deflated != blocks
    start = tf.strings.substr(tf.where(is_deflated, deflated, b""), 0, metadata.MAX_DEFLATED_BYTES)
    texts = tf.where(is_deflated, tf.io.decode_compressed(start, "ZLIB"), blocks)
    return tf.strings.substr(texts, 0, metadata.MAX_TEXT_BYTES)


def _from_hexadecimal(text: Tensor) -> Tensor:
    digits = tf.strings.regex_replace(text, metadata.NOT_HEX, "")
    digits = tf.where(tf.strings.regex_full_match(digits, "[0-9a-fA-F]*"), digits, b"")
    codes = tf.io.decode_raw(part(digits, 0, size(digits) // 2 * 2), tf.uint8)
    codes = tf.cast(tf.reshape(codes, (-1, 2)), tf.int32)
    # The low bits of "0" to "9" are 0 to 9, and those of "a" to "f" are 1 to 6 in either case.
    values = tf.reduce_sum((codes % 16 + codes // 64 * 9) * [16, 1], axis=1)
    return tf.strings.reduce_join(tf.gather([bytes([value]) for value in range(256)], values))


def _exif_orientation(exif: Tensor) -> Tensor:
    """Reads the orientation from EXIF, or returns 0 if it has none."""
    exif = tf.strings.regex_replace(exif, r"^Exif\x00\x00", "")
    little = tf.strings.substr(exif, 0, 2) == b"II"
    of_short = tf.cast(tf.where(little, [1, 2**8], [2**8, 1]), tf.int64)
    of_long = of_short * of_short

    def joined(halves: Tensor, weights: Tensor) -> Tensor:
        return tf.reduce_sum(halves * weights, axis=-1)

    directory = joined(joined(tf.reshape(numbers(part(exif, 4, 4), 4), (2, 2)), of_short), of_long)
    table = part(exif, directory + 2, 12 * joined(numbers(part(exif, directory, 2), 2), of_short))
    whole = tf.io.decode_raw(part(table, 0, size(table) // 12 * 12), tf.uint8)
    # An entry is six shorts: the tag, its type, two of its count and two of its value.
    entries = joined(tf.reshape(tf.cast(whole, tf.int64), (-1, 6, 2)), of_short)
    tags, kinds, _, _, shorts, _ = tf.unstack(entries, axis=1)
    is_short, is_long = kinds == metadata.SHORT, kinds == metadata.LONG
    values = tf.where(is_short, shorts, joined(entries[:, 4:], of_long))
    return first(values, (tags == metadata.ORIENTATION_TAG) & (is_short | is_long), 0)
