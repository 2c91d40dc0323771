"""The workbench's model of defects. It answers at once, with what the inspector has so far."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from keras_attr.core.dataset import Dataset
from keras_attr.core.labels import Labels
from keras_attr.errors import InputError
from keras_attr.heads.embedding import Views
from keras_attr.kinds import KINDS
from keras_attr.kinds.defects.learning import MOST_DEFECTS
from train.curation.inspector import Inspection, Inspector, Job
from train.curation.learning import (
    DefectEstimate,
    KnownLabels,
    Learner,
    Recognition,
    SuspectLabel,
)
from train.curation.pile import EncodedPile

FEWEST_GOOD = 5
_MOST_CANDIDATES = 500


class DefectLearner(Learner):
    """The first two of the names mean good and defective. Any others are kinds of defect."""

    kind = "defects"

    def __init__(
        self,
        encoded: EncodedPile,
        known: KnownLabels,
        unlabelled: np.ndarray,
        inspector: Inspector | None,
    ) -> None:
        super().__init__(encoded, known, unlabelled)
        self._inspector = inspector
        self._has_asked = False

    @property
    def can_guess(self) -> bool:
        return bool(self._inspector and np.sum(self._known.labels == 0) >= FEWEST_GOOD)

    def choose(self, count: int, open_rows: np.ndarray, answered: np.ndarray) -> np.ndarray:
        """Defects are rare, so those that look most defective come first.

        The others are drawn at random, since the threshold is set on the good ones.
        """
        scores = self._scores(open_rows)
        flagged = open_rows[np.argsort(-scores, kind="stable")[: np.sum(scores > 1)]]
        others = np.setdiff1d(open_rows, flagged)
        # An image that has been scored comes with a guess.
        if len(scored := np.intersect1d(others, open_rows[scores >= 0])) >= 2 * count:
            others = scored
        drawn = np.random.default_rng(len(answered)).permutation(others)
        return np.concatenate([flagged, drawn])[:count]

    def guesses(self, rows: np.ndarray) -> list[list[str]]:
        names = self._known.names
        return [[names[score > 1]] if score >= 0 else [] for score in self._scores(rows).tolist()]

    def tested_on(self, held_out: np.ndarray) -> DefectEstimate | None:
        latest = self._learn(held_out)
        is_fair = held_out.any() and latest and len(latest.job.dataset.test)
        return latest.estimate if latest and is_fair else None

    def cross_validated(self) -> DefectEstimate | None:
        latest = self._learn(np.zeros(len(self._known.rows), bool))
        return latest.estimate if latest and not latest.job.candidates else None

    def review(self) -> tuple[list[SuspectLabel], list[str]]:
        """Finds the good images that look so defective that a run would not learn from them."""
        good = set(self._known.rows[self._known.labels == 0].tolist())
        odd = self._encoded.rows_of(self._latest.odd if self._latest else ())
        return [SuspectLabel(row, self._known.names[1], 1.0) for row in odd if row in good], []

    def recognise(self, views: Views, content: bytes) -> Recognition:
        if not self._latest:
            raise InputError("The model is still learning. Try again in a moment.")
        answer = KINDS[self.kind].answer(self._latest.model, Dataset.of_files([content]))
        score = answer["defect_score"].item()
        verdict = "It looks defective" if score > 1 else "It looks good"
        meaning = f"Its score is {score:.2f}, and anything over 1 is a defect."
        return Recognition([], bool(answer["unknown"][0]), [verdict, meaning])

    @property
    def _latest(self) -> Inspection | None:
        return self._inspector.latest if self._inspector else None

    @functools.cached_property
    def _dataset(self) -> Dataset:
        """As in a run, parts that look alike are no copies of each other."""
        rows, values, names = self._known
        digests, places = np.array(self._encoded.digests)[rows], np.arange(len(rows))
        file_names = np.array(self._names_of(rows), object)
        return Dataset(
            digests, Labels(tuple(names), values), digests, places, file_names=file_names
        )

    def _learn(self, held_out: np.ndarray) -> Inspection | None:
        """Hands these labels to the inspector, and returns what it has found so far."""
        if self._inspector and not self._has_asked:
            self._has_asked, dataset = True, self._split(held_out)
            surplus = dataset.train[self._known.labels[dataset.train] > 0][MOST_DEFECTS:]
            dataset = dataclasses.replace(dataset, train=np.setdiff1d(dataset.train, surplus))
            candidates = self._names_of(self._unlabelled[:_MOST_CANDIDATES])
            self._inspector.work_on(Job(dataset, candidates))
        return self._latest

    def _names_of(self, rows: np.ndarray) -> Sequence[str]:
        return [self._encoded.names[row] for row in rows]

    def _scores(self, rows: np.ndarray) -> np.ndarray:
        """Gives −1 for an image that has not been scored."""
        scores = self._latest.scores if self._latest and self.can_guess else {}
        return np.array([scores.get(name, -1.0) for name in self._names_of(rows)])
