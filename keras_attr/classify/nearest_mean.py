"""Few-shot recognition in closed form: the nearest class mean, after whitening.

The score is a mixture of two cosines, of the parts' code and of the backbone's summary. This is
`NearestMeanHead` in NumPy, where a cross-validation can refit it many times.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.exam import Exam
from keras_attr.classify.familiarity import anchors_of, familiarity
from keras_attr.classify.folds import Fold
from keras_attr.classify.whitening import within_class_whitening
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


class NearestMean:
    """Fitted on a fold's training rows, and examined on its held-out ones."""

    def __init__(self, images: Labelled, fold: Fold) -> None:
        self._images, self._fold = images, fold
        self._rows = np.concatenate(fold)
        self._code, self._summary = self._whitened(images.code), self._whitened(images.summary)
        anchors = anchors_of(images.summary[fold.train], images.labels[fold.train])
        self._familiarity = familiarity(images.summary[fold.held_out], anchors)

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
        means = ClassTable.of_means(embeddings[train], labels[train], "cosine").vectors
        # A class whose only images share a group with held-out ones is left with no vector.
        vectors = np.zeros((self._images.classes, means.shape[1]), np.float32)
        vectors[np.unique(labels[train])] = means
        table = ClassTable(vectors, np.zeros(len(vectors), np.float32))
        return Exam(table, embeddings[held_out], labels[held_out], self._familiarity)

    def _whitened(self, block: np.ndarray) -> np.ndarray:
        known = block[self._fold.train]
        whitening = within_class_whitening(known, self._images.labels[self._fold.train])
        return unit_rows((block[self._rows] - known.mean(axis=0)) @ whitening.astype(np.float32))


class CrossValidated(NamedTuple):
    """`exams` are the folds', each under the share that the other folds chose."""

    summary_share: float
    exams: list[Exam]


def cross_validate(
    images: Labelled, folds: Sequence[Fold], summary_shares: Sequence[float], preferred: float
) -> CrossValidated:
    """Keeps the `preferred` share of the summary, unless another is clearly more accurate."""
    if not folds:
        return CrossValidated(preferred, [])
    shares = [preferred, *(share for share in summary_shares if share != preferred)]
    fits = (NearestMean(images, fold) for fold in folds)
    exams = [[fit.exam(share) for share in shares] for fit in fits]
    # By fold: [shares, held-out images].
    right = [np.array([e.table.best(e.embeddings)[0] == e.labels for e in own]) for own in exams]
    return CrossValidated(
        shares[_clear_winner(right)],
        [own[_clear_winner(right[:at] + right[at + 1 :])] for at, own in enumerate(exams)],
    )


def _clear_winner(right: list[np.ndarray]) -> int:
    """The first row, unless another leads it by two standard errors (McNemar's test)."""
    marks = np.hstack(right).astype(int) if right else np.zeros((1, 1), int)
    leads, disagreements = (marks - marks[0]).sum(axis=1), (marks != marks[0]).sum(axis=1)
    return int(np.argmax(np.where(leads > 2 * np.sqrt(disagreements), leads, 0)))


def share_by_likeness(
    part_features: np.ndarray, summaries: np.ndarray, summary_shares: Sequence[float]
) -> float:
    """The summary's share to prefer. It needs no labels, so it serves one image a class too.

    If the images' parts `[N, parts, C]` are much more alike than their summaries, the classes are
    kinds of one thing, such as birds. The parts then mostly show its pose, and count for less.
    """
    excess = _mean_cosine(part_features.mean(axis=1)) - _mean_cosine(summaries)
    wanted = float(np.interp(excess, _KINDS_OF_ONE_THING, (0.5, 1.0)))
    return min(summary_shares, key=lambda share: abs(share - wanted))


def _mean_cosine(rows: np.ndarray) -> float:
    """Over the pairs of different rows."""
    count, total = len(rows), unit_rows(rows.astype(np.float32)).sum(axis=0)
    return float(total @ total - count) / max(count * (count - 1), 1)
