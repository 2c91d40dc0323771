"""Random distortions of a batch of images, decided by a seed alone."""

import dataclasses
import math
from typing import Any

import tensorflow as tf

from input_pipelines.appearance import restyle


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
