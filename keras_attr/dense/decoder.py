"""The network between a backbone's maps and a fine grid of outputs.

The same call answers in NumPy, writes the exported graphs, and is what Keras trains.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr._types import Ops, Tensor
from keras_attr.heads import grids
from keras_attr.heads.embedding import Dense
from keras_attr.heads.structure import stored_as
from keras_attr.rows import floats


class Architecture(NamedTuple):
    """
    Attributes:
        width, dilations: of the blocks on the grid of patches.
        fine_width, fine_dilations: of those on the grid of outputs.
        cell: the side of an output's cell, in pixels.
    """

    width: int
    dilations: Sequence[int]
    fine_width: int
    fine_dilations: Sequence[int]
    cell: int


@stored_as("SeparableBlock")
class SeparableBlock(NamedTuple):
    """A depthwise convolution and a dense layer, whose result is added to their input."""

    depthwise: Tensor
    pointwise: Dense
    dilation: int

    def __call__(self, grid: Tensor, ops: Ops = np) -> Tensor:
        spread = grids.depthwise(grid, self.depthwise, self.dilation, ops)
        return grid + _relu(applied(self.pointwise, spread, ops), ops)


@stored_as("Decoder")
@dataclasses.dataclass(frozen=True)
class Decoder:
    """The patches say what lies where, roughly. The pixels then say where its edges are."""

    of_patches: Dense
    blocks: tuple[SeparableBlock, ...]
    to_half_patches: Dense
    of_pixels: Dense
    fine_blocks: tuple[SeparableBlock, ...]
    output: Dense
    cell: int

    @classmethod
    def initial(cls, shape: Architecture, channels: int, bias: np.ndarray, seed: int) -> "Decoder":
        """Has random weights, and starts by giving `bias` everywhere."""
        rng = np.random.default_rng(seed)

        def dense(inputs: int, outputs: int, gain: float = 1.0) -> Dense:
            kernel = rng.normal(0, gain / np.sqrt(inputs), (inputs, outputs))
            return Dense(floats(kernel), np.zeros(outputs, np.float32))

        def blocks(width: int, dilations: Sequence[int]) -> tuple[SeparableBlock, ...]:
            return tuple(
                SeparableBlock(
                    floats(rng.normal(0, 1 / 3, (3, 3, width, 1))), dense(width, width), d
                )
                for d in dilations
            )

        spread = dense(shape.width, shape.fine_width, 0.5).kernel
        return cls(
            dense(channels, shape.width),
            blocks(shape.width, shape.dilations),
            Dense(np.tile(spread, 4), np.zeros(4 * shape.fine_width, np.float32)),
            dense(3 * shape.cell**2, shape.fine_width),
            blocks(shape.fine_width, shape.fine_dilations),
            dense(shape.fine_width, len(bias), 0.05)._replace(bias=floats(bias)),
            shape.cell,
        )

    def __call__(self, patches: Tensor, pixels: Tensor, ops: Ops = np) -> Tensor:
        """From `[N, h, w, C]` and float32 `[N, H, W, 3]`, to `[N, H / cell, W / cell, outputs]`."""
        coarse = _relu(applied(self.of_patches, patches, ops), ops)
        for block in self.blocks:
            coarse = block(coarse, ops)
        coarse = grids.depth_to_space(applied(self.to_half_patches, coarse, ops), 2, ops)
        fine = applied(self.of_pixels, grids.space_to_depth(pixels, self.cell, ops), ops)
        fine = _relu(fine + grids.enlarged(coarse, fine.shape[1], fine.shape[2], ops), ops)
        for block in self.fine_blocks:
            fine = block(fine, ops)
        return applied(self.output, fine, ops)

    def after(self, of_patches: Dense, of_colours: Dense) -> "Decoder":
        """Returns a decoder that first applies these two layers, at no further cost."""
        return dataclasses.replace(
            self,
            of_patches=folded(of_patches, self.of_patches),
            of_pixels=folded(for_cells(of_colours, self.cell), self.of_pixels),
        )


def applied(layer: Dense, values: Tensor, ops: Ops = np) -> Tensor:
    # One large product is far quicker than the many that `@` would make.
    return ops.tensordot(values, layer.kernel, 1) + layer.bias


def folded(first: Dense, second: Dense, ops: Ops = np) -> Dense:
    return Dense(ops.matmul(first.kernel, second.kernel), applied(second, first.bias, ops))


def for_cells(of_colours: Dense, cell: int) -> Dense:
    """The same layer for each pixel of a cell."""
    kernel = np.kron(np.eye(cell**2), of_colours.kernel)
    return Dense(floats(kernel), floats(np.tile(of_colours.bias, cell**2)))


def _relu(values: Tensor, ops: Ops) -> Tensor:
    return np.maximum(values, 0, out=values) if ops is np else ops.relu(values)
