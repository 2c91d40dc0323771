"""ResNet-18, 34 and 50, from a folder in timm's layout."""

import math

import numpy as np

from keras_attr.errors import UsageError
from keras_attr.onnx_graphs import resnet_int8
from keras_attr.onnx_graphs.graph import Graph
from keras_attr.onnx_graphs.resnet_weights import Block, Convolution, ResNet, read_resnet
from keras_attr.presets import Source

_SMALLEST_SIZE, _STRIDE = 8, 32


def image_graph(source: Source, size: int, int8: bool, two_stages: bool = False) -> bytes:
    if size < _SMALLEST_SIZE:
        raise UsageError(f"The image size must be at least {_SMALLEST_SIZE}. Received: {size}")
    network, graph = read_resnet(source), Graph(int8)
    x = _stem(graph, graph.input("pixels", "uint8", (size, size, 3)), network)
    # The first stage stays in float32, since 8 bits there lose the detail of dark or faint images.
    stages = [_stage(graph, x, network.stages[0])]
    if int8:
        stages += resnet_int8.later_stages(graph, stages[0], network)
    else:
        for blocks in network.stages[1:]:
            stages.append(_stage(graph, stages[-1], blocks))
    *_, earlier, maps = stages
    *_, earlier_width, width = (len(blocks[-1].last.bias) for blocks in network.stages)
    if two_stages:
        halving = {"kernel_shape": [2, 2], "strides": [2, 2], "auto_pad": "SAME_UPPER"}
        maps = graph.op("Concat", graph.op("AveragePool", earlier, **halving), maps, axis=1)
        width += earlier_width
    side, maps = math.ceil(size / _STRIDE), graph.op("Transpose", maps, perm=[0, 2, 3, 1])
    graph.output("maps", maps, (side, side, width))
    graph.output("summary", graph.op("ReduceMean", maps, np.array([1, 2])), (width,))
    return graph.serialized()


def _stem(graph: Graph, pixels: str, network: ResNet) -> str:
    """From here on, maps have their channels first."""
    x = graph.op("Sub", graph.as_float(pixels), network.pixel_mean)
    x = graph.op("Transpose", graph.op("Div", x, network.pixel_deviation), perm=[0, 3, 1, 2])
    x = graph.op("Relu", _convolved(graph, x, network.stem))
    return graph.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)


def _stage(graph: Graph, x: str, blocks: list[Block]) -> str:
    for block in blocks:
        shortcut = _convolved(graph, x, block.shortcut) if block.shortcut else x
        for layer in block.inner:
            x = graph.op("Relu", _convolved(graph, x, layer))
        x = graph.op("Relu", graph.op("Add", _convolved(graph, x, block.last), shortcut))
    return x


def _convolved(graph: Graph, x: str, layer: Convolution) -> str:
    return graph.op("Conv", x, layer.kernel, layer.bias, **layer.attributes)
