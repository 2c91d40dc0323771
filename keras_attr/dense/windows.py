"""Cuts batches of windows from scenes, so that each class is seen about equally often."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.dense.scenes import Scene

_SHARE_AT_RANDOM = 0.3

# Patches, pixels and targets, each with a batch axis.
Batch = tuple[np.ndarray, np.ndarray, np.ndarray]


class Target(NamedTuple):
    """What a decoder should give for a scene, in a `grid` with the cells of its outputs.

    `spots` `[N, 3]` are worth a window: a class, and an x and a y in pixels.
    """

    scene: Scene
    grid: np.ndarray
    spots: np.ndarray


def batches(targets: Sequence[Target], side: int, patches: int, seed: int) -> Iterator[Batch]:
    """Has about so many `patches` a batch, in windows of at most `side` × `side`."""
    rng, first = np.random.default_rng(seed), targets[0]
    canvas = np.array(first.scene.patches.shape[:2])
    window, stride = canvas.clip(max=side), len(first.scene.pixels) // canvas[0]
    spots = np.concatenate([target.spots for target in targets])
    owners = np.repeat(np.arange(len(targets)), [len(target.spots) for target in targets])
    by_class = [np.flatnonzero(spots[:, 0] == label) for label in np.unique(spots[:, 0])]

    def drawn() -> Batch:
        if not by_class or rng.random() < _SHARE_AT_RANDOM:
            target = targets[int(rng.integers(len(targets)))]
            corner = rng.integers(canvas - window + 1)
        else:
            spot = rng.choice(by_class[rng.integers(len(by_class))])
            target = targets[owners[spot]]
            corner = spots[spot, :0:-1] / stride - rng.uniform(0.25, 0.75, 2) * window
            corner = corner.round().astype(int).clip(0, canvas - window)

        def cut(grid: np.ndarray) -> np.ndarray:
            (top, left), (bottom, right) = (
                len(grid) // canvas[0] * np.array([corner, corner + window])
            )
            return grid[top:bottom, left:right]

        return cut(target.scene.patches), cut(target.scene.pixels), cut(target.grid)

    count = max(round(patches / window.prod()), 2)
    while True:
        windows, pixels, grids = zip(*(drawn() for _ in range(count)), strict=True)
        yield np.stack(windows), np.stack(pixels), np.stack(grids)
