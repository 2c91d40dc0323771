"""What a ResNet's layers take and give on drawn images, which decides how they are rounded.

It computes in float64, so that the rounding does not depend on the machine's order of sums.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keras_attr.onnx_graphs.resnet_weights import Convolution, ResNet

_IMAGES, _SIZE = 16, 96
# Inputs are compared only within groups of this size, which bounds the time and the memory.
_GROUP = 576


class Calibration(NamedTuple):
    """Peaks are each channel's highest value."""

    peaks: dict[Convolution, np.ndarray]  # Of its output.
    stage_peaks: list[np.ndarray]  # Of all that a stage's blocks add, and of the sums.
    # For each group of the inputs in a window, the sums of their products with one another.
    products: dict[Convolution, list[np.ndarray]]


def calibrated(network: ResNet) -> Calibration:
    found = Calibration({}, [], {})

    def convolved(x: np.ndarray, layer: Convolution) -> np.ndarray:
        windows = _windows(x, layer.side, layer.stride)
        inputs = windows.reshape(-1, layer.kernel[0].size)
        groups = np.hsplit(inputs, range(_GROUP, inputs.shape[1], _GROUP))
        outputs = inputs @ layer.kernel.reshape(len(layer.bias), -1).T + layer.bias
        found.products[layer] = [group.T @ group for group in groups]
        found.peaks[layer] = outputs.max(axis=0)
        return outputs.reshape(*windows.shape[:3], -1)

    rng = np.random.default_rng(0)
    # Plain white and plain black drive some channels further than any pattern does.
    grounds = [np.full(3, 255.0), np.zeros(3)] * 2 + list(rng.uniform(0, 255, (_IMAGES - 4, 3)))
    pixels = np.stack([_drawn_image(rng, ground) for ground in grounds])
    x = convolved((pixels - network.pixel_mean) / network.pixel_deviation, network.stem).clip(0)
    x = _windows(x, side=3, stride=2).max(axis=(-2, -1))
    for blocks in network.stages:
        peaks = []
        for block in blocks:
            shortcut = convolved(x, block.shortcut) if block.shortcut else x
            for layer in block.inner:
                x = convolved(x, layer).clip(0)
            x = (convolved(x, block.last) + shortcut).clip(0)
            peaks += [found.peaks[block.last], shortcut.max(axis=(0, 1, 2)), x.max(axis=(0, 1, 2))]
        found.stage_peaks.append(np.max(peaks, axis=0))
    return found


def _windows(x: np.ndarray, side: int, stride: int) -> np.ndarray:
    """From `[images, height, width, channels]` to the same with `[side, side]` after it."""
    padded = np.pad(x, [(0, 0), (side // 2,) * 2, (side // 2,) * 2, (0, 0)])
    return sliding_window_view(padded, (side, side), axis=(1, 2))[:, ::stride, ::stride]


def _drawn_image(rng: np.random.Generator, ground: np.ndarray) -> np.ndarray:
    """Striped ellipses of all sizes that hide one another, as things in a photograph do."""
    places = np.add.outer(1j * np.arange(_SIZE), np.arange(_SIZE)) / _SIZE
    image = np.full((_SIZE, _SIZE, 3), ground)
    colourfulness, count = rng.random(), round(2 ** rng.uniform(2, 7))
    for radius in sorted(2 ** rng.uniform(-5, -1, count), reverse=True):
        turned = (places - complex(*rng.random(2))) * np.exp(1j * rng.uniform(0, np.pi))
        inside = np.hypot(turned.real, turned.imag * 2 ** rng.uniform(0, 3)) < radius
        grey, colour = rng.uniform(0, 255), rng.uniform(0, 255, 3)
        stripes = rng.exponential(15) * np.sin(turned.real[inside] * 2 ** rng.uniform(2, 7.5))
        image[inside] = grey + colourfulness * (colour - grey) + stripes[:, None]
    return image.clip(0, 255)
