"""A ResNet's convolutions, from a folder in timm's layout."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_attr.onnx_graphs.transformer import Tensors, tensors_in
from keras_attr.presets import PIXEL_NORMS, RESNET_BLOCKS, Source

_EPSILON = 1e-5


@dataclasses.dataclass(frozen=True, eq=False)
class Convolution:
    """It includes its batch norm. The kernel is `[outputs, inputs, side, side]`."""

    kernel: np.ndarray
    bias: np.ndarray
    stride: int

    @property
    def side(self) -> int:
        return self.kernel.shape[-1]

    @property
    def attributes(self) -> dict[str, Any]:
        return {"strides": [self.stride] * 2, "pads": [self.side // 2] * 4}


class Block(NamedTuple):
    inner: list[Convolution]  # A ReLU follows each.
    last: Convolution
    shortcut: Convolution | None


class ResNet(NamedTuple):
    stem: Convolution
    stages: list[list[Block]]
    pixel_mean: np.ndarray
    pixel_deviation: np.ndarray


def read_resnet(source: Source) -> ResNet:
    architecture, stages = source.config["architecture"], []
    depth = 3 if architecture == "resnet50" else 2
    with tensors_in(Path(source.location)) as tensors:
        stem = _convolution(tensors, "conv1", "bn1", stride=2)
        for number, count in enumerate(RESNET_BLOCKS[architecture], 1):
            name, stride = f"layer{number}", 1 if number == 1 else 2
            first = _block(tensors, f"{name}.0", depth, stride, widens=stride == 2 or depth == 3)
            rest = (_block(tensors, f"{name}.{n}", depth, 1, widens=False) for n in range(1, count))
            stages.append([first, *rest])
    mean, deviation = np.array(PIXEL_NORMS[source.pixel_norm or "imagenet"])
    return ResNet(stem, stages, mean, deviation)


def _block(tensors: Tensors, name: str, depth: int, stride: int, widens: bool) -> Block:
    *inner, last = (
        _convolution(tensors, f"{name}.conv{n}", f"{name}.bn{n}", stride if n == depth - 1 else 1)
        for n in range(1, depth + 1)
    )
    if not widens:
        return Block(inner, last, None)
    shortcut = _convolution(tensors, f"{name}.downsample.0", f"{name}.downsample.1", stride)
    return Block(inner, last, shortcut)


def _convolution(tensors: Tensors, name: str, norm: str, stride: int) -> Convolution:
    gains = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + _EPSILON)
    kernel = tensors[f"{name}.weight"] * gains[:, None, None, None]
    bias = tensors[f"{norm}.bias"] - gains * tensors[f"{norm}.running_mean"]
    return Convolution(kernel, bias, stride)
