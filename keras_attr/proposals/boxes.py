"""Proposes the boxes that are like those drawn so far.

Ridge regression on the patches says where a centre may lie. Kernel ridge regression on shifted
copies of the drawn boxes then moves each candidate into place, and predicts how well it fits.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage

from keras_attr.answers import FOUND_ABOVE, Candidates
from keras_attr.kinds.boxes.head import overlaps
from keras_attr.kinds.boxes.targets import HEAT, grid_of
from keras_attr.proposals.box_features import BoxFeatures, boxes_at, centres_of, sides_of
from keras_attr.rows import floats, thinned, unit_rows

_SAMPLES, _MOST_SAMPLES_A_BOX, _MOST_BACKGROUND = 1500, 72, 300
_SHARE_OF_BOXES = 0.65
_OWN_SHARE = 3  # The image at hand gets so many times the samples of another.
_SHIFTS, _LEAST_SHIFT = (0.1, 0.2, 0.35), 0.03  # As shares of a box's sides.
# In an unfinished image, whatever has no box may still be a thing.
_UNFINISHED_WEIGHT, _UNFINISHED_HEAT_WEIGHT = 0.02, 0.2
_CENTRE_WEIGHT, _HEAT_PENALTY = 10, 0.03
_CANDIDATES_A_BOX, _CANDIDATES = 10, (600, 2000)
_FEATURE_WEIGHTS, _SIDES_WEIGHT = (0.5, 1.0, 0.5), 0.5
_SHARPNESS, _SCORE_PENALTY, _SHIFT_PENALTY = 0.28, 0.05, 0.15
_MOVES = 2
_LIFT, _FEW_BOXES = 0.2, 6  # From a few boxes, all other things score too low.
# Overlaps: for a box to learn its shift, to be the same thing, and to vote on a box's edges.
_NEAR, _SAME_THING, _VOTES = 0.2, 0.15, 0.6
_SAME_BOX = 0.3  # A proposal that overlaps a deleted one by more is not made again.


class BoxedImage:
    """What a person has said of one image. Boxes are in patches, and have a width and a height."""

    def __init__(
        self,
        features: BoxFeatures,
        classes: np.ndarray,
        edges: np.ndarray,
        dismissed: np.ndarray,
        is_done: bool,
    ) -> None:
        self.features, self.classes, self.is_done = features, classes, is_done
        self.edges, self.dismissed = floats(edges), floats(dismissed)

    @functools.cached_property
    def heat_equations(self) -> np.ndarray:
        """The normal equations for the heat of centres, with their right side as a last column."""
        patches = self.features.patches
        heat = grid_of(self.classes, self.edges, *patches.shape[:2])[..., HEAT].ravel()
        rows = np.column_stack([patches.reshape(len(heat), -1), np.ones_like(heat), heat])
        weights = _CENTRE_WEIGHT * heat + (1 if self.is_done else _UNFINISHED_HEAT_WEIGHT)
        return ((rows * weights[:, None]).T @ rows)[:-1].astype(float)


class _Samples(NamedTuple):
    """Boxes to learn from, each with how it differs from the nearest true one."""

    overlaps: np.ndarray
    weights: np.ndarray
    classes: np.ndarray
    shifts: np.ndarray


class BoxProposer:
    """Learns from `images`, of which one at least has a box. `at_hand` is being drawn on."""

    def __init__(self, images: Sequence[BoxedImage], at_hand: BoxedImage | None = None) -> None:
        self._rng, self._is_alone = np.random.default_rng(0), len(images) == 1
        equations = np.sum([image.heat_equations for image in images], axis=0)
        penalty = _HEAT_PENALTY * equations[-1, -2] * np.eye(len(equations))
        self._to_heat = floats(np.linalg.solve(equations[:, :-1] + penalty, equations[:, -1])[:-1])
        boxed = [
            (image.features, thinned(image.edges, 100)) for image in images if len(image.edges)
        ]
        self._sides = np.concatenate([sides_of(edges) for _, edges in boxed])
        self._looks = unit_rows(np.concatenate([features.inside(e) for features, e in boxed]))
        counts = np.array([len(image.edges) for image in images])
        self._lift = _LIFT * _FEW_BOXES / max(counts.sum(), _FEW_BOXES)
        self._count = int(np.clip(_CANDIDATES_A_BOX * counts.max(), *_CANDIDATES))

        shares = np.sqrt(counts + 1) * [_OWN_SHARE if i is at_hand else 1 for i in images]
        drawn = list(map(self._sampled, images, _SAMPLES * shares / shares.sum()))
        parts = [np.concatenate(part) for part in zip(*(one[0] for one in drawn), strict=True)]
        samples = _Samples(*map(np.concatenate, zip(*(one[1] for one in drawn), strict=True)))
        self._centres = [part.mean(axis=0) for part in parts]
        spreads = [np.sqrt(part.var(axis=0).sum()) + 1e-6 for part in parts[:-1]]
        self._scales = floats([*np.divide(_FEATURE_WEIGHTS, spreads), _SIDES_WEIGHT])
        self._inputs = self._joined(parts)

        kernel, is_near = _kernel(self._inputs, self._inputs), samples.overlaps > _NEAR
        by_class = np.eye(samples.classes.max() + 1)[samples.classes] * samples.overlaps[:, None]
        self._near_inputs = self._inputs[is_near]
        near = kernel[np.ix_(is_near, is_near)]
        self._to_shifts = _ridge(near, _SHIFT_PENALTY, samples.shifts[is_near])
        self._to_scores = _ridge(kernel, _SCORE_PENALTY / samples.weights, by_class)

    def propose(self, image: BoxedImage, least_score: float = FOUND_ABOVE) -> Candidates:
        """Returns boxes beside those that the image has. A score is the overlap to expect."""
        features = image.features
        edges = self._candidates(features, self._count)
        for _ in range(_MOVES):
            inputs = self._joined(features(edges))
            edges = _shifted(edges, _kernel(inputs, self._near_inputs) @ self._to_shifts)
        by_class = _kernel(self._joined(features(edges)), self._inputs) @ self._to_scores
        edges, scores = (
            edges.clip(0, np.tile(features.extent, 2)),
            by_class.sum(axis=1) + self._lift,
        )
        is_free = _most_overlap(edges, image.edges) <= _SAME_THING
        is_free &= _most_overlap(edges, image.dismissed) <= _SAME_BOX
        rows = np.flatnonzero(is_free & (scores > least_score) & (sides_of(edges).min(axis=1) > 0))
        rows = rows[np.argsort(-scores[rows])]
        overlap = overlaps(edges[rows], edges[rows])
        kept = _strongest(overlap)
        votes = (overlap[kept] > _VOTES) * scores[rows] ** 4
        voted = votes @ edges[rows] / votes.sum(axis=1, keepdims=True)
        best = rows[kept]
        return Candidates(by_class[best].argmax(axis=1), voted, scores[best].clip(max=1))

    def _candidates(self, features: BoxFeatures, count: int) -> np.ndarray:
        """Boxes on the hottest patches, with the sides of the drawn boxes that look most alike."""
        heat = features.patches @ self._to_heat
        heat += (heat - ndimage.uniform_filter(heat, 3)) / 2
        ys, xs = np.divmod(np.argsort(-heat.ravel())[:count], heat.shape[1])
        likeness = np.exp(15 * unit_rows(features.patches[ys, xs]) @ self._looks.T)
        sides = np.exp(likeness @ np.log(self._sides) / likeness.sum(axis=1, keepdims=True))
        return boxes_at(np.column_stack([xs, ys]) + 0.5, sides)

    def _sampled(self, image: BoxedImage, count: float) -> tuple[list[np.ndarray], _Samples]:
        rng, true, dismissed = self._rng, image.edges, image.dismissed[-_MOST_BACKGROUND // 2 :]
        copies = min(int(np.ceil(_SHARE_OF_BOXES * count)), _MOST_SAMPLES_A_BOX * len(true))
        spreads = np.where(np.arange(copies) < len(true), _LEAST_SHIFT, rng.choice(_SHIFTS, copies))
        originals = true[np.resize(rng.permutation(len(true)), copies)]
        edges = np.concatenate(
            [
                _shifted(originals, rng.normal(size=originals.shape) * spreads[:, None]),
                dismissed,
                _shifted(dismissed, rng.normal(0, _SHIFTS[0], dismissed.shape)),
                self._background(image, min(int((1 - _SHARE_OF_BOXES) * count), _MOST_BACKGROUND)),
            ]
        )
        overlap, nearest, classes = _most_overlap(edges, true), edges, np.zeros(len(edges), int)
        if len(true):
            rows = overlaps(edges, true).argmax(axis=1)
            nearest, classes = true[rows], image.classes[rows]
        is_sure = image.is_done | (overlap > FOUND_ABOVE)
        is_sure[copies : copies + 2 * len(dismissed)] = True
        weights = np.where(is_sure, 1, _UNFINISHED_WEIGHT)
        return image.features(edges), _Samples(overlap, weights, classes, _shifts(edges, nearest))

    def _background(self, image: BoxedImage, count: int) -> np.ndarray:
        """A finished image's likeliest false finds. Of any other, boxes at random."""
        rng, count = self._rng, max(count, 4)
        if image.is_done:
            edges = self._candidates(image.features, min(8 * len(image.edges) + 100, self._count))
            edges = edges[_most_overlap(edges, image.edges) < 0.15]
            return edges[np.argsort(rng.random(len(edges)) * (np.arange(len(edges)) + 30))[:count]]
        count //= 1 if self._is_alone else 4
        sides = rng.choice(self._sides, count) * np.exp(rng.normal(0, 0.2, (count, 2)))
        return boxes_at(rng.random((count, 2)) * image.features.extent, sides)

    def _joined(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        scaled = zip(parts, self._centres, self._scales, strict=True)
        return np.hstack([(part - centre) * scale for part, centre, scale in scaled])


def _kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    distances = first @ (-2 * second.T)
    distances += np.square(first).sum(axis=1, keepdims=True)
    distances += np.square(second).sum(axis=1)
    distances *= -_SHARPNESS
    return np.exp(distances, out=distances)


def _ridge(kernel: np.ndarray, penalty: float | np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Overwrites `kernel`."""
    kernel[np.diag_indices_from(kernel)] += penalty
    return linalg.cho_solve(linalg.cho_factor(kernel.T, overwrite_a=True), floats(wanted))


def _most_overlap(edges: np.ndarray, others: np.ndarray) -> np.ndarray:
    return overlaps(edges, others).max(axis=1, initial=0)


def _shifts(edges: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """How far each box's centre is to move, and the log of how much its sides are to grow."""
    moves = (centres_of(wanted) - centres_of(edges)) / sides_of(edges)
    return np.hstack([moves, np.log(sides_of(wanted) / sides_of(edges))])


def _shifted(edges: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    sides = sides_of(edges)
    return boxes_at(centres_of(edges) + shifts[:, :2] * sides, sides * np.exp(shifts[:, 2:]))


def _strongest(overlap: np.ndarray) -> list[int]:
    """Greedy non-maximum suppression, of boxes that are in the order of their scores."""
    kept, is_covered = [], np.zeros(len(overlap), bool)
    for row in range(len(overlap)):
        if not is_covered[row]:
            kept.append(row)
            is_covered |= overlap[row] > _SAME_THING
    return kept
