"""Logistic regression on DINOv2's patches, and a random forest on filters, as in ilastik.

Each yields its answers under several settings, of which the best is taken with hindsight.
"""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier

from benchmarks import harness
from benchmarks.regions.data import UNLABELLED, Annotated
from keras_attr import FeatureExtractor

_SIZE, _GRID = 448, 32
_PIXELS_AN_IMAGE, _SCALES = 6000, (0.7, 1.6, 3.5, 8)


def boxes_by_patches(train: Annotated, test: Annotated) -> Iterator[list[list[tuple]]]:
    """A box around each connected region of a class."""
    grids = []
    for path, boxes in zip(train.paths, train.truths, strict=True):
        grid, scale = np.zeros((_GRID, _GRID), int), _GRID / np.tile(Image.open(path).size, 2)
        for label, *edges in sorted(boxes, key=lambda b: (b[1] - b[3]) * (b[4] - b[2])):
            x0, y0, x1, y1 = np.round(edges * scale).astype(int)
            grid[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)] = train.names.index(label) + 1
        grids.append(grid)
    for planes in _by_patches(train, grids, test, len(train.names) + 1):
        yield [_regions(each, test.names) for each in planes]


def masks_by_patches(train: Annotated, test: Annotated) -> Iterator[list[np.ndarray]]:
    grids = [
        np.asarray(Image.fromarray(mask).resize((_GRID, _GRID), Image.Resampling.NEAREST))
        for mask in train.truths
    ]
    for planes in _by_patches(train, grids, test, len(train.names)):
        yield [each.argmax(axis=0) for each in planes]


def masks_by_forest(train: Annotated, test: Annotated) -> Iterator[list[np.ndarray]]:
    """The settings are how much more a thing weighs than the background, and a smoothing."""
    rng, features, labels = np.random.default_rng(0), [], []
    for path, mask in zip(train.paths, train.truths, strict=True):
        pixels = rng.choice(np.flatnonzero(mask != UNLABELLED), _PIXELS_AN_IMAGE)
        features.append(_filters(path)[pixels])
        labels.append(mask.ravel()[pixels])
    forest = RandomForestClassifier(40, min_samples_leaf=3, n_jobs=-1, random_state=0)
    forest.fit(np.concatenate(features), np.concatenate(labels))
    planes = [
        forest.predict_proba(_filters(path)).T.reshape(-1, *mask.shape)
        for path, mask in zip(test.paths, test.truths, strict=True)
    ]
    for smoothing in (0, 2):
        smooth = [ndimage.gaussian_filter(each, (0, smoothing, smoothing)) for each in planes]
        for weight in (1, 2, 4):
            weights = np.where(forest.classes_ == 0, 1, weight)[:, None, None]
            yield [forest.classes_[(weights * each).argmax(axis=0)] for each in smooth]


def _by_patches(
    train: Annotated, grids: list[np.ndarray], test: Annotated, classes: int
) -> Iterator[list[np.ndarray]]:
    """Each test image's probabilities `[classes, height, width]`."""
    extractor, labels = FeatureExtractor(image_size=_SIZE), np.ravel(grids)
    known, asked = (np.asarray(extractor.extract(s.paths, maps=True).maps) for s in (train, test))
    known, asked = (maps.reshape(-1, maps.shape[-1]).astype(np.float32) for maps in (known, asked))
    known, labels = known[labels != UNLABELLED], labels[labels != UNLABELLED]
    for weights in (None, "balanced"):
        model = harness.logistic(known, labels, C=0.1, class_weight=weights)
        probabilities = np.zeros((len(asked), classes), np.float32)
        probabilities[:, model.classes_] = model.predict_proba(asked)
        maps = probabilities.reshape(-1, _GRID, _GRID, classes).transpose(0, 3, 1, 2)
        yield [
            np.array([Image.fromarray(plane).resize(Image.open(path).size) for plane in planes])
            for path, planes in zip(test.paths, maps, strict=True)
        ]


def _regions(planes: np.ndarray, names: list[str]) -> list[tuple]:
    found, best = [], planes.argmax(axis=0)
    for label, name in enumerate(names, 1):
        for rows, columns in ndimage.find_objects(ndimage.label(best == label)[0]):
            score = float(planes[label, rows, columns].max())
            found.append((name, columns.start, rows.start, columns.stop, rows.stop, score))
    return found


@functools.lru_cache(64)
def _filters(path: Path) -> np.ndarray:
    colours = np.asarray(Image.open(path).convert("RGB"), np.float32).transpose(2, 0, 1)
    planes, grey = list(colours), colours.mean(axis=0)
    for scale in _SCALES:
        planes += [ndimage.gaussian_filter(plane, scale) for plane in colours]
        xx, xy, yy = (ndimage.gaussian_filter(grey, scale, o) for o in ((0, 2), (1, 1), (2, 0)))
        spread = np.hypot(xx - yy, 2 * xy)
        planes += [xx + yy + spread, xx + yy - spread]
        planes.append(ndimage.gaussian_gradient_magnitude(grey, scale))
    red, green, blue = planes[3:6] / (np.sum(planes[3:6], axis=0) + 1)
    return np.stack([*planes, red, green, blue], axis=-1).reshape(grey.size, -1)
