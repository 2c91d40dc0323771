"""AlexNet up to fc7, laid out as in torchvision so that its weights fit."""

from pathlib import Path

import keras
import safetensors
import safetensors.numpy

from keras_attr.errors import UsageError

# torchvision's index, filters, kernel, stride, padding, and whether a pool follows.
_CONVOLUTIONS = (
    (0, 64, 11, 4, 2, True),
    (3, 192, 5, 1, 2, True),
    (6, 384, 3, 1, 1, False),
    (8, 256, 3, 1, 1, False),
    (10, 256, 3, 1, 1, True),
)


def alexnet(image_size: int, dtype: str) -> keras.Model:
    """Gives the last pooled map and fc7."""
    if not 223 <= image_size <= 254:
        raise UsageError(f"alexnet needs an image size of 223 to 254. Received: {image_size}")
    layers = keras.layers
    images = x = keras.Input((image_size, image_size, 3))
    for index, filters, kernel, stride, padding, pool in _CONVOLUTIONS:
        x = layers.ZeroPadding2D(padding, dtype=dtype)(x)
        x = layers.Conv2D(
            filters, kernel, stride, activation="relu", dtype=dtype, name=f"features_{index}"
        )(x)
        if pool:
            x = layers.MaxPooling2D(3, 2, dtype=dtype)(x)
    maps = x
    # torchvision flattens channels first.
    x = layers.Flatten(dtype=dtype)(layers.Permute((3, 1, 2), dtype=dtype)(x))
    for index in (1, 4):
        x = layers.Dense(4096, activation="relu", dtype=dtype, name=f"classifier_{index}")(x)
    return keras.Model(images, [maps, x], name="alexnet")


def load_torchvision_weights(network: keras.Model, path: Path) -> None:
    try:
        tensors = safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise UsageError(f"{path} is not a readable safetensors file: {error}") from error
    for layer in network.layers:
        prefix = layer.name.replace("_", ".")
        for variable, kind in zip(layer.weights, ("weight", "bias"), strict=False):
            name = f"{prefix}.{kind}"
            if name not in tensors:
                raise UsageError(f"{path} has no tensor {name!r}: is it torchvision's AlexNet?")
            value = tensors[name]
            value = value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T
            if value.shape != tuple(variable.shape):
                raise UsageError(f"{path}: {name!r} has the wrong shape, {tensors[name].shape}")
            variable.assign(value)
