"""Weighs an image's views by how well each explains the labels.

Each view gives a linear kernel. The labels are taken for a Gaussian process whose kernel is a
weighted sum of those, plus noise, and the weights are the ones under which they are likeliest.
Fitting the weights to held-out accuracy instead overfits, and equal weights ruin kinds of bird.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.heads.embedding import Blend, Scaling, Views
from keras_attr.heads.whitening import Whitening, principal_axes
from keras_attr.rows import class_means, few_of_each, numbered, thinned

# Where the search starts, and the weights when no class has two images to compare.
_USUAL_WEIGHTS = {
    "summary": 1.0,
    "code": 0.04,
    "contents": 0.05,
    "texture": 0.03,
    "layout": 0.02,
    "colour": 0.02,
}
VIEWS = tuple(_USUAL_WEIGHTS)
# These are weighed apart, in the place of a summary that joins them.
_BOTH_BACKBONES = {"backbone": 0.5, "reading": 0.5}
_USUAL_NOISE = 0.1
_PULL = 0.3  # The precision of the prior on the weights' logarithms.
_MOST_STEPS, _SETTLED = 15, 0.05
# These bound the time of a fit and the size of a model.
MOST_WEIGHED_ROWS, _FEWEST_OF_A_CLASS = 240, 4
_MOST_WHITENED_ROWS, _MOST_AXES = 1200, 128
_SAMPLED_ROWS, _MOST_COMPONENTS = 600, 256
# Variation within classes is played down beyond this share of its sum, and half of the noise.
_FLOOR_SHARE = 1 / 768
# A class counts in the centre by this power of its size. At 1, a large class would be the centre
# itself, and the boundary would run through it. At 0, a few images' noise would move the centre.
_SIZE_POWER = 0.25


class Weights(NamedTuple):
    """`shares` has one for each view, and adds up to 1."""

    shares: np.ndarray
    noise: float


class Blender:
    """Holds images' views, each centred on the images of `pool` and at unit length.

    The summary's share stays between the least and the greatest of `summary_shares`. `scaled_as`
    gives the centres instead.
    """

    def __init__(
        self,
        views: Views,
        pool: np.ndarray | None = None,
        summary_shares: Sequence[float] = (0, 1),
        scaled_as: Blend | None = None,
    ) -> None:
        rows = np.arange(len(views["summary"])) if pool is None else pool
        names = (*_BOTH_BACKBONES, *VIEWS[1:]) if "backbone" in views else VIEWS
        self.unweighed = scaled_as or Blend(
            tuple(_scaling(n, views[n][rows]) for n in names if n in views)
        )
        self.scaled = self.unweighed.scaled(views).astype(np.float32)
        self.blocks = self.unweighed.blocks()
        self._pool, self._bounds = rows, (min(summary_shares), max(summary_shares))
        self._reduced: list[np.ndarray] = []

    def weights(self, rows: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> Weights:
        """Fits the views' weights. `labels` and `groups` have an entry for each of `rows`."""
        by_view = _USUAL_WEIGHTS | _BOTH_BACKBONES
        usual = np.array([*(by_view[name] for name in self.blocks), _USUAL_NOISE])
        if len(compared := _comparable(labels, groups)):
            pieces = [self.scaled[rows[compared], block] for block in self.blocks.values()]
            kernels = np.array([piece @ piece.T for piece in pieces], np.float64)
            classes = numbered(labels[compared])
            usual = likeliest_weights(kernels, np.eye(classes.max() + 1)[classes], usual)
        shares, noise = usual[:-1] / usual[:-1].sum(), usual[-1] / usual[:-1].sum()
        summaries, others = np.split(shares, [2 if "backbone" in self.blocks else 1])
        if len(others):
            share = np.clip(summaries.sum(), *self._bounds)
            shares = np.append(
                summaries / summaries.sum() * share, others / others.sum() * (1 - share)
            )
        return Weights(shares, float(noise))

    def blend(
        self, weights: Weights, rows: np.ndarray, labels: np.ndarray, image_weights: np.ndarray
    ) -> Blend:
        """Returns the weighed blend, whitened against the variation within classes.

        `image_weights` `[rows, 1]` average 1 within each class.
        """
        widths = [block.stop - block.start for block in self.blocks.values()]
        factors = np.repeat(np.sqrt(weights.shares), widths).astype(np.float32)
        values = self.scaled[rows] * factors
        some = thinned(np.arange(len(rows)), _MOST_WHITENED_ROWS)
        means = class_means(image_weights * values, labels)
        sizes = np.unique(labels, return_counts=True)[1]
        centre = np.average(means, axis=0, weights=sizes**_SIZE_POWER)
        spread = np.sqrt(image_weights[some]) * (values[some] - means[numbered(labels)[some]])
        variances, axes = principal_axes(spread, _MOST_AXES)
        floor = _FLOOR_SHARE * variances.sum() + weights.noise / (2 * len(some)) + 1e-9
        weakest = variances[_MOST_AXES] if len(variances) > _MOST_AXES else 0
        shrinking = np.sqrt((floor + weakest) / (floor + variances[:_MOST_AXES]))
        whitening = Whitening(*map(np.float32, (centre, axes, shrinking)))
        return dataclasses.replace(self.unweighed, factors=factors, whitening=whitening)

    def compact(self, weights: Weights) -> np.ndarray:
        """Every image's weighed views in fewer numbers, for finding neighbours and wrong labels."""
        if len(self.blocks) == 1:
            return self.scaled
        if not self._reduced:
            pieces = (self.scaled[:, block] for block in self.blocks.values())
            self._reduced = [piece @ components(piece[self._pool]) for piece in pieces]
        # A view of little weight keeps only its strongest components.
        counts = np.ceil(_MOST_COMPONENTS * np.sqrt(weights.shares)).astype(int)
        weighed = zip(self._reduced, weights.shares.tolist(), counts, strict=True)
        return np.hstack([share**0.5 * piece[:, :count] for piece, share, count in weighed])


def components(centred: np.ndarray) -> np.ndarray:
    """Unit columns along which the rows vary most. They span a few rows exactly."""
    variances, axes = principal_axes(thinned(centred, _SAMPLED_ROWS), _MOST_COMPONENTS)
    return (axes * (variances[:_MOST_COMPONENTS] > 1e-6 * variances[0])).astype(np.float32)


def likeliest_weights(kernels: np.ndarray, targets: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """For `kernels` `[K, N, N]` and one-hot `targets`: K weights and the noise, to one scale.

    It takes Newton's steps on their logarithms, with the average information for a Hessian.
    """
    # In a basis of contrasts between images, the targets' means drop out.
    count, classes = len(targets) - 1, targets.shape[1]
    contrasts = np.linalg.qr(np.eye(count + 1)[:, :-1] - 1 / (count + 1))[0]
    kernels = np.concatenate([contrasts.T @ kernels @ contrasts, np.eye(count)[None]])
    targets, free = contrasts.T @ targets, (classes - 1) / classes / 2
    logs = np.log(usual)
    for _ in range(_MOST_STEPS):
        weights = np.exp(logs)
        inverse = np.linalg.inv(np.tensordot(weights, kernels, 1))
        solved = inverse @ targets
        scale = np.sum(targets * solved) / (count * classes)
        pulls = weights[:, None, None] * (kernels @ solved)
        fits = np.sum(pulls * solved, axis=(1, 2)) / scale
        costs = classes * weights * np.einsum("kij,ij->k", kernels, inverse)
        slope = free * (fits - costs) - _PULL * (logs - np.log(usual))
        information = np.einsum("kic,lic->kl", pulls, inverse @ pulls) / scale
        information = free * (information - np.outer(fits, fits) / (count * classes))
        # Damped by the slope, so that no step is much longer than 2.
        step = np.linalg.solve(information + np.diag(_PULL + abs(slope) / 2), slope)
        logs += step
        if abs(step).max() < _SETTLED:
            break
    return np.exp(logs)


def _scaling(view: str, values: np.ndarray) -> Scaling:
    factors = np.ones(values.shape[1], np.float32)
    if view == "texture":  # A few of its numbers are far larger than the rest.
        deviation = values.std(axis=0)
        factors = 1 / (deviation + 0.1 * deviation.mean() + 1e-6)
    return Scaling(view, values.mean(axis=0, dtype=np.float64).astype(np.float32), factors)


def _comparable(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Samples the indices to weigh views on. Empty if the labels cannot tell views apart.

    It has one image of each group and class: copies agree in every view, most of all in layout.
    """
    pairs = np.column_stack([labels, numbered(groups)]).astype(int)
    places = np.sort(np.unique(pairs, axis=0, return_index=True)[1])
    classes, counts = np.unique(labels[places], return_counts=True)
    if len(classes) < 2 or counts.max() < 2:
        return places[:0]
    if len(places) <= MOST_WEIGHED_ROWS:
        return places
    each = max(MOST_WEIGHED_ROWS // len(classes), _FEWEST_OF_A_CLASS)
    largest = classes[np.argsort(-counts, kind="stable")[: MOST_WEIGHED_ROWS // each]]
    return few_of_each(places[np.isin(labels[places], largest)], labels, each)
