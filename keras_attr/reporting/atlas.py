"""The atlas: each part's prototypes as crops, with the labels and attributes that go with them.

A prototype here is a cluster of one part's codes, so no image appears under two of a part's.
"""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_attr import parallel
from keras_attr.rows import unit_rows

ATLAS_IMAGES = 256  # Enough to cluster.
IMAGE_SIDE = 192
_MOST_PARTS, _PROTOTYPES, _CROPS, _NAMED = 16, 4, 3, 3
_CROP_SIDE, _CROPPED_SHARE = 72, 0.375
_LEAST_LEAD = 0.5  # In standard deviations, of a prototype's images over all.


class Prototype(NamedTuple):
    """`share` is of the images, in percent. `crops` is a strip of its most typical ones."""

    share: float
    crops: np.ndarray
    labels: list[str]
    attributes: list[str]


def atlas_of(
    codes: np.ndarray,
    centres: np.ndarray,
    pixels: Callable[[int], np.ndarray],
    labels: Mapping[str, np.ndarray],
    attributes: Mapping[str, np.ndarray],
) -> list[list[Prototype]]:
    """Returns each part's prototypes, the commonest first.

    Args:
        codes: `[N, parts, K]`.
        centres: `[N, parts, 2]`, each part's (x, y) in 0–1.
        pixels: gives an image by its place among the N.
        labels, attributes: by name, how much each image has of it.
    """
    by_part = [_clusters(code) for code in codes.swapaxes(0, 1)[:_MOST_PARTS]]
    shown = sorted({row for clusters in by_part for rows in clusters for row in rows[:_CROPS]})
    images = dict(
        zip(shown, parallel.in_order(pixels, shown, parallel.worker_count()), strict=True)
    )

    def prototype(part: int, rows: np.ndarray) -> Prototype:
        crops = [crop(images[row], centres[row, part]) for row in rows[:_CROPS]]
        named = _most_typical(labels, rows), _most_typical(attributes, rows)
        return Prototype(100 * len(rows) / len(codes), np.hstack(crops), *named)

    return [
        list(map(functools.partial(prototype, part), clusters))
        for part, clusters in enumerate(by_part)
    ]


def crop(pixels: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """A square around `centre`, which is (x, y) in 0–1, moved to lie within the image."""
    corner = np.clip(centre - _CROPPED_SHARE / 2, 0, 1 - _CROPPED_SHARE)
    box = np.concatenate([corner, corner + _CROPPED_SHARE]) * np.tile(pixels.shape[1::-1], 2)
    return np.asarray(Image.fromarray(pixels).crop(tuple(box.round())).resize((_CROP_SIDE,) * 2))


def _clusters(code: np.ndarray) -> list[np.ndarray]:
    """Returns the rows of each cluster, those nearest to its centre first."""
    from sklearn.cluster import KMeans  # Slow to import.
    from sklearn.exceptions import ConvergenceWarning

    directions = unit_rows(code - code.mean(axis=0))
    model = KMeans(np.clip(len(code) // _CROPS, 1, _PROTOTYPES), n_init=1, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        distances = model.fit_transform(directions)
    order = np.argsort(distances.min(axis=1), kind="stable")
    clusters = [order[model.labels_[order] == cluster] for cluster in np.unique(model.labels_)]
    return sorted(clusters, key=len, reverse=True)


def _most_typical(amounts: Mapping[str, np.ndarray], rows: np.ndarray) -> list[str]:
    """Returns the names of which `rows` have clearly more than all images do."""
    leads = {
        name: (values[rows].mean() - values.mean()) / (values.std() + 1e-9)
        for name, values in amounts.items()
    }
    # A class among many cannot lead by much, so the bar falls with their number.
    least = _LEAST_LEAD / max(len(leads) / 10, 1) ** 0.5
    return [
        name
        for name in sorted(leads, key=leads.__getitem__, reverse=True)[:_NAMED]
        if leads[name] > least
    ]
