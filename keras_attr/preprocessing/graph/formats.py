"""Decodes untrusted bytes with stock TensorFlow ops, for the SavedModel.

Each format's decoder gives the pixels that `files.decode` gives, or fails. It reads the image's
size from the header first, and also returns the blocks that may hold the orientation.
"""

import functools
from collections.abc import Callable

import tensorflow as tf
from keras import ops

from keras_attr._types import Tensor
from keras_attr.preprocessing import metadata
from keras_attr.preprocessing.contrast import (
    FULL_16_BITS,
    NARROW_SHARE,
    OUTLIER_ONE_IN,
    WIDENED_STEP,
)
from keras_attr.preprocessing.graph.blocks import (
    first,
    number,
    numbers,
    only_if,
    part,
    size,
    upright,
    walk,
)
from keras_attr.preprocessing.limits import MAX_PIXELS, MAX_SERVED_BYTES, MAX_SIDE
from keras_attr.preprocessing.pixels import NEARLY_WHITE, resize
from keras_attr.preprocessing.sizing import Sizing
from keras_attr.preprocessing.tiling import PADDING, Tiling, extent_of

Decoded = tuple[Tensor, Tensor]
Step = tuple[Tensor, Tensor, Tensor]

NO_LEVELS = (0.0, 0.0)


def decode_batch(
    image_bytes: Tensor, size: int, levels: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """String `[N]` to uint8 `[N, size, size, 3]` and `valid` bool `[N]`; invalid ones are black.

    `levels` is float32 `[2]`: the black and white of 16-bit images, unless white is no greater.
    """
    pixels, _, valid = decode_sized(image_bytes, Sizing(size), levels)
    return pixels, valid


def decode_sized(
    image_bytes: Tensor, sizing: Sizing, levels: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Gives the pixels, each upright image's width and height in float32, and `valid`."""
    levels = tf.convert_to_tensor(NO_LEVELS if levels is None else levels, tf.float32)
    count = tf.shape(image_bytes, out_type=tf.int64)[0]

    def decoded_row(row: Tensor, encoded: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        pixels = decode(encoded, levels)
        size = tf.cast(tf.gather(tf.shape(pixels), [1, 0]), tf.float32)
        if sizing.tiling:
            return row, _on_canvas(pixels, size, sizing.tiling), size
        return row, resize(pixels, sizing.side), size

    # tf.data is the only place where a graph can survive a decoder's error. The spare last
    # element keeps the batch from being empty when nothing decodes.
    spare = tf.data.Dataset.from_tensors((count, tf.zeros(sizing.shape, tf.uint8), tf.ones(2)))
    decoded = (
        tf.data.Dataset.from_tensor_slices((tf.range(count), image_bytes))
        .map(decoded_row)
        .ignore_errors()
        .concatenate(spare)
        .batch(count + 1)
    )
    options = tf.data.Options()
    # Optimising the pipeline would cost more than running it, on every request.
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    rows, pixels, sizes = decoded.with_options(options).get_single_element()
    rows = rows[:, None]
    valid = tf.scatter_nd(rows, tf.ones_like(rows[:, 0]), [count + 1]) > 0
    placed = tf.scatter_nd(rows, tf.cast(pixels, tf.int32), [count + 1, *sizing.shape])
    sizes = tf.maximum(tf.scatter_nd(rows, sizes, [count + 1, 2]), 1.0)
    pixels = tf.ensure_shape(tf.cast(placed[:-1], tf.uint8), (None, *sizing.shape))
    return pixels, tf.ensure_shape(sizes[:-1], (None, 2)), valid[:-1]


def _on_canvas(pixels: Tensor, size: Tensor, tiling: Tiling) -> Tensor:
    extent = tf.cast(extent_of(size[None], tiling.canvas, ops)[0, ::-1], tf.int32)
    resized = tf.round(tf.image.resize(pixels, extent, method="bilinear", antialias=True))
    padded = tf.image.pad_to_bounding_box(resized - PADDING, 0, 0, *tiling.canvas[::-1])
    return tf.saturate_cast(padded + PADDING, tf.uint8)


# As a function of its own, it is traced once for all signatures and sizes.
@tf.function(input_signature=[tf.TensorSpec((), tf.string), tf.TensorSpec((2,))], autograph=False)
def decode(encoded: Tensor, levels: Tensor = NO_LEVELS) -> Tensor:
    """A scalar string to upright uint8 RGB `[H, W, 3]`."""
    decoders: dict[bytes, Callable[[Tensor], Decoded]] = {
        metadata.JPEG: _jpeg,
        metadata.PNG: functools.partial(_png, levels=levels),
        b"RIFF": _webp,
        b"GIF8": _gif,
        b"BM": _bmp,
    }
    matches = tf.stack([tf.strings.substr(encoded, 0, len(magic)) == magic for magic in decoders])
    accepted = only_if(tf.reduce_any(matches) & (size(encoded) <= MAX_SERVED_BYTES), encoded)
    pixels, blocks = tf.switch_case(
        tf.argmax(matches, output_type=tf.int32),
        [functools.partial(decoder, accepted) for decoder in decoders.values()],
    )
    return tf.ensure_shape(upright(pixels, blocks), (None, None, 3))


def _jpeg(encoded: Tensor) -> Decoded:
    def step(offset: Tensor) -> Step:
        marker, length = tf.unstack(numbers(part(encoded, offset, 4), 2, tf.uint16, big=True), 2)
        length = tf.where((marker >= 0xFFC0) & (marker < 0xFFFF), length + 2, 1)
        is_application = (marker >= 0xFFE1) & (marker <= 0xFFEE)
        content = only_if(is_application, part(encoded, offset + 4, tf.maximum(length - 4, 0)))
        return content, offset + length, marker == 0xFFDA

    height, width, channels = tf.unstack(tf.image.extract_jpeg_shape(encoded, tf.int64), 3)
    blocks, _ = walk(encoded, 2, step)
    # Without Adobe's block, TensorFlow and Pillow disagree on whether CMYK is inverted.
    has_adobe = tf.reduce_any(tf.strings.substr(blocks, 0, 5) == b"Adobe")
    accepted = only_if(_fits(width, height) & ((channels != 4) | has_adobe), encoded)
    # The accurate transform is the one that Pillow uses.
    return tf.io.decode_jpeg(accepted, channels=3, dct_method="INTEGER_ACCURATE"), blocks


def _png(encoded: Tensor, levels: Tensor) -> Decoded:
    def step(offset: Tensor) -> Step:
        length = number(part(encoded, offset, 4), 0, tf.int32, big=True) % 2**32
        block = part(encoded, offset + 4, length + 4)
        return block, offset + 12 + length, tf.strings.substr(block, 0, 4) == b"IEND"

    def with_16_bits() -> Tensor:
        samples = tf.io.decode_png(accepted, channels=4, dtype=tf.uint16)
        alpha = tf.cast(tf.bitwise.right_shift(samples[..., 3:], 8), tf.uint8)
        peak = tf.reduce_max(tf.cast(samples[..., 3], tf.int32))
        is_band = (peak > 0) & (peak <= int(NARROW_SHARE * FULL_16_BITS))
        alpha = tf.where(is_band, tf.constant(255, tf.uint8), alpha)
        return tf.concat([to_8_bits(samples[..., :3], levels), alpha], axis=-1)

    blocks, _ = walk(encoded, 8, step)
    width, height = tf.unstack(numbers(part(encoded, 16, 8), 2, tf.int32, big=True), 2)
    bits, has_palette = number(encoded, 24), number(encoded, 25) == 3
    has_colour_key = tf.reduce_any(tf.strings.substr(blocks, 0, 4) == b"tRNS") & ~has_palette
    # Pillow misses the key of a grey image with fewer than 8 bits.
    accepted = only_if(_fits(width, height) & ~(has_colour_key & (bits < 8)), encoded)
    # A colour key counts only if four channels are asked for, and asking always would make an
    # image with a small palette transparent.
    pixels = tf.cond((bits == 16) | has_colour_key, with_16_bits, lambda: _as_stored(accepted))
    return _flattened(pixels), blocks


def _webp(encoded: Tensor) -> Decoded:
    def step(offset: Tensor) -> Step:
        length = number(part(encoded, offset + 4, 4), 0, tf.int32) % 2**32
        block = part(encoded, offset, 4) + part(encoded, offset + 8, length)
        return block, offset + 8 + length + length % 2, False

    kind = tf.strings.substr(encoded, 8, 8)
    is_extended, is_lossless = kind == b"WEBPVP8X", kind == b"WEBPVP8L"
    lossy = numbers(part(encoded, 26, 4), 2, tf.uint16) % 2**14
    lossless = number(encoded, 21, tf.int32) // [1, 2**14] % 2**14 + 1
    extended = tf.stack([number(encoded, offset, tf.int32) for offset in (24, 27)]) % 2**24 + 1
    sides = tf.where(is_extended, extended, tf.where(is_lossless, lossless, lossy))
    # TensorFlow 2.20 and 2.21 crash on an animation.
    is_still = (is_extended & ~_bit(number(encoded, 20), 1)) | is_lossless | (kind == b"WEBPVP8 ")
    accepted = only_if(_fits(*tf.unstack(sides, 2)) & is_still, encoded)
    return _flattened(_as_stored(accepted)), walk(accepted, 12, step)[0]


def _gif(encoded: Tensor) -> Decoded:
    def palette_size(flags: Tensor) -> Tensor:
        return tf.where(_bit(flags, 7), 2 ** (flags % 8 + 1), 0)

    def step(offset: Tensor) -> Step:
        # A run of blocks ends with a length of 0. Then comes an extension's name, or the frame.
        head = part(encoded, offset, 8)
        length, following = tf.unstack(numbers(head, 2), 2)
        starts_run = (offset == start) | (length == 0)
        last = starts_run & (following != ord("!"))
        next_offset = tf.where(starts_run, offset + 3, offset + 1 + length)
        return head, tf.where(last, offset + 1, next_offset), last

    width, height = tf.unstack(numbers(part(encoded, 6, 4), 2, tf.uint16), 2)
    shared_colours = palette_size(number(encoded, 10))
    start = 12 + 3 * shared_colours
    heads, frame_offset = walk(encoded, start, step)
    frame = part(encoded, frame_offset, 10)
    fills_screen = part(frame, 0, 9) == b",\0\0\0\0" + part(encoded, 6, 4)

    # TensorFlow paints the transparent colour black. So the extensions, one of which calls it
    # transparent, are cut out, and its pixels are those that change when it is made white.
    control = numbers(first(heads, tf.strings.substr(heads, 1, 3) == b"!\xf9\x04", b""), 8)
    has_clear, clear = _bit(control[4], 0), control[7]
    frame_colours = palette_size(number(frame, 9))
    has_clear &= clear < tf.where(frame_colours > 0, frame_colours, shared_colours)
    clear_offset = tf.where(frame_colours > 0, start + 11, 13) + 3 * clear
    bare = part(encoded, 0, start + 1) + part(encoded, frame_offset, size(encoded))
    accepted = only_if(_fits(width, height) & fills_screen, bare)

    def with_clear_as(colour: bytes) -> Tensor:
        rest = part(accepted, clear_offset + 3, size(accepted))
        return _as_stored(part(accepted, 0, clear_offset) + colour + rest)

    def with_alpha() -> Tensor:
        black, white = with_clear_as(b"\0\0\0"), with_clear_as(b"\xff\xff\xff")
        alpha = 255 * tf.cast(black[..., :1] == white[..., :1], tf.uint8)
        return tf.concat([black, alpha], axis=-1)

    return _flattened(tf.cond(has_clear, with_alpha, lambda: _as_stored(accepted))), _no_blocks()


def _bmp(encoded: Tensor) -> Decoded:
    header = numbers(tf.strings.substr(encoded, 14, 56), 14, tf.int32)
    header_size, width, height, _, compression, _, _, _, colours, *_ = tf.unstack(header, 14)
    bits = number(encoded, 28)
    has_usual_masks = (compression == 3) & tf.reduce_all(header[10:13] == [0xFF0000, 0xFF00, 0xFF])
    is_plain = (header_size >= 40) & ((compression == 0) | has_usual_masks)
    # A top-down BMP has a negative height.
    pixels = _as_stored(only_if(_fits(width, tf.abs(height)) & is_plain, encoded))

    def from_palette() -> Tensor:
        stored = part(encoded, 14 + header_size, 4 * tf.where(colours > 0, colours, 256))
        palette = tf.reshape(tf.io.decode_raw(stored, tf.uint8), (-1, 4))
        return tf.gather(palette[:, 2::-1], tf.cast(pixels[..., 0], tf.int32))

    # The fourth byte of a pixel is padding, unless the header gives it a mask.
    has_alpha = has_usual_masks & (header_size >= 56) & (header[13] != 0)
    direct = pixels[..., : tf.where(has_alpha, 4, 3)]
    return tf.cond(bits == 8, from_palette, lambda: _flattened(direct)), _no_blocks()


def _no_blocks() -> Tensor:
    return tf.zeros(0, tf.string)


def _bit(flags: Tensor, place: int) -> Tensor:
    return flags // 2**place % 2 == 1


def _fits(width: Tensor, height: Tensor) -> Tensor:
    return (width * height <= MAX_PIXELS) & (tf.maximum(width, height) <= MAX_SIDE)


def _as_stored(encoded: Tensor) -> Tensor:
    """uint8 `[H, W, 1 to 4]`, the first frame of a GIF."""
    pixels = tf.raw_ops.DecodeImage(contents=encoded, expand_animations=False)
    return tf.ensure_shape(pixels, (None, None, None))


# As a function of its own, it is traced once for all formats.
@tf.function(input_signature=[tf.TensorSpec((None, None, None), tf.uint8)], autograph=False)
def _flattened(pixels: Tensor) -> Tensor:
    """The rule of `pixels.flattened`."""
    channels = tf.shape(pixels)[-1]
    colour = tf.gather(pixels, tf.range(3) * tf.cast(channels >= 3, tf.int32), axis=-1)

    def total(values: Tensor) -> Tensor:
        return tf.reduce_sum(tf.cast(tf.reduce_sum(tf.cast(values, tf.int32), (1, 2)), tf.int64))

    def over_background() -> Tensor:
        alpha = pixels[..., -1:]
        shares = tf.cast(alpha, tf.float32) / 255
        over_black = tf.cast(colour, tf.float32) * shares
        is_white = 255 * total(tf.round(over_black)) > 3 * NEARLY_WHITE * total(alpha)
        background = tf.where(is_white, 0.0, 255.0)
        return tf.cast(tf.round(over_black + background * (1 - shares)), tf.uint8)

    return tf.cond(channels % 2 == 0, over_background, lambda: colour)


def to_8_bits(values: Tensor, levels: Tensor) -> Tensor:
    """Scales uint16 to uint8 as `contrast.py` does. `levels` counts if white exceeds black."""
    values, every_value = tf.cast(values, tf.int32), tf.range(FULL_16_BITS)
    counts = tf.raw_ops.Bincount(arr=values, size=FULL_16_BITS, weights=tf.zeros(0, tf.int32))
    count = tf.size(values)
    outliers = count // OUTLIER_ONE_IN
    ranks = tf.stack([0, outliers, count - 1 - outliers, count - 1])
    least, low, high, most = tf.unstack(tf.searchsorted(tf.cumsum(counts), ranks, "right"), 4)
    low, high = tf.unstack(tf.where(low == high, [least, most], [low, high]))

    full = tf.constant([0, FULL_16_BITS], tf.float64)
    keeps_scale = (low == high) | (high - low > int(NARROW_SHARE * FULL_16_BITS))
    image_levels = tf.where(keeps_scale, full, tf.cast([low, high], tf.float64))
    chosen = tf.where(levels[1] > levels[0], tf.cast(levels, tf.float64), image_levels)
    widened = tf.reduce_all((counts == 0) | (every_value % WIDENED_STEP == 0))
    black, white = tf.unstack(tf.where(widened, full, chosen), 2)
    scaled = (tf.cast(every_value, tf.float64) - black) * 256 // (white - black)
    return tf.gather(tf.saturate_cast(scaled, tf.uint8), values)
