"""A 3 × 3 convolution by Winograd's F(4 × 4, 3 × 3) (Lavin and Gray, 2016).

It needs a quarter of the multiplications, and so do its gradients. TensorFlow has it for GPUs only.
"""

import keras
import numpy as np
from keras import ops

from keras_attr._types import Shape, Tensor

_OUTPUTS, _POINTS = 4, 6  # Along one side of a tile.


class WinogradConv(keras.layers.Layer):
    """Computes what `convolution` does, with that layer's own weights."""

    def __init__(self, convolution: keras.layers.Conv2D) -> None:
        super().__init__(dtype="float32")
        self.convolution = convolution
        self.built = True

    @staticmethod
    def suits(layer: keras.Layer) -> bool:
        if not isinstance(layer, keras.layers.Conv2D):
            return False
        form = layer.kernel_size, layer.strides, layer.dilation_rate, layer.groups, layer.padding
        is_linear = not layer.use_bias and layer.activation is keras.activations.linear
        return is_linear and form == ((3, 3), (1, 1), (1, 1), 1, "same")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.convolution.filters)

    def call(self, maps: Tensor) -> Tensor:
        _, height, width, channels = maps.shape
        filters = self.convolution.filters
        rows, columns = -(-height // _OUTPUTS), -(-width // _OUTPUTS)
        to_points = _evaluation(3)
        kernel = ops.reshape(self.convolution.kernel, (9, channels * filters))
        kernel = ops.matmul(np.kron(to_points, to_points).astype("float32"), kernel)

        tiles = _along_both_sides(maps, _spreading(height), _spreading(width))
        tiles = ops.reshape(tiles, (-1, _POINTS, columns, _POINTS, channels))
        tiles = ops.reshape(ops.transpose(tiles, (1, 3, 0, 2, 4)), (_POINTS**2, -1, channels))
        tiles = ops.matmul(tiles, ops.reshape(kernel, (_POINTS**2, channels, filters)))
        tiles = ops.reshape(tiles, (_POINTS, _POINTS, -1, columns, filters))
        tiles = ops.transpose(tiles, (2, 0, 3, 1, 4))
        tiles = ops.reshape(tiles, (-1, rows * _POINTS, columns * _POINTS, filters))
        return _along_both_sides(tiles, _gathering(height), _gathering(width))


def _along_both_sides(maps: Tensor, by_row: np.ndarray, by_column: np.ndarray) -> Tensor:
    _, height, width, channels = maps.shape
    maps = ops.matmul(by_row, ops.reshape(maps, (-1, height, width * channels)))
    maps = ops.matmul(by_column, ops.reshape(maps, (-1, width, channels)))
    return ops.reshape(maps, (-1, len(by_row), len(by_column), channels))


def _evaluation(terms: int) -> np.ndarray:
    """Evaluates a polynomial of so many terms at five small numbers, and at infinity."""
    return np.vstack([np.vander([0, 1, -1, 2, -0.5], terms, increasing=True), np.eye(terms)[-1]])


def _spreading(length: int) -> np.ndarray:
    """Pads a side, cuts it into overlapping tiles, and transforms each."""
    starts = range(0, length, _OUTPUTS)
    padding = np.eye(length + _POINTS, length, k=-1)
    transform = np.linalg.inv(_evaluation(_POINTS)).T
    return np.vstack([transform @ padding[start : start + _POINTS] for start in starts]).astype("f")


def _gathering(length: int) -> np.ndarray:
    """Turns each tile's products into its outputs, and drops those past the edge."""
    tiles = np.eye(-(-length // _OUTPUTS))
    return np.kron(tiles, _evaluation(_OUTPUTS).T)[:length].astype("f")
