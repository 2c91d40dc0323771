"""A simulated person who paints a mask by correcting its fill."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from benchmarks.regions.data import UNLABELLED

_LENGTH, _WIDTH, _STEPS = 1 / 8, 1 / 100, 8  # Of a stroke, as shares of the longer side.


def with_stroke(strokes: np.ndarray, fill: np.ndarray | None, truth: np.ndarray) -> np.ndarray:
    """Paints along the middle of the largest wrong area, or of a class that has no stroke yet."""
    labels = np.unique(truth[truth != UNLABELLED])
    if fill is None:
        labels, fill = np.setdiff1d(labels, strokes), np.full_like(truth, UNLABELLED)
    if not len(labels):
        return strokes
    label, area = max(
        ((label, _largest((truth == label) & (fill != label))) for label in labels),
        key=lambda found: found[1].sum(),
    )
    depth, side = ndimage.distance_transform_edt(np.pad(area, 1))[1:-1, 1:-1], max(truth.shape)
    places, step = np.argwhere(area), _LENGTH * side / _STEPS
    path = [np.argwhere(depth == depth.max())[0]]
    for _ in range(_STEPS):
        places = places[np.linalg.norm(places - path[-1], axis=1) >= step]
        near = places[np.linalg.norm(places - path[-1], axis=1) < 1.5 * step]
        if len(near):
            path.append(near[depth[tuple(near.T)].argmax()])
    line, width = Image.new("1", truth.shape[::-1]), max(round(_WIDTH * side), 3)
    points = [(x, y) for y, x in path]
    ImageDraw.Draw(line).line(points, 1, width)
    ImageDraw.Draw(line).circle(points[0], width / 2, 1)
    return np.where(np.asarray(line) & (truth == label), label, strokes).astype(np.uint8)


def _largest(pixels: np.ndarray) -> np.ndarray:
    regions, count = ndimage.label(pixels)
    return regions == 1 + np.bincount(regions.ravel())[1:].argmax() if count else pixels
