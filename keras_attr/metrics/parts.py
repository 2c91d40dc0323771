"""How good the attended parts are."""

import numpy as np


def part_overlap(attention: np.ndarray) -> np.ndarray:
    """Σ min(a, b) of maps that sum to 1, averaged over pairs: `[N, parts, H, W]` to `[N]`."""
    maps = _distributions(attention)
    first, second = np.triu_indices(maps.shape[1], 1)
    return np.minimum(maps[:, first], maps[:, second]).sum(axis=(1, 2, 3)) / max(len(first), 1)


def part_centroids(attention: np.ndarray) -> np.ndarray:
    """Each part's centre as (x, y) in 0–1: `[N, parts, H, W]` to `[N, parts, 2]`."""
    maps = _distributions(attention)
    rows, columns = ((np.arange(size) + 0.5) / size for size in maps.shape[2:])
    return np.stack([maps.sum(axis=2) @ columns, maps.sum(axis=3) @ rows], axis=-1)


def keypoint_error(
    fit_centroids: np.ndarray,
    fit_keypoints: np.ndarray,
    centroids: np.ndarray,
    keypoints: np.ndarray,
) -> float:
    """Regresses keypoints linearly from part centroids; the mean miss in percent of the sides.

    Keypoints are `[N, points, 2]` in 0–1, and NaN where hidden.
    """
    fit_inputs, inputs = (
        np.column_stack([c.reshape(len(c), -1), np.ones(len(c))])
        for c in (fit_centroids, centroids)
    )
    misses = []
    for known, wanted in zip(fit_keypoints.swapaxes(0, 1), keypoints.swapaxes(0, 1), strict=True):
        visible = ~np.isnan(known[:, 0])
        weights = np.linalg.lstsq(fit_inputs[visible], known[visible], rcond=None)[0]
        misses.append(np.linalg.norm(inputs @ weights - wanted, axis=1))
    return float(100 * np.nanmean(misses))


def _distributions(attention: np.ndarray) -> np.ndarray:
    maps = np.asarray(attention, np.float64) + 1e-30
    return maps / maps.sum(axis=(2, 3), keepdims=True)
