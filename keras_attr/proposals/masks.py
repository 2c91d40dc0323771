"""Fills in a mask from strokes, by logistic regression on each cell's patch and colours."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage, optimize

from keras_attr.dense.decoder import applied
from keras_attr.dense.scenes import main_axes
from keras_attr.heads import grids
from keras_attr.heads.embedding import Dense, softmax
from keras_attr.proposals.maps import Maps
from keras_attr.regions import UNLABELLED, Size
from keras_attr.rows import floats

_CELLS_A_PATCH = 7  # Along its side.
_CHANNELS, _PATCH_WEIGHT = 64, 0.3
_BLURS = (1.5, 4.0)  # In cells.
_SAMPLED_PATCHES = 600
_OWN_SAMPLES, _OTHERS_SAMPLES = 1500, 2000
_PENALTY, _STEPS = 0.01, 30
_PULL, _PULL_SIDE = 3.0, 21  # How strongly a stroke corrects the cells around it, and how many.


class PaintedImage(NamedTuple):
    """`numbers` are classes or UNLABELLED, at any size."""

    maps: Maps
    numbers: np.ndarray


class _Samples(NamedTuple):
    features: np.ndarray
    labels: np.ndarray
    weights: np.ndarray


class _Cells(NamedTuple):
    """An image's features: those of each patch, and the colours of each of the finer cells."""

    patches: np.ndarray
    colours: np.ndarray

    @property
    def size(self) -> Size:
        return self.colours.shape[1], self.colours.shape[0]

    def samples(self, numbers: np.ndarray, most: int, weight: float = 1) -> _Samples:
        """Takes equally many cells of each class. Their weights undo that, and sum to `weight`."""
        labels = _resized(numbers, self.size).ravel()
        totals = np.bincount(labels, minlength=256)[:UNLABELLED]
        rng, each = np.random.default_rng(0), -(-most // max(int(np.count_nonzero(totals)), 1))
        members = (np.flatnonzero(labels == label) for label in np.flatnonzero(totals))
        chosen = [rng.choice(cells, min(len(cells), each), replace=False) for cells in members]
        places = np.concatenate([np.zeros(0, int), *chosen])
        ys, xs = np.divmod(places, self.size[0])
        points = (np.column_stack([xs, ys]) + 0.5) / _CELLS_A_PATCH
        patches = grids.sampled(self.patches, points[:, :1], points[:, 1:])[:, 0, 0]
        of_class = totals[labels[places]]
        weights = weight * (of_class / each).clip(1) / max(totals.sum(), 1)
        return _Samples(np.hstack([patches, self.colours[ys, xs]]), labels[places], floats(weights))

    def logits(self, layer: Dense) -> np.ndarray:
        """`[classes, rows, columns]`"""
        of_patches, of_colours = np.split(layer.kernel, [self.patches.shape[2]])
        rows, columns, channels = self.colours.shape
        coarse = np.moveaxis(self.patches @ of_patches + layer.bias, 2, 0)
        fine = (of_colours.T @ self.colours.reshape(-1, channels).T).reshape(-1, rows, columns)
        return fine + grids.planes_enlarged(coarse[None], rows, columns)[0]


class MaskFiller:
    """Fills in one image. It also learns from the `others`, which have the same class numbers."""

    def __init__(self, maps: Maps, others: Sequence[PaintedImage]) -> None:
        self._cells, *cells = _cells_of([maps, *(other.maps for other in others)])
        self._others = [
            one.samples(other.numbers, _OTHERS_SAMPLES // len(others))
            for one, other in zip(cells, others, strict=True)
        ]

    def fill(self, strokes: np.ndarray) -> np.ndarray | None:
        """Returns a class for each pixel of `strokes`, or None before there are two classes."""
        own = self._cells.samples(strokes, _OWN_SAMPLES, weight=max(len(self._others), 1))
        features, labels, weights = map(np.concatenate, zip(own, *self._others, strict=True))
        classes, labels = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            return None
        logits = self._cells.logits(_logistic_regression(features, labels, weights))
        shares = np.exp(logits - logits.max(axis=0))
        shares /= shares.sum(axis=0)
        shares += _pull_of(_resized(strokes, self._cells.size), classes, shares)
        return np.where(strokes == UNLABELLED, _best(shares, classes, strokes.shape), strokes)


def _cells_of(images: Sequence[Maps]) -> list[_Cells]:
    rng = np.random.default_rng(0)

    def sample_of(all_grids: Sequence[np.ndarray]) -> np.ndarray:
        rows = [grid.reshape(-1, grid.shape[2]) for grid in all_grids]
        each = -(-_SAMPLED_PATCHES // len(rows))
        return floats(np.concatenate([rng.choice(some, each) for some in rows]))

    colours = list(map(_colours, images))
    of_patches = main_axes(sample_of([maps.patches for maps in images]), _CHANNELS)
    of_colours = main_axes(sample_of(colours), colours[0].shape[2], 0.4, least_variance=1.0)
    return [
        _Cells(_PATCH_WEIGHT * applied(of_patches, floats(maps.patches)), applied(of_colours, own))
        for maps, own in zip(images, colours, strict=True)
    ]


def _resized(numbers: np.ndarray, size: Size) -> np.ndarray:
    return np.asarray(Image.fromarray(numbers).resize(size, Image.Resampling.NEAREST))


def _colours(maps: Maps) -> np.ndarray:
    """Each cell's colour, the colour around it at two scales, and how rough it is there."""
    size = (_CELLS_A_PATCH * maps.extent).astype(int).tolist()
    colours = floats(Image.fromarray(maps.pixels).resize(size, Image.Resampling.BOX))
    blurred = [ndimage.gaussian_filter(colours, (blur, blur, 0), truncate=2.5) for blur in _BLURS]
    roughness = ndimage.uniform_filter(abs(colours - blurred[0]).sum(axis=2), 5)
    return np.dstack([colours, *blurred, roughness])


def _logistic_regression(features: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Dense:
    """Stays in float32 and stops early, since the person is waiting."""
    weights = (weights / weights.sum())[:, None]
    centre = (weights * features).sum(axis=0)
    inputs = np.column_stack([features - centre, np.ones(len(features), np.float32)])
    wanted = np.eye(labels.max() + 1, dtype=np.float32)[labels]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        kernel = floats(flat).reshape(inputs.shape[1], -1)
        found = softmax(inputs @ kernel)
        entropy = -(weights * wanted * np.log(found + 1e-12)).sum()
        slope = inputs.T @ (weights * (found - wanted)) + _PENALTY * kernel
        return float(entropy + _PENALTY / 2 * np.square(kernel).sum()), slope.ravel().astype(float)

    start = np.zeros(inputs.shape[1] * wanted.shape[1])
    best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS})
    kernel = floats(best.x).reshape(inputs.shape[1], -1)
    return Dense(kernel[:-1], kernel[-1] - centre @ kernel[:-1])


def _pull_of(strokes: np.ndarray, classes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Spreads what the fit gets wrong on the strokes, so that a correction holds around itself."""
    misses = ((strokes == classes[:, None, None]) - shares) * (strokes != UNLABELLED)
    for _ in range(2):
        misses = ndimage.uniform_filter(misses, (0, _PULL_SIDE, _PULL_SIDE))
    return _PULL * misses


def _best(shares: np.ndarray, classes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Enlarges one class at a time, which bounds the memory and is quicker than `argmax`."""
    best, most = np.zeros(shape, np.uint8), np.full(shape, -np.inf, np.float32)
    size = shape[1], shape[0]
    for label, share in zip(classes, shares, strict=True):
        enlarged = np.asarray(Image.fromarray(share).resize(size, Image.Resampling.BILINEAR))
        np.copyto(best, label, where=enlarged > most)
        np.maximum(most, enlarged, out=most)
    return best
