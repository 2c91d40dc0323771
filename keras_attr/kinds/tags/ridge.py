"""Ridge regression for tags, in which each tag leans on the views that explain it.

One tag's labels say too little to fit weights on. So there are a few fixed mixtures of the views,
and each counts by how likely it makes those labels. Tags of one column, named "column: value",
answer one question, and so pool their evidence.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from keras_attr.heads.blending import MOST_WEIGHED_ROWS, components
from keras_attr.heads.embedding import softmax
from keras_attr.rows import numbered, thinned

# For features whose length is 1 on average. Choosing it on a few labels does worse than fixing it.
RIDGE = 1.0
_LEADING_SHARES = (0.5, 0.9)
_NOISES = np.array([0.03, 0.1, 0.3, 1.0, 3.0])
_LEAST_BELIEF = 0.05


class MixedRidge:
    """`blocks` gives each view's columns of the `centred` features.

    Attributes:
        shares: `[tags, views]`, how much each tag leans on each view.
    """

    def __init__(
        self,
        centred: np.ndarray,
        blocks: Mapping[str, slice],
        targets: np.ndarray,
        names: Sequence[str],
    ) -> None:
        self._questions = numbered(np.array([name.partition(": ")[0] for name in names]))
        self._blocks, self._width, self._targets = list(blocks.values()), centred.shape[1], targets
        self._bases = [_basis(centred[:, block], len(blocks)) for block in self._blocks]
        self._pieces = [
            centred[:, block] @ basis
            for block, basis in zip(self._blocks, self._bases, strict=True)
        ]
        self._mixtures = _mixtures(len(blocks))
        self._beliefs = self._weighed()  # [mixtures, tags]
        self.shares = self._beliefs.T @ self._mixtures

    def kernel(self) -> np.ndarray:
        """`[D, tags]`."""
        joined = np.hstack(self._pieces).astype(np.float64)
        widths = [piece.shape[1] for piece in self._pieces]
        is_dual = len(joined) < joined.shape[1]
        products = None if is_dual else joined.T @ joined
        solved = np.zeros((joined.shape[1], self._targets.shape[1]))
        for mixture, beliefs in zip(self._mixtures, self._beliefs, strict=True):
            if not len(tags := np.flatnonzero(beliefs)):
                continue
            roots, targets = np.sqrt(np.repeat(mixture, widths)), self._targets[:, tags]
            features = joined * roots
            gram = features @ features.T if products is None else products * np.outer(roots, roots)
            unit = np.trace(gram) / len(joined) + 1e-12
            system = gram + RIDGE * unit * np.eye(len(gram))
            solution = np.linalg.solve(system, targets if is_dual else features.T @ targets)
            weights = features.T @ solution if is_dual else solution
            solved[:, tags] += roots[:, None] * weights * beliefs[tags]
        kernel = np.zeros((self._width, solved.shape[1]), np.float32)
        by_view = np.split(solved, np.cumsum(widths)[:-1])
        for block, basis, weights in zip(self._blocks, self._bases, by_view, strict=True):
            kernel[block] = basis @ weights
        return kernel

    def _weighed(self) -> np.ndarray:
        if len(self._mixtures) == 1:
            return np.ones((1, self._targets.shape[1]))
        rows = thinned(np.arange(len(self._targets)), MOST_WEIGHED_ROWS)
        grams = np.array([piece[rows] @ piece[rows].T for piece in self._pieces], np.float64)
        mixed = (np.tensordot(mixture, grams, 1) for mixture in self._mixtures)
        evidence = [_evidence(gram, self._targets[rows]) for gram in mixed]
        pooled = np.array([np.bincount(self._questions, row)[self._questions] for row in evidence])
        beliefs = softmax(pooled.T).T
        beliefs[beliefs < np.minimum(_LEAST_BELIEF, beliefs.max(axis=0))] = 0
        return beliefs / beliefs.sum(axis=0)


def _basis(centred: np.ndarray, views: int) -> np.ndarray:
    return components(centred) if views > 1 else np.eye(centred.shape[1], dtype=np.float32)


def _mixtures(views: int) -> np.ndarray:
    """`[mixtures, views]`. In each, one view leads, and the others share the rest."""
    if views == 1:
        return np.ones((1, 1))
    leads = np.eye(views)
    return np.concatenate(
        [s * leads + (1 - s) * (1 - leads) / (views - 1) for s in _LEADING_SHARES]
    )


def _evidence(gram: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each tag's log marginal likelihood, under the noise and the scale that suit it best."""
    # Centring left one direction empty, and that would reward the least noise.
    sizes, axes = np.linalg.eigh(gram + 1)
    variances = sizes.clip(0) + _NOISES[:, None]
    misfits = (1 / variances) @ np.square(axes.T @ targets) + 1e-12
    return -0.5 * (len(gram) * np.log(misfits) + np.log(variances).sum(axis=1)[:, None]).min(axis=0)
