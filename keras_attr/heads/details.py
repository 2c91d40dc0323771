"""Contents, texture, layout and colour: what a backbone's summary has learned to ignore.

Nothing here is fitted. As in `embedding`, each function runs in NumPy or in a graph.
"""

import functools

import numpy as np

from keras_attr._types import Ops, Tensor

# The parts are found in `late_maps`, which keep more of an image's shapes than the last ones do.
DETAILS = ("late_maps", "contents", "texture", "layout", "colour")

LAYOUT_SIDE = 4
_LAYOUT_CHANNELS = 32
_COLOUR_SIDE, _COLOUR_LEVELS = 56, 8
_CENTRE_SPREAD = 0.35  # The deviation of the pixels' weights, where the edge is at 1.


def details_of(features: dict[str, Tensor], pixels: Tensor, ops: Ops = np) -> dict[str, Tensor]:
    """From float32 `pixels` in 0–255. Without maps of earlier layers, the last ones serve."""
    late_maps = features.get("late_maps", features["maps"])
    return {
        "late_maps": late_maps,
        # The summary speaks of an image's main subject. The mean cell speaks of all that it holds.
        "contents": ops.mean(features["maps"], axis=(1, 2)),
        "texture": texture(features.get("middle_maps", features["maps"]), ops),
        "layout": layout(late_maps, ops),
        "colour": colour(pixels, ops),
    }


def detail_views(details: dict[str, Tensor], ops: Ops = np) -> dict[str, Tensor]:
    """A second root lets a small patch of colour count beside a large background."""
    views = {name: details[name] for name in ("contents", "texture", "layout")}
    return views | {"colour": ops.sqrt(details["colour"])}


def texture(maps: Tensor, ops: Ops = np) -> Tensor:
    """Each channel's mean and deviation over the cells: `[N, H, W, C]` to `[N, 2C]`."""
    mean = ops.mean(maps, axis=(1, 2), keepdims=True)
    deviation = ops.sqrt(ops.mean(ops.square(maps - mean), axis=(1, 2)) + 1e-8)
    return ops.concatenate([mean[:, 0, 0], deviation], axis=-1)


def layout(maps: Tensor, ops: Ops = np) -> Tensor:
    """What lies in each cell of a coarse grid, row by row.

    Channels are added up in groups, which keeps distances about as a random projection would.
    """
    channels = maps.shape[-1]
    kept = min(channels, _LAYOUT_CHANNELS)
    groups = np.float32(np.arange(channels)[:, None] % kept == np.arange(kept))
    cells = ops.matmul(_shrunk(maps, LAYOUT_SIDE, ops), groups)
    return ops.reshape(cells, (-1, LAYOUT_SIDE**2 * kept))


def colour(pixels: Tensor, ops: Ops = np) -> Tensor:
    """The square root of an RGB histogram in which the centre counts most, `[N, levels³]`.

    A pixel is shared between the nearest levels, so that a slight change of light moves it little.
    """
    side, levels = min(pixels.shape[1], _COLOUR_SIDE), _COLOUR_LEVELS
    places = _shrunk(pixels, side, ops) * ((levels - 1) / 255)
    distances = ops.abs(places[..., None] - np.arange(levels, dtype=np.float32))
    shares = ops.maximum(1 - distances, 0.0)
    red, green, blue = (shares[:, :, channel] for channel in range(3))
    pairs = ops.reshape(red[..., None] * green[:, :, None], (-1, side**2, levels**2))
    counts = ops.matmul(ops.transpose(pairs, (0, 2, 1)), blue * _centre_weights(side))
    return ops.sqrt(ops.reshape(counts, (-1, levels**3)) + 1e-8)


def colour_places(pixels: np.ndarray, by_bin: np.ndarray) -> np.ndarray:
    """Shares a number for each of `colour`'s bins among one image's pixels of that colour."""
    side, levels = min(len(pixels), _COLOUR_SIDE), _COLOUR_LEVELS
    places = _shrunk(pixels[None].astype(np.float32), side, np)[0] * ((levels - 1) / 255)
    bins = places.round().astype(int) @ [levels**2, levels, 1]
    weights = _centre_weights(side).ravel()
    return (by_bin[bins] * weights / np.bincount(bins, weights)[bins]).reshape(side, side)


@functools.cache
def _centre_weights(side: int) -> np.ndarray:
    along = np.exp(-0.5 * (np.linspace(-1, 1, side) / _CENTRE_SPREAD) ** 2)
    return (np.outer(along, along).reshape(-1, 1) / along.sum() ** 2).astype(np.float32)


def _shrunk(grid: Tensor, side: int, ops: Ops) -> Tensor:
    """The means of `side` × `side` equal squares: `[N, H, W, C]` to `[N, side², C]`."""
    _, height, width, channels = grid.shape
    rows = ops.matmul(_averaging(height, side), ops.reshape(grid, (-1, height, width * channels)))
    cells = ops.matmul(_averaging(width, side), ops.reshape(rows, (-1, width, channels)))
    return ops.reshape(cells, (-1, side * side, channels))


@functools.cache
def _averaging(length: int, side: int) -> np.ndarray:
    """`[side, length]`: each old cell's share in each new one."""
    edges, starts = np.linspace(0, length, side + 1)[:, None], np.arange(length)
    overlaps = np.minimum(edges[1:], starts + 1) - np.maximum(edges[:-1], starts)
    return (overlaps.clip(0) * side / length).astype(np.float32)
