"""Describes a box by the patches and the edges in it and around it."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from keras_attr.dense.decoder import applied
from keras_attr.dense.scenes import main_axes
from keras_attr.heads.embedding import Dense
from keras_attr.heads.grids import sampled
from keras_attr.kinds.boxes.head import areas_of, log_sides
from keras_attr.proposals.maps import Maps
from keras_attr.rows import floats

_CHANNELS, _LEADING_CHANNELS, _WHITENING = 128, 32, 0.4
_SAMPLED_PATCHES = 900
_CONTEXT = 1.5  # The sides of what is looked at, as multiples of the box's.
_PATCH_GRID, _EDGE_GRID = 5, 10


class BoxFeatures:
    """One image's reduced patches and its grey pixels. All boxes here are measured in patches."""

    def __init__(self, maps: Maps, of_patches: Dense, usual_side: float) -> None:
        self.extent, self.patches = maps.extent, applied(of_patches, floats(maps.patches))
        self._leading = np.ascontiguousarray(self.patches[..., :_LEADING_CHANNELS])
        # A usual box's grid has a point for about each pixel, or fine patterns would alias.
        self._scale = min(maps.stride, _EDGE_GRID / usual_side)
        size = np.round(self.extent * self._scale).clip(1).astype(int).tolist()
        grey = Image.fromarray(maps.pixels).convert("L").resize(size, Image.Resampling.BILINEAR)
        self._grey = floats(grey)[..., None]

    def __call__(self, edges: np.ndarray) -> list[np.ndarray]:
        """What each box holds, how that is laid out, where edges run, and its log sides."""
        grey = _on_grid(self._grey, edges * self._scale, _EDGE_GRID + 1, _CONTEXT)[..., 0]
        across, down = abs(np.diff(grey, axis=2)), abs(np.diff(grey, axis=1))
        slopes = np.sqrt([across[:, 1:] + across[:, :-1], down[:, :, 1:] + down[:, :, :-1]])
        slopes = np.moveaxis(slopes, 0, 1).reshape(len(edges), -1)
        slopes /= np.sqrt(np.square(slopes).mean(axis=1, keepdims=True)) + 1
        layout = _on_grid(self._leading, edges, _PATCH_GRID, _CONTEXT).reshape(len(edges), -1)
        return [self.inside(edges), layout, slopes, floats(log_sides(edges))]

    def inside(self, edges: np.ndarray) -> np.ndarray:
        return _on_grid(self.patches, edges, 2, 0.7).mean(axis=(1, 2))


def features_of(images: Sequence[Maps], boxes: Sequence[np.ndarray]) -> list[BoxFeatures]:
    """Reduces all images to the axes along which the patches near their `boxes` vary most."""
    rng, sample, each = np.random.default_rng(0), [], -(-_SAMPLED_PATCHES // (3 * len(images)))
    for maps, edges in zip(images, boxes, strict=True):
        places = rng.random((each, 2)) * maps.extent
        if len(edges):
            some = rng.choice(edges, 2 * each)
            near = centres_of(some) + sides_of(some) * rng.normal(0, 0.5, (len(some), 2))
            places = np.concatenate([places, near])
        xs, ys = places.clip(0, maps.extent - 1).astype(int).T
        sample.append(floats(maps.patches[ys, xs]))
    of_patches = main_axes(np.concatenate(sample), _CHANNELS, _WHITENING)
    usual_side = float(np.sqrt(np.median(areas_of(np.concatenate(boxes)))))
    return [BoxFeatures(maps, of_patches, max(usual_side, 0.1)) for maps in images]


def centres_of(edges: np.ndarray) -> np.ndarray:
    return (edges[:, :2] + edges[:, 2:]) / 2


def sides_of(edges: np.ndarray) -> np.ndarray:
    return edges[:, 2:] - edges[:, :2]


def boxes_at(centres: np.ndarray, sides: np.ndarray) -> np.ndarray:
    return floats(np.hstack([centres - sides / 2, centres + sides / 2]))


def _on_grid(grid: np.ndarray, edges: np.ndarray, points: int, context: float) -> np.ndarray:
    steps = context * ((np.arange(points) + 0.5) / points - 0.5)
    places = centres_of(edges)[..., None] + sides_of(edges)[..., None] * steps
    return sampled(grid, places[:, 0], places[:, 1])
