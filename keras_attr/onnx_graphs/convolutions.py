"""A Keras network of plain convolutions, layer by layer.

It keeps the channels first throughout, and uses the operators that ONNX Runtime fuses. What
tf2onnx makes of a MobileNet takes twice as long.
"""

from typing import Any

import keras
import numpy as np
from keras import layers

from keras_attr.backbones import Backbone
from keras_attr.int8_weights import Int8Weights
from keras_attr.onnx_graphs.graph import Graph
from keras_attr.presets import PIXEL_NORMS


def image_graph(backbone: Backbone) -> bytes:
    """Takes a backbone around `mobilenet`."""
    graph, network, size = Graph(int8=False), backbone.network, backbone.image_size
    mean, deviation = np.array(PIXEL_NORMS[backbone.pixel_norm])[:, :, None, None]
    x = graph.op("Transpose", graph.input("pixels", "uint8", (size, size, 3)), perm=[0, 3, 1, 2])
    values = {
        id(network.input): graph.op("Mul", graph.op("Sub", graph.as_float(x), mean), 1 / deviation)
    }
    for layer in network.layers[1:]:
        inputs = [values[id(tensor)] for tensor in keras.tree.flatten(layer.input)]
        values[id(layer.output)] = _applied(graph, layer, *inputs)
    maps, summary = network.outputs
    graph.output("maps", graph.op("Transpose", values[id(maps)], perm=[0, 2, 3, 1]), maps.shape[1:])
    graph.output("summary", values[id(summary)], summary.shape[1:])
    return graph.serialized()


def _applied(graph: Graph, layer: Any, x: str, *others: str) -> str:
    """A vector is a map of one cell here, so a dense layer is a convolution."""
    match layer:
        case layers.Conv2D() | layers.DepthwiseConv2D():
            kernel, bias = layer.get_weights()
            is_depthwise = isinstance(layer, layers.DepthwiseConv2D)
            kernel = kernel.transpose((2, 3, 0, 1) if is_depthwise else (3, 2, 0, 1))
            pads = [kernel.shape[-1] // 2 if layer.padding == "same" else 0] * 4
            groups = len(kernel) if is_depthwise else 1
            return graph.op(
                "Conv",
                x,
                _stored(graph, kernel),
                bias,
                strides=layer.strides,
                pads=pads,
                group=groups,
            )
        case layers.Dense():
            kernel, bias = layer.get_weights()
            x = graph.op("Conv", x, _stored(graph, kernel.T[:, :, None, None]), bias)
            return _activated(graph, layer, x)
        case layers.ZeroPadding2D():
            (top, bottom), (left, right) = layer.padding
            return graph.op("Pad", x, np.array([0, 0, top, left, 0, 0, bottom, right], np.int64))
        case layers.Activation():
            return _activated(graph, layer, x)
        case layers.GlobalAveragePooling2D():
            return graph.op("GlobalAveragePool", x)
        case layers.Multiply():
            return graph.op("Mul", x, *others)
        case layers.Add():
            return graph.op("Add", x, *others)
    assert isinstance(layer, layers.Reshape)
    return x


def _stored(graph: Graph, kernel: np.ndarray) -> str:
    """A runtime multiplies the levels out once, as it loads."""
    if weights := Int8Weights.exact(kernel):
        return graph.op("Mul", graph.as_float(graph.constant(weights.levels)), weights.steps)
    return graph.constant(kernel)


def _activated(graph: Graph, layer: Any, x: str) -> str:
    name = layer.activation.__name__
    if name in ("linear", "relu"):
        return graph.op("Relu", x) if name == "relu" else x
    gate = graph.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)
    return graph.op("Mul", x, gate) if name == "hard_silu" else gate
