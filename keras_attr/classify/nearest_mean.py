"""Few-shot recognition in closed form: the nearest class mean, after whitening.

The score is a mixture of two cosines, of the parts' code and of the backbone's summary. This is
`NearestMeanHead` in NumPy, where a cross-validation can refit it many times.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.exam import Exam
from keras_attr.classify.familiarity import anchors_of, familiarity
from keras_attr.classify.folds import Fold
from keras_attr.classify.whitening import whitened
from keras_attr.rows import unit_rows

# Between these excesses of likeness, the summary goes from half of the score to all of it.
_KINDS_OF_ONE_THING = (0.15, 0.3)


@dataclasses.dataclass(frozen=True)
class Labelled:
    """One row an image. `labels` run from 0 to `classes` − 1."""

    code: np.ndarray
    summary: np.ndarray
    labels: np.ndarray
    classes: int

    def exam(self, fold: Fold, means: ClassTable, embeddings: np.ndarray) -> Exam:
        """`means` are of the fold's training rows, and `embeddings` of its held-out ones."""
        # A class whose only images share a group with held-out ones is left with no vector.
        vectors = np.zeros((self.classes, means.vectors.shape[1]), np.float32)
        vectors[np.unique(self.labels[fold.train])] = means.vectors
        anchors = anchors_of(self.summary[fold.train], self.labels[fold.train])
        return Exam(
            ClassTable(vectors, np.zeros(len(vectors), np.float32)),
            embeddings,
            self.labels[fold.held_out],
            familiarity(self.summary[fold.held_out], anchors),
        )


class NearestMean:
    """Fitted on a fold's training rows, and examined on its held-out ones."""

    def __init__(self, images: Labelled, fold: Fold) -> None:
        self._images, self._fold = images, fold
        self._rows = np.concatenate(fold)
        self._code, self._summary = self._whitened(images.code), self._whitened(images.summary)

    def embeddings(self, summary_share: float) -> np.ndarray:
        """A row for every image; zeros for those outside the fold."""
        code, summary = (1 - summary_share) ** 0.5, summary_share**0.5
        width = self._code.shape[1] + self._summary.shape[1]
        embeddings = np.zeros((len(self._images.labels), width), np.float32)
        embeddings[self._rows] = np.hstack([code * self._code, summary * self._summary])
        return embeddings

    def exam(self, summary_share: float) -> Exam:
        embeddings, labels = self.embeddings(summary_share), self._images.labels
        train, held_out = self._fold
        means = ClassTable.of_means(embeddings[train], labels[train], "cosine")
        return self._images.exam(self._fold, means, embeddings[held_out])

    def _whitened(self, block: np.ndarray) -> np.ndarray:
        known, labels = block[self._fold.train], self._images.labels[self._fold.train]
        return unit_rows(whitened(block[self._rows] - known.mean(axis=0), known, labels))


def share_by_likeness(
    part_features: np.ndarray,
    summaries: np.ndarray,
    summary_shares: Sequence[float],
    has_reading: bool = False,
) -> float:
    """The summary's share to prefer. It needs no labels, so it serves one image a class too.

    If the images' parts `[N, parts, C]` are much more alike than their summaries, the classes are
    kinds of one thing, such as birds. The parts then mostly show its pose, and count for less.
    So they do beside a summary that `has_reading`, and thus holds two backbones.
    """
    excess = _mean_cosine(part_features.mean(axis=1)) - _mean_cosine(summaries)
    wanted = float(np.interp(excess, _KINDS_OF_ONE_THING, (0.75 if has_reading else 0.5, 1.0)))
    return min(summary_shares, key=lambda share: abs(share - wanted))


def _mean_cosine(rows: np.ndarray) -> float:
    """Over the pairs of different rows."""
    count, total = len(rows), unit_rows(rows.astype(np.float32)).sum(axis=0)
    return float(total @ total - count) / max(count * (count - 1), 1)
