"""Finds parts by clustering, without labels or training."""

import dataclasses
import warnings

import numpy as np

from keras_attr.heads.embedding import Parts

SAMPLE_IMAGES = 64  # Enough to find the parts in.
_MOST_PROTOTYPES = 384


def fit_parts(maps: np.ndarray, count: int, seed: int) -> Parts:
    """Finds `count` parts in the maps. Prototypes are many, since no label shapes them."""
    parts = Parts(discover_parts(maps, count, seed) if count else None, mean=0.0)
    parts = dataclasses.replace(parts, mean=parts.attend(maps)[1].mean(axis=0))
    if maps.shape[-1] <= _MOST_PROTOTYPES:
        return parts  # They would only rotate the code.
    return dataclasses.replace(parts, prototypes=principal_directions(maps, _MOST_PROTOTYPES)[None])


def discover_parts(maps: np.ndarray, parts: int, seed: int) -> np.ndarray:
    """Unit vectors `[parts, C]` that each light one recurring region of `maps` `[N, H, W, C]`.

    The foreground is the quarter of each map that looks most like a centre and least like a
    border. With each image's foreground mean removed, what is left says which part a cell shows
    and not which class, and k-means groups it. Each vector is then fitted to pick out its group.
    """
    from sklearn.cluster import KMeans  # Slow to import, and answering does without it.
    from sklearn.exceptions import ConvergenceWarning

    count, height, width, channels = maps.shape
    cells = np.asarray(maps, np.float32).reshape(count, height * width, channels)
    rows, columns = np.meshgrid(
        np.linspace(-1, 1, height), np.linspace(-1, 1, width), indexing="ij"
    )
    radius = np.maximum(abs(rows), abs(columns)).ravel()
    typical = cells.mean(axis=0)
    centre = typical[radius <= max(0.5, radius.min())].mean(axis=0)
    inward = centre - typical[radius == radius.max()].mean(axis=0)

    kept = max(height * width // 4, min(parts, height * width))
    foreground = np.argsort(-(cells @ inward), axis=1)[:, :kept]
    samples = np.take_along_axis(cells, foreground[..., None], axis=1)
    samples = (samples - samples.mean(axis=1, keepdims=True)).reshape(-1, channels)
    samples /= np.linalg.norm(samples, axis=1, keepdims=True) + 1e-6
    rng = np.random.default_rng(seed)
    # Too few or identical cells leave some groups empty; those parts keep a random vector.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        groups = KMeans(min(parts, len(samples)), n_init=4, random_state=seed).fit_predict(samples)

    membership = np.zeros((count, height * width, parts), np.float32)
    membership[np.arange(count)[:, None], foreground, groups.reshape(count, kept)] = 1
    centred = (cells - cells.mean(axis=1, keepdims=True)).reshape(-1, channels)
    gram = (centred.T @ centred).astype(np.float64)
    gram += (gram.diagonal().mean() + 1e-6) * np.eye(channels)
    vectors = np.linalg.solve(gram, centred.T @ membership.reshape(-1, parts)).T
    vectors = vectors + 1e-9 * rng.normal(size=vectors.shape)
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def principal_directions(maps: np.ndarray, count: int) -> np.ndarray:
    """Unit vectors `[count, C]` along which the cells of `maps` `[N, H, W, C]` vary most.

    They are the linear autoencoder that reconstructs those cells best. Past C, they are zero.
    """
    cells = np.asarray(maps, np.float32).reshape(-1, maps.shape[-1])
    centred = cells - cells.mean(axis=0)
    directions = np.linalg.eigh(centred.T @ centred)[1].T[::-1][:count]
    return np.pad(directions, ((0, count - len(directions)), (0, 0)))
