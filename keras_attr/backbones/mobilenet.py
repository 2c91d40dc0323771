"""MobileNetV3-small (Howard et al., 2019), with timm's weights.

KerasHub builds its depthwise layers as grouped convolutions, whose gradients take twenty times as
long on a CPU. This one has `DepthwiseConv2D`. Its batch norms are folded into the
convolutions, which makes a step quicker and suits small batches.
"""

from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import safetensors.numpy

from keras_attr._types import Tensor
from keras_attr.hub_pieces import WEIGHTS

NAME = "keras_attr_mobilenet"


class _Block(NamedTuple):
    name: str
    stride: int
    activation: str


_BLOCKS = (
    _Block("0.0", 2, "relu"),
    _Block("1.0", 2, "relu"),
    _Block("1.1", 1, "relu"),
    _Block("2.0", 2, "hard_silu"),
    _Block("2.1", 1, "hard_silu"),
    _Block("2.2", 1, "hard_silu"),
    _Block("3.0", 1, "hard_silu"),
    _Block("3.1", 1, "hard_silu"),
    _Block("4.0", 2, "hard_silu"),
    _Block("4.1", 1, "hard_silu"),
    _Block("4.2", 1, "hard_silu"),
)
_NORM_WEIGHTS = ("weight", "bias", "running_mean", "running_var")
_EPSILON = 1e-5


def mobilenet(folder: Path, image_size: int) -> keras.Model:
    """From normalised images to maps of 576 channels, and a summary of 1,024 numbers."""
    layers = _Layers(safetensors.numpy.load_file(folder / WEIGHTS))
    images = keras.Input((image_size, image_size, 3))
    x = layers.convolution(images, "conv_stem", "bn1", "hard_silu", stride=2)
    for block in _BLOCKS:
        x = layers.block(x, block)
    maps = layers.convolution(x, "blocks.5.0.conv", "blocks.5.0.bn1", "hard_silu")
    summary = layers.dense(keras.layers.GlobalAveragePooling2D()(maps), "conv_head", "hard_silu")
    return keras.Model(images, [maps, summary], name=NAME)


class _Layers:
    """Makes layers whose sizes follow from their weights."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self._weights = weights

    def block(self, inputs: Tensor, block: _Block) -> Tensor:
        name, activation = f"blocks.{block.name}", block.activation
        norms = (f"{name}.bn{number}" for number in (1, 2, 3))
        x, last = inputs, f"{name}.conv_pw"
        if f"{name}.conv_pwl.weight" in self._weights:
            x, last = self.convolution(x, last, next(norms), activation), f"{name}.conv_pwl"
        x = self.convolution(x, f"{name}.conv_dw", next(norms), activation, block.stride)
        if f"{name}.se.conv_reduce.weight" in self._weights:
            gate = keras.layers.GlobalAveragePooling2D()(x)
            gate = self.dense(gate, f"{name}.se.conv_reduce", "relu")
            gate = self.dense(gate, f"{name}.se.conv_expand", "hard_sigmoid")
            x = keras.layers.Multiply()([x, keras.layers.Reshape((1, 1, -1))(gate)])
        x = self.convolution(x, last, next(norms))
        return keras.layers.Add()([x, inputs]) if x.shape == inputs.shape else x

    def convolution(
        self, x: Tensor, name: str, norm_name: str, activation: str = "", stride: int = 1
    ) -> Tensor:
        gamma, beta, mean, variance = (self._weights[f"{norm_name}.{n}"] for n in _NORM_WEIGHTS)
        scale = gamma / np.sqrt(variance + _EPSILON)
        kernel = self._weights[f"{name}.weight"].transpose(2, 3, 1, 0) * scale
        size, padding = len(kernel), "same"
        if stride > 1:  # "same" would pad one side more than the other, unlike PyTorch.
            x, padding = keras.layers.ZeroPadding2D(size // 2)(x), "valid"
        if name.endswith("_dw"):
            layer = keras.layers.DepthwiseConv2D(size, stride, padding)
            kernel = kernel.swapaxes(2, 3)
        else:
            layer = keras.layers.Conv2D(len(scale), size, stride, padding)
        x = layer(x)
        layer.set_weights([kernel, beta - mean * scale])
        return keras.layers.Activation(activation)(x) if activation else x

    def dense(self, x: Tensor, name: str, activation: str) -> Tensor:
        kernel, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        layer = keras.layers.Dense(len(bias), activation)
        x = layer(x)
        layer.set_weights([kernel[:, :, 0, 0].T, bias])
        return x
