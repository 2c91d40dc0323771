"""Chooses the images that are most worth labelling.

An image covers those that are like it. Each choice covers as much as possible of what no earlier
one does, so the first are typical and varied, and later ones fill the gaps. Once there are labels
enough, the images that the model doubts count for more.
"""

import dataclasses

import numpy as np

from keras_attr.heads.blending import Blender, Weights
from keras_attr.heads.embedding import Views
from keras_attr.heads.spreading import Graphs, LabelledRows, LikenessGraph
from keras_attr.kinds.classes.fit import NearestMean

_MOST_CANDIDATES = 1500
_DOUBT_WEIGHT = 5.0
_CLEAR_LEAD = 0.3  # In cosine, of the best class over the second.
_LABELS_A_CLASS_FOR_DOUBT = 2.5


@dataclasses.dataclass(frozen=True)
class Guesser:
    """The nearest class mean, as a run with unlabelled images fits it. It takes scaled views."""

    classes: np.ndarray
    weights: Weights
    means: NearestMean

    def guess(self, scaled: np.ndarray) -> np.ndarray:
        return self.classes[self._scores(scaled).argmax(axis=1)]

    def doubt(self, scaled: np.ndarray) -> np.ndarray:
        """Returns each image's uncertainty, from 0 where one class clearly leads, to 1."""
        second, best = np.sort(self._scores(scaled), axis=1)[:, -2:].T
        return (1 - (best - second) / _CLEAR_LEAD).clip(0)

    def _scores(self, scaled: np.ndarray) -> np.ndarray:
        return self.means.blend.weighed(scaled) @ self.means.table.vectors.T


class Chooser:
    """Chooses images to label. Similarity follows the labels: for colours, it is colour."""

    def __init__(self, views: Views) -> None:
        self.blender = Blender(views)
        self._graphs = Graphs(self.blender, views["summary"])
        self._usual = self.blender.weights(*np.zeros((3, 0), int))
        _ = self.graph().places  # So that the first question does not wait for them.

    def graph(self, guesser: Guesser | None = None) -> LikenessGraph:
        return self._graphs.under(guesser.weights if guesser else self._usual)

    def guesser(self, known: LabelledRows, unlabelled: np.ndarray) -> Guesser | None:
        """Fits a nearest-mean classifier to the labels, or returns None before two classes."""
        classes, labels = np.unique(known.labels, return_inverse=True)
        if len(classes) < 2:
            return None
        weights = self.blender.weights(known.rows, labels, known.rows)
        taught = self._graphs.under(weights).with_guesses((known.rows, labels), unlabelled)
        return Guesser(
            classes, weights, NearestMean.fit(self.blender, weights, *taught, len(classes))
        )

    def choose(
        self, count: int, open_rows: np.ndarray, answered: np.ndarray, guesser: Guesser | None
    ) -> np.ndarray:
        """Picks `count` of the `open_rows` that the labelled or skipped rows cover least."""
        chosen, count = answered[:0], min(count, len(open_rows))
        while len(chosen) < count:
            more = self._choose_some(
                min(count - len(chosen), _MOST_CANDIDATES // 10),
                np.setdiff1d(open_rows, chosen),
                np.concatenate([answered, chosen]),
                guesser,
            )
            chosen = np.concatenate([chosen, more])
        return chosen

    def _choose_some(
        self, count: int, open_rows: np.ndarray, answered: np.ndarray, guesser: Guesser | None
    ) -> np.ndarray:
        rows = np.random.default_rng(len(answered)).permutation(open_rows)[:_MOST_CANDIDATES]
        graph = self.graph(guesser)
        places, weights = graph.places[rows], np.ones(len(rows), np.float32)
        covered = np.square((places @ graph.places[answered].T).max(axis=1, initial=0))
        if guesser and len(answered) >= _LABELS_A_CLASS_FOR_DOUBT * len(guesser.classes):
            weights += _DOUBT_WEIGHT * guesser.doubt(self.blender.scaled[rows])
        gains, chosen = (np.square((places @ places.T).clip(0)) - covered).clip(0), list[int]()
        for _ in range(count):
            worth = gains @ weights
            worth[chosen] = -1
            chosen.append(int(worth.argmax()))
            gains -= gains[chosen[-1]].copy()
            gains.clip(0, out=gains)
        return rows[chosen]
