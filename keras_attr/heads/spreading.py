"""Guesses the classes of unlabelled images, by spreading labels (Zhou et al., 2004)."""

import functools
from typing import NamedTuple

import numpy as np
import scipy.sparse

from keras_attr.heads.blending import Blender, Weights
from keras_attr.neighbours import NeighbourIndex
from keras_attr.rows import class_means, unit_rows

_NEIGHBOURS, _NEIGHBOURS_WEIGHT = 10, 2.0
_ONE_WAY_WEIGHT = 0.05
_PASSED_ON = 0.8
_STEPS = 15
_LEAST_SHARE = 0.6
_MOST_GUESSES_A_CLASS = 50
_LEAST_FAMILIARITY = 0.4  # Of the typical guess's.
_SHARE_STEP, _MOST_GRAPHS = 0.2, 4


class LabelledRows(NamedTuple):
    """Rows to learn from, and their labels. A row may come more than once."""

    rows: np.ndarray
    labels: np.ndarray


class LikenessGraph:
    """Links each image to those most like it in `features`. `summaries` tell strangers."""

    def __init__(self, features: np.ndarray, summaries: np.ndarray | None = None) -> None:
        self.summaries = np.asarray(features if summaries is None else summaries, np.float32)
        self.directions = unit_rows(np.float32(features) - features.mean(axis=0, dtype=np.float32))
        rows, cosines = NeighbourIndex(self.directions).of_indexed_rows(_NEIGHBOURS)
        starts = np.arange(len(rows) + 1) * rows.shape[1]
        links = scipy.sparse.csr_array(
            (cosines.clip(0).ravel() ** 3, rows.ravel(), starts), (len(rows), len(rows))
        )
        # A rare class's neighbours lie in common classes, but those seldom name it in return.
        self._links = links.minimum(links.T) + _ONE_WAY_WEIGHT * (links + links.T)

    @functools.cached_property
    def places(self) -> np.ndarray:
        """Drawn towards its neighbours, an image stands for its region and not for its quirks."""
        return unit_rows(self.directions + _NEIGHBOURS_WEIGHT * (self.walk() @ self.directions))

    def walk(self, among: np.ndarray | None = None) -> scipy.sparse.csr_array:
        """The links, scaled so that no image gains by having many. `among` is a mask."""
        kept = np.ones(len(self.summaries), np.float32) if among is None else np.float32(among)
        scale = scipy.sparse.diags_array(kept / np.sqrt(self._links @ kept + np.float32(1e-9)))
        return scale @ self._links @ scale

    def with_guesses(
        self, given: tuple[np.ndarray, np.ndarray], unlabelled: np.ndarray
    ) -> LabelledRows:
        """The `given` rows twice over, and those `unlabelled` rows whose class is clear.

        No other row takes part. Nothing assumes equal classes, or that each image has one.
        """
        known = LabelledRows(*given)
        classes, labels, counts = np.unique(known.labels, return_inverse=True, return_counts=True)
        among = np.isin(np.arange(len(self.summaries)), np.concatenate([known.rows, unlabelled]))
        walk = _PASSED_ON * self.walk(among)
        reached = sources = np.zeros((len(among), len(classes)), np.float32)
        sources[known.rows, labels] = 1 / counts[labels]
        for _ in range(_STEPS):
            reached = walk @ reached + sources
        guesses, strength = reached[unlabelled].argmax(axis=1), reached[unlabelled].max(axis=1)
        is_clear = strength > _LEAST_SHARE * reached[unlabelled].sum(axis=1)

        anchors = unit_rows(class_means(unit_rows(self.summaries[known.rows]), labels))
        familiarity = np.sum(unit_rows(self.summaries[unlabelled]) * anchors[guesses], axis=1)
        if is_clear.any():
            is_clear &= familiarity > _LEAST_FAMILIARITY * np.median(familiarity[is_clear])
        ranked = np.flatnonzero(is_clear)[np.argsort(-strength[is_clear], kind="stable")]
        by_class = (ranked[guesses[ranked] == label] for label in range(len(classes)))
        taken = np.concatenate([rows[:_MOST_GUESSES_A_CLASS] for rows in by_class])
        return LabelledRows(
            np.concatenate([known.rows, known.rows, unlabelled[taken]]),
            classes[np.concatenate([labels, labels, guesses[taken]])],
        )


class Graphs:
    """The graph of a `Blender`'s images under any weights. Weights that round alike share one."""

    def __init__(self, blender: Blender, summaries: np.ndarray) -> None:
        self._blender = blender
        self._summaries = summaries
        self._made: dict[bytes, LikenessGraph] = {}

    def under(self, weights: Weights) -> LikenessGraph:
        rounded = (weights.shares / _SHARE_STEP).round() * _SHARE_STEP
        if (key := rounded.tobytes()) not in self._made:
            features = self._blender.compact(weights._replace(shares=rounded))
            recent = dict(list(self._made.items())[-_MOST_GRAPHS:])
            self._made = recent | {key: LikenessGraph(features, self._summaries)}
        return self._made[key]
