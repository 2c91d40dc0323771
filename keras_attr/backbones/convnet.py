"""A small network for characters, digits and drawings, trained from scratch."""

import keras


def convnet(image_size: int, channels: int, dtype: str) -> keras.Model:
    """Five 3×3 convolutions; the map has a quarter of the image's side."""
    images = x = keras.Input((image_size, image_size, channels))
    for filters, pool in ((32, True), (64, False), (64, True), (128, False), (128, False)):
        x = keras.layers.Conv2D(filters, 3, padding="same", use_bias=False, dtype=dtype)(x)
        if pool:
            # Pooling first leaves batch norm, the slow part on a CPU, a quarter of the work.
            x = keras.layers.MaxPooling2D(dtype=dtype)(x)
        x = keras.layers.BatchNormalization(momentum=0.9, dtype=dtype)(x)
        x = keras.layers.ReLU(dtype=dtype)(x)
    return keras.Model(images, x, name="convnet")
