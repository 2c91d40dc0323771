"""A ResNet's stages after the first, whose maps stay in 8 bits from layer to layer.

Each channel has a step of its own, which is the value of one of its 256 levels. ONNX allows one
step for a whole map, so the graph states 1, and the kernels on both sides take over the real ones.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

from keras_attr.onnx_graphs.graph import Graph, rounded_to_int8
from keras_attr.onnx_graphs.resnet_calibration import calibrated
from keras_attr.onnx_graphs.resnet_weights import Convolution, ResNet

# By stage. Drawn images excite the early stages as much as photographs do. The later ones answer
# to objects, which the drawings lack, so their channels get more room than was seen.
_HEADROOM = (1.25, 1.5, 2.0, 3.0)
# By stage, the least range of a channel, as a share of a lively channel's.
_LEAST_SHARE = (0.3, 0.5, 1.0, 1.0)
# How far the drawn images are distrusted, as a share of their inputs' mean square.
_DAMPING = 0.01

_ONE, _ZERO, _MIDDLE = np.array(1.0), np.array(0, np.uint8), np.array(128, np.uint8)


class _Levels(NamedTuple):
    """A map in uint8 with its channels first, and the step of each channel."""

    name: str
    steps: np.ndarray


def later_stages(graph: Graph, first_maps: str, network: ResNet) -> list[str]:
    """From the first stage's maps to each later one's, in float32 and with their channels first."""
    peaks, stage_peaks, products = calibrated(network)

    def convolved(x: _Levels, layer: Convolution, steps: np.ndarray) -> _Levels:
        """No level is below zero, so this includes the ReLU."""
        return _convolved(graph, x, layer, products[layer], steps, _ZERO)

    def summand(x: _Levels, layer: Convolution, steps: np.ndarray) -> str:
        """It may be as far below zero as the sum is above, so its steps are twice as long."""
        levels = _convolved(graph, x, layer, products[layer], 2 * steps, _MIDDLE)
        return graph.op("DequantizeLinear", levels.name, 2 * _ONE, _MIDDLE)

    def as_float(x: _Levels) -> str:
        return graph.op("DequantizeLinear", x.name, _ONE, _ZERO)

    def rounded(levels: str, steps: np.ndarray) -> _Levels:
        return _Levels(graph.op("QuantizeLinear", levels, _ONE, _ZERO), steps)

    steps = _steps_for(stage_peaks[0], stage=0)
    x = rounded(graph.op("Mul", first_maps, 1 / steps[:, None, None]), steps)
    after_each = []
    for stage, blocks in enumerate(network.stages[1:], 1):
        steps = _steps_for(stage_peaks[stage], stage)  # Maps that are added must share them.
        for block in blocks:
            shortcut = summand(x, block.shortcut, steps) if block.shortcut else as_float(x)
            for layer in block.inner:
                x = convolved(x, layer, _steps_for(peaks[layer], stage))
            # ONNX Runtime fuses this sequence, and adds in 8 bits.
            x = rounded(graph.op("Add", summand(x, block.last, steps), shortcut), steps)
        after_each.append(graph.op("Mul", graph.as_float(x.name), steps[:, None, None]))
    return after_each


def is_in(graph_file: Path) -> bool:
    """Whether a backbone's graph is a ResNet in int8."""
    return any(node.op_type == "QLinearConv" for node in onnx.load(graph_file).graph.node)


def _steps_for(peaks: np.ndarray, stage: int) -> np.ndarray:
    """A channel that was quiet may not be so on other images: it gets the range of a lively one."""
    least = max(_LEAST_SHARE[stage] * float(np.quantile(peaks, 0.9)), 1e-6)
    return _HEADROOM[stage] * np.maximum(peaks, least) / 255


def _convolved(
    graph: Graph,
    x: _Levels,
    layer: Convolution,
    products: list[np.ndarray],
    steps: np.ndarray,
    zero: np.ndarray,
) -> _Levels:
    """`zero` is the output's level for 0."""
    kernel, kernel_steps = _rounded_kernel(layer, x.steps, products, least_steps=steps * 1e-6)
    inputs = (x.name, _ONE, _ZERO, kernel, kernel_steps / steps, np.zeros(len(steps), np.int8))
    # A bias that large drives every output to one end, and must leave room for the products.
    whole_bias = np.round(layer.bias / kernel_steps).clip(-(2**30), 2**30).astype(np.int32)
    name = graph.op("QLinearConv", *inputs, _ONE, zero, whole_bias, **layer.attributes)
    return _Levels(name, steps)


def _rounded_kernel(
    layer: Convolution, input_steps: np.ndarray, products: list[np.ndarray], least_steps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel for levels in whole numbers, and the step of each output.

    Weights are rounded one after another, and each makes up for the errors of those before it, as
    far as their inputs go together. That is the method of GPTQ (Frantar et al., 2022).
    """
    outputs, channels, side, _ = layer.kernel.shape
    kernel = layer.kernel * input_steps[:, None, None]
    # ONNX Runtime goes through a window pixel by pixel, and through a pixel's channels in order.
    _, steps = rounded_to_int8(kernel.transpose(2, 3, 1, 0).reshape(-1, outputs))
    steps = np.maximum(steps, least_steps)
    exact = np.ascontiguousarray(kernel.reshape(outputs, -1).T / steps)
    places = np.arange(len(exact)).reshape(-1, channels).T.ravel()
    units = np.repeat(input_steps, side * side)

    whole = np.zeros((len(exact) + 2, outputs))  # In the runtime's order, between rows of zeros.
    start = 0
    for group in products:
        rows = slice(start, start + len(group))
        shares = _shares_of_errors(group / np.outer(units[rows], units[rows]))
        errors = np.zeros((len(group), outputs))
        for row, (weights, place) in enumerate(zip(exact[rows], places[rows] + 1, strict=True)):
            wanted = np.rint(weights + shares[row, :row] @ errors[:row])
            # Sums of neighbours keep the bound that `rounded_to_int8` explains.
            before, after = whole[place - 1], whole[place + 1]
            lowest = -127 - np.minimum(np.minimum(before, after), 0)
            highest = 127 - np.maximum(np.maximum(before, after), 0)
            whole[place] = np.minimum(np.maximum(wanted, lowest), highest)
            errors[row] = weights - whole[place]
        start += len(group)
    return whole[places + 1].T.reshape(kernel.shape).astype(np.int8), steps


def _shares_of_errors(products: np.ndarray) -> np.ndarray:
    """In each row, how much of each earlier weight's error that weight should take on."""
    damping = _DAMPING * products.diagonal().mean() + 1e-6
    damped = products + damping * np.eye(len(products))
    upper = np.linalg.cholesky(damped[::-1, ::-1])[::-1, ::-1]
    return np.ascontiguousarray((upper / upper.diagonal()).T)
