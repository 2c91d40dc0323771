"""What the decoder learns from boxes: a heat at each centre, and the distances to the sides."""

import numpy as np

from keras_attr._types import Ops, Tensor
from keras_attr.kinds.boxes.head import LARGEST_LOG_DISTANCE, areas_of
from keras_attr.regions import IGNORED

HEAT, HEAT_WEIGHT, SIDES = 0, 1, slice(3, 7)  # Between these lies the sides' weight.
_SPREAD, _LEAST_SPREAD = 0.2, 0.8  # Of a heat: as a share of its box's side, and in cells.
_LEAST_HEAT_FOR_SIDES = 0.15
_SIDES_LOSS_WEIGHT = 4.0
_LEAST_VISIBLE = 0.4


def visible(
    classes: np.ndarray, edges: np.ndarray, canvas: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Cuts boxes to the canvas. One that is mostly outside it is ignored."""
    cut = edges.clip(0, np.tile(canvas, 2)).astype(np.float32)
    classes = np.where(areas_of(cut) < _LEAST_VISIBLE * areas_of(edges), IGNORED, classes)
    return classes[areas_of(cut) > 0], cut[areas_of(cut) > 0]


def grid_of(classes: np.ndarray, edges: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """`edges` are in cells. Where boxes overlap, a cell goes to the one that heats it most."""
    grid = np.zeros((rows, columns, SIDES.stop), np.float32)
    grid[..., HEAT_WEIGHT], grid[..., SIDES] = 1, 1
    for left, top, right, bottom in edges[classes == IGNORED]:
        grid[int(top) : int(bottom) + 1, int(left) : int(right) + 1, HEAT_WEIGHT] = 0
    for left, top, right, bottom in edges[classes != IGNORED]:
        xs, ys = _cells_around(left, right, columns), _cells_around(top, bottom, rows)
        heat = np.outer(_bump(ys, top, bottom), _bump(xs, left, right))
        learns_sides = heat * (heat > _LEAST_HEAT_FOR_SIDES)
        x, y = np.meshgrid(xs + 0.5, ys + 0.5)
        sides = np.stack([x - left, y - top, right - x, bottom - y], axis=-1).clip(0.1)
        values = np.dstack(
            [heat, np.ones_like(heat), learns_sides / np.sqrt(learns_sides.sum()), sides]
        )
        window = grid[ys[0] : ys[-1] + 1, xs[0] : xs[-1] + 1]
        is_hotter = heat > window[..., HEAT]
        window[is_hotter] = values[is_hotter]
    return grid


def box_loss(targets: Tensor, outputs: Tensor, ops: Ops) -> Tensor:
    """Quality focal loss for the heat, and generalised IoU for the sides."""
    heat, heat_weights, weights, *wanted = ops.unstack(targets, axis=-1)
    logits, *logs = ops.unstack(outputs, axis=-1)
    misses = ops.square(heat - ops.sigmoid(logits)) * (ops.softplus(logits) - heat * logits)
    heat_loss = ops.sum(heat_weights * misses) / (ops.sum(heat) + 4)

    found = [ops.exp(ops.minimum(log, LARGEST_LOG_DISTANCE)) for log in logs]
    shared, hull = _area(*map(ops.minimum, wanted, found)), _area(*map(ops.maximum, wanted, found))
    union = _area(*wanted) + _area(*found) - shared
    sides_loss = ops.sum(weights * (2 - shared / union - union / hull)) / (ops.sum(weights) + 1)
    return heat_loss + _SIDES_LOSS_WEIGHT * sides_loss


def _area(left: Tensor, up: Tensor, right: Tensor, down: Tensor) -> Tensor:
    return (left + right) * (up + down)


def _cells_around(start: float, end: float, count: int) -> np.ndarray:
    return np.arange(max(int(start) - 1, 0), min(int(end) + 2, count))


def _bump(cells: np.ndarray, start: float, end: float) -> np.ndarray:
    spread = max(_SPREAD * (end - start), _LEAST_SPREAD)
    bump = np.exp(-0.5 * np.square((cells + 0.5 - (start + end) / 2) / spread))
    return bump / bump.max()
