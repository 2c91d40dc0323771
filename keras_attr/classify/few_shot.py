"""Cross-validates the ways to fit a few-shot model: from photographs, words and a pile."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.classify.exam import Exam
from keras_attr.classify.folds import Fold
from keras_attr.classify.nearest_mean import Labelled, NearestMean
from keras_attr.curate.choosing import Guesser
from keras_attr.curate.spreading import LikenessGraph, Taught
from keras_attr.words.weighing import Words, named_bias_of

_OTHER_TRUSTS = (0.0, 0.4, 2.5)


class Way(NamedTuple):
    summary_share: float
    with_unlabelled: bool = False  # They have only a summary, so its share is then 1.
    trust: float = 1.0  # Multiplies the weight that the words earn on the training images.


class FewShotFit:
    """Keeps the preferred way, unless another is clearly more accurate on the folds.

    Attributes:
        way: what all the folds chose.
        exams: the folds', each under the way that the other folds chose.
    """

    def __init__(
        self,
        images: Labelled,
        folds: Sequence[Fold],
        summary_shares: Sequence[float],
        preferred_share: float,
        words: Words | None = None,
        unlabelled: np.ndarray | None = None,
    ) -> None:
        """`unlabelled` are summaries."""
        self._images, self._words, self._graph = images, words, None
        ways = [Way(share) for share in dict.fromkeys((preferred_share, *summary_shares))]
        if unlabelled is not None:
            self._graph = LikenessGraph(np.concatenate([images.summary, unlabelled]))
            ways.insert(0, Way(1.0, with_unlabelled=True))
        looks = [self._looks(fold, ways) for fold in folds]
        if words:
            looks = [own + own[:1] * len(_OTHER_TRUSTS) for own in looks]
            ways += [ways[0]._replace(trust=trust) for trust in _OTHER_TRUSTS]

        exams = [
            [
                self._worded(exam, fold, way, named_bias_of([own[n] for own in _but(looks, at)]))
                for n, (way, exam) in enumerate(zip(ways, looks[at], strict=True))
            ]
            if words
            else looks[at]
            for at, fold in enumerate(folds)
        ]
        # By fold: [ways, held-out images].
        right = [
            np.array([e.table.best(e.embeddings)[0] == e.labels for e in own]) for own in exams
        ]
        best = _clear_winner(right)
        self.way, self.named_bias = ways[best], named_bias_of([own[best] for own in looks])
        self.exams = [own[_clear_winner(_but(right, at))] for at, own in enumerate(exams)]

    def exam(self, fold: Fold) -> Exam:
        """Of any rows, under the chosen way."""
        return self._worded(self._looks(fold, [self.way])[0], fold, self.way, self.named_bias)

    def taught(self, train: np.ndarray, way: Way) -> Taught:
        """The unlabelled images' rows follow the labelled ones'."""
        known = Taught(train, self._images.labels[train])
        if not (self._graph and way.with_unlabelled):
            return known
        unlabelled = np.arange(len(self._images.labels), len(self._graph.summaries))
        return self._graph.with_guesses(known, unlabelled)

    def _looks(self, fold: Fold, ways: Sequence[Way]) -> list[Exam]:
        exams, nearest_mean = [], None
        for way in ways:
            if self._graph and way.with_unlabelled:
                guesser = Guesser.fit(self._graph.summaries, self.taught(fold.train, way))
                embeddings = guesser.embed(self._graph.summaries[fold.held_out])
                exams.append(self._images.exam(fold, guesser.table, embeddings))
            else:
                nearest_mean = nearest_mean or NearestMean(self._images, fold)
                exams.append(nearest_mean.exam(way.summary_share))
        return exams

    def _worded(self, looks: Exam, fold: Fold, way: Way, named_bias: float) -> Exam:
        if not (words := self._words):
            return looks
        weight = words.weight(fold.train, way.trust)
        return dataclasses.replace(
            looks,
            table=words.table(looks.table, fold.train, weight, named_bias),
            embeddings=np.hstack([looks.embeddings, words.readings[fold.held_out]]),
        )


def _but(items: list, at: int) -> list:
    return items[:at] + items[at + 1 :]


def _clear_winner(right: list[np.ndarray]) -> int:
    """The first row, unless another leads it by two standard errors (McNemar's test)."""
    marks = np.hstack(right).astype(int) if right else np.zeros((1, 1), int)
    leads, disagreements = (marks - marks[0]).sum(axis=1), (marks != marks[0]).sum(axis=1)
    return int(np.argmax(np.where(leads > 2 * np.sqrt(disagreements), leads, 0)))
