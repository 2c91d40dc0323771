"""Changes the shape and the appearance of a batch of images at random, by a seed alone.

Appearance is made from noise, so no picture of any target is needed. Its steps take and give
`[N, size, size, 3]` floats in 0–1.
"""

import dataclasses
import math
from typing import Any

import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class Distortion:
    rotation: float = 0.0  # Degrees, either way.
    zoom: float = 0.0  # The log of the largest factor.
    stretch: float = 0.0  # The same, for each axis on its own.
    shear: float = 0.0
    shift: float = 0.0  # A share of the side.
    flip: bool = False
    invert: bool = False
    restyle: float = 0.0  # The chance of each change of appearance, for a plain image.


DISTORTIONS = {
    "none": Distortion(),
    "gentle": Distortion(rotation=8, zoom=0.08, stretch=0.08, shear=0.1, shift=0.05),
    "photos": Distortion(zoom=0.15, shift=0.08, flip=True),
    "drawings": Distortion(rotation=8, zoom=0.1, shift=0.06),
    "characters": Distortion(rotation=15, zoom=0.12, stretch=0.12, shear=0.2, shift=0.1),
    "digits": Distortion(rotation=12, zoom=0.3, stretch=0.2, shear=0.2, shift=0.1, invert=True),
}
DISTORTIONS["restyled_digits"] = dataclasses.replace(DISTORTIONS["digits"], restyle=0.5)


def distort(pixels: Any, seed: Any, distortion: Distortion) -> Any:
    """Distorts each of `[N, size, size, 3]` images in 0–255 on its own; gives float32."""
    images = tf.cast(pixels, tf.float32)
    if distortion == Distortion():
        return images
    size = pixels.shape[1]
    draws = tf.unstack(tf.random.stateless_uniform((9, tf.shape(images)[0]), seed, -1, 1))
    angle = draws[0] * math.radians(distortion.rotation)
    width = tf.exp(draws[1] * distortion.zoom + draws[2] * distortion.stretch)
    height = tf.exp(draws[1] * distortion.zoom + draws[3] * distortion.stretch)
    shear = draws[4] * distortion.shear
    if distortion.flip:
        width *= tf.where(draws[5] < 0, -1.0, 1.0)

    # The transform maps output positions to input positions, about the centre.
    cos, sin, centre = tf.cos(angle), tf.sin(angle), (size - 1) / 2
    a, b = width * cos, height * (shear * cos - sin)
    c, d = width * sin, height * (shear * sin + cos)
    x = centre * (1 - a - b) + draws[6] * distortion.shift * size
    y = centre * (1 - c - d) + draws[7] * distortion.shift * size
    zero = tf.zeros_like(a)
    images = tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=tf.stack([a, b, x, c, d, y, zero, zero], axis=1),
        output_shape=(size, size),
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )
    if distortion.invert:
        images = tf.where(draws[8][:, None, None, None] < 0, 255 - images, images)
    images = tf.ensure_shape(images, pixels.shape)
    return restyle(images, seed, distortion.restyle) if distortion.restyle else images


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
    """Draws soft or sharp blotches of several sizes, between two random colours."""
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
    """Draws `count` numbers in 0–1 for each image, as `[N, 1, 1, count]`."""
    return tf.random.stateless_uniform((tf.shape(images)[0], 1, 1, count), seed)
