"""Operations on `[N, H, W, C]` grids and on lists of candidates, in NumPy or in a graph."""

import functools

import numpy as np

from keras_attr._types import Ops, Tensor
from keras_attr.preprocessing.framing import resampling


def depthwise(grid: Tensor, kernel: Tensor, dilation: int, ops: Ops = np) -> Tensor:
    """Convolves each channel with its own kernel. `kernel` is `[3, 3, C, 1]`."""
    if ops is not np:
        return ops.depthwise_conv(grid, kernel, padding="same", dilation_rate=dilation)
    windows = _windows(grid, dilation, 0)
    return np.einsum("nhwcyx,yxc->nhwc", windows, kernel[..., 0])


def neighbourhood_max(grid: Tensor, ops: Ops = np) -> Tensor:
    """The largest value in the 3 × 3 cells around each."""
    if ops is not np:
        return ops.max_pool(grid, 3, strides=1, padding="same")
    windows = _windows(grid, 1, -np.inf)
    return functools.reduce(np.maximum, (windows[..., y, x] for y, x in np.ndindex(3, 3)))


def depth_to_space(grid: Tensor, factor: int, ops: Ops = np) -> Tensor:
    _, height, width, channels = grid.shape
    channels //= factor**2
    strips = ops.reshape(grid, (-1, width, factor, factor * channels))
    shape = (-1, height * factor, width * factor, channels)
    return ops.reshape(ops.transpose(strips, (0, 2, 1, 3)), shape)


def space_to_depth(grid: Tensor, factor: int, ops: Ops = np) -> Tensor:
    _, height, width, channels = grid.shape
    strips = ops.reshape(grid, (-1, factor, width // factor, factor * channels))
    shape = (-1, height // factor, width // factor, factor**2 * channels)
    return ops.reshape(ops.transpose(strips, (0, 2, 1, 3)), shape)


def enlarged(grid: Tensor, height: int, width: int, ops: Ops = np) -> Tensor:
    """Resizes bilinearly."""
    _, old_height, old_width, channels = grid.shape
    if (old_height, old_width) == (height, width):
        return grid
    wider = ops.matmul(_resampling(old_width, width), ops.reshape(grid, (-1, old_width, channels)))
    rows = ops.reshape(wider, (-1, old_height, width * channels))
    taller = ops.matmul(_resampling(old_height, height), rows)
    return ops.reshape(taller, (-1, height, width, channels))


def planes_enlarged(planes: Tensor, height: int, width: int, ops: Ops = np) -> Tensor:
    """Resizes `[N, C, H, W]`, which is quicker for a few channels, and need not know how many."""
    wider = ops.matmul(planes, _resampling(planes.shape[3], width).T)
    return ops.matmul(_resampling(planes.shape[2], height), wider)


def sampled(grid: np.ndarray, xs: np.ndarray, ys: np.ndarray) -> np.ndarray:
    """Interpolates `[H, W, C]` at each of `ys` `[N, A]` and `xs` `[N, B]`: `[N, A, B, C]`."""
    height, width, channels = grid.shape
    ys, xs = (ys - 0.5).clip(0, height - 1)[:, :, None], (xs - 0.5).clip(0, width - 1)[:, None]
    top, left, cells = ys.astype(int), xs.astype(int), grid.reshape(-1, channels)
    right, across = np.minimum(left + 1, width - 1), (xs - left).astype(np.float32)[..., None]

    def along(rows: np.ndarray) -> np.ndarray:
        first = cells.take(rows * width + left, axis=0)
        return first + across * (cells.take(rows * width + right, axis=0) - first)

    upper, lower = along(top), along(np.minimum(top + 1, height - 1))
    return upper + (ys - top).astype(np.float32)[..., None] * (lower - upper)


def largest(values: Tensor, count: int, ops: Ops = np) -> tuple[Tensor, Tensor]:
    """From `[N, M]`: the largest values in falling order, and their places."""
    if ops is not np:
        return ops.top_k(values, count)
    places = np.argsort(-values, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(values, places, axis=1), places


def gathered(values: Tensor, places: Tensor, ops: Ops = np) -> Tensor:
    """Picks from `[N, M, C]` each image's rows `[N, K]`."""
    rows, channels = values.shape[1], ops.shape(values)[2]
    if places.shape[0] != 1:
        places = places + rows * ops.arange(ops.shape(places)[0], dtype="int32")[:, None]
    return ops.take(ops.reshape(values, (-1, channels)), places, axis=0)


def cast(values: Tensor, dtype: str, ops: Ops = np) -> Tensor:
    return values.astype(dtype) if ops is np else ops.cast(values, dtype)


def best_along(values: Tensor, axis: int, ops: Ops = np) -> tuple[Tensor, Tensor]:
    """The place of the largest value, and floats that are 1 there. LiteRT lacks Keras's argmax."""
    is_best = values >= ops.max(values, axis=axis, keepdims=True)
    places = ops.argmax(cast(is_best, "int32", ops), axis=axis)
    return cast(places, "float32", ops), cast(is_best, "float32", ops)


def within(extent: Tensor, height: int, width: int, cell: int, ops: Ops = np) -> Tensor:
    """`[N, height, width]`: 1 for the cells that begin inside an `extent` `[N, 2]` of pixels."""
    across = cast(extent[:, :1] > cell * np.arange(width, dtype=np.float32), "float32", ops)
    down = cast(extent[:, 1:] > cell * np.arange(height, dtype=np.float32), "float32", ops)
    return down[:, :, None] * across[:, None]


_resampling = functools.lru_cache(16)(resampling)


def _windows(grid: np.ndarray, dilation: int, outside: float) -> np.ndarray:
    margins = ((0, 0), (dilation, dilation), (dilation, dilation), (0, 0))
    padded, side = np.pad(grid, margins, constant_values=outside), 2 * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, (side, side), axis=(1, 2))
    return windows[..., ::dilation, ::dilation]
