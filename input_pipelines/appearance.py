"""Random changes to how a small image looks, which leave its shape alone.

Everything is made from noise, so no picture of any target is needed. Images are `[N, size, size,
3]` floats in 0–1 throughout.
"""

from typing import Any

import tensorflow as tf


def restyle(pixels: Any, seed: Any, chance: float) -> Any:
    """Changes strokes, colours, background, sharpness and noise. Takes and gives floats in 0–255.

    An image of two plain tones gets each change with that `chance`. One that is murky or textured
    already gets far fewer, because they would leave nothing to recognise.
    """
    changes = (_thicken, _recolour, _texture, _blur, _add_noise)
    seeds = tf.unstack(tf.random.split(seed, len(changes) + 1))
    images = _full_contrast(pixels)
    plainness = tf.reduce_mean(abs(2 * images - 1), axis=(1, 2, 3), keepdims=True) ** 2
    chosen = _draw(seeds.pop(), images, len(changes)) < chance * plainness
    for number, change in enumerate(changes):
        images = tf.where(chosen[..., number, None], change(images, seeds[number]), images)
    return 255 * tf.clip_by_value(images, 0, 1)


def _thicken(images: Any, seed: Any) -> Any:
    """Spreads the bright areas or the dark ones, by up to a pixel."""
    amount = 2 * _draw(seed, images) - 1
    sign = tf.sign(amount)
    spread = sign * tf.nn.max_pool2d(sign * images, 3, 1, "SAME")
    return images + 0.8 * tf.abs(amount) * (spread - images)


def _recolour(images: Any, seed: Any) -> Any:
    """Gives each channel its own gain, which may be negative."""
    gains = 2 * _draw(seed, images, 3) - 1
    return _full_contrast((images - 0.5) * gains)


def _texture(images: Any, seed: Any) -> Any:
    """Blends each image with a random pattern, or takes their difference."""
    pattern_seed, seed = tf.unstack(tf.random.split(seed))
    way, amount = tf.split(_draw(seed, images, 2), 2, axis=-1)
    pattern = _pattern(images, pattern_seed)
    return tf.where(way < 0.5, images + 0.6 * amount * (pattern - images), abs(images - pattern))


def _pattern(images: Any, seed: Any) -> Any:
    """Blotches of several sizes, soft or sharp-edged, between two random colours."""
    count, size = tf.shape(images)[0], images.shape[1]
    sides = (2, 4, 8, 16)
    seeds = tf.unstack(tf.random.split(seed, len(sides) + 4))
    weights = _draw(seeds.pop(), images, len(sides)) ** 2
    first, second = _colour(images, seeds.pop()), _colour(images, seeds.pop())
    sharpness = 1 + 6 * _draw(seeds.pop(), images) ** 2
    field = 0.0
    for number, side in enumerate(sides):
        noise = tf.random.stateless_normal((count, side, side, 1), seeds[number])
        field += weights[..., number, None] * tf.image.resize(noise, (size, size))
    return first + tf.sigmoid(sharpness * field) * (second - first)


def _colour(images: Any, seed: Any) -> Any:
    """A tinted grey, as most colours in photographs are."""
    grey, tint = tf.split(_draw(seed, images, 4), [1, 3], axis=-1)
    return 0.75 * grey + 0.25 * tint


def _blur(images: Any, seed: Any) -> Any:
    """A Gaussian whose deviation is up to about 6% of the side."""
    size = images.shape[1]
    deviation = 0.3 + 0.05 * size * _draw(seed, images)[..., 0]
    positions = tf.range(size, dtype=tf.float32)
    kernel = tf.nn.softmax(-0.5 * ((positions[:, None] - positions) / deviation) ** 2)
    return tf.einsum("nxv,nyvc->nyxc", kernel, tf.einsum("nyu,nuvc->nyvc", kernel, images))


def _add_noise(images: Any, seed: Any) -> Any:
    noise_seed, seed = tf.unstack(tf.random.split(seed))
    noise = tf.random.stateless_normal(tf.shape(images[..., :1]), noise_seed)
    contrast = tf.math.reduce_std(images, axis=(1, 2), keepdims=True)
    return images + 0.6 * _draw(seed, images) * contrast * noise


def _full_contrast(images: Any) -> Any:
    low = tf.reduce_min(images, axis=(1, 2, 3), keepdims=True)
    high = tf.reduce_max(images, axis=(1, 2, 3), keepdims=True)
    return (images - low) / tf.maximum(high - low, 1e-3)


def _draw(seed: Any, images: Any, count: int = 1) -> Any:
    """That many numbers in 0–1 for each image, as `[N, 1, 1, count]`."""
    return tf.random.stateless_uniform((tf.shape(images)[0], 1, 1, count), seed)
