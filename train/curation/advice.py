"""What to ask next, and how good the model is, given the answers to one question so far."""

import dataclasses
import functools
import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.core.suspects import cannot_judge
from keras_attr.kinds.defects.head import DEFECT, GOOD
from keras_attr.kinds.defects.names import label_for
from train.curation.defect_learner import DefectLearner
from train.curation.inspector import Inspector
from train.curation.learning import (
    ClassLearner,
    DefectEstimate,
    Estimate,
    KnownLabels,
    Learner,
    TagLearner,
)
from train.curation.number_learner import NumberLearner
from train.curation.pile import EncodedPile
from train.curation.sheet import DEFECTS, NO, NUMBERS, SKIPPED, TAGS, YES, Sheet
from train.curation.spot_checks import FEWEST_CHECKS, choose_checks, in_random_order

_LABELS_BEFORE_CHECKS = 24
_CHECKED_SHARE = 1 / 4


class Proposal(NamedTuple):
    """An image, and the cells that the model would give it."""

    image: str
    guess: dict[str, str]
    is_check: bool = False


@dataclasses.dataclass(frozen=True)
class Score:
    """The score on the spot checks, or by cross-validation once every image is answered."""

    estimate: Estimate | DefectEstimate | None
    checks: int
    is_cross_validated: bool


class Advice:
    """Chooses the next images to label. Some are spot checks, taken from `random_order`.

    The estimate is of the answers that were `drawn` so. `is_whole` once all the pile is encoded.
    A question of defects has a model only with an `inspector`.
    """

    def __init__(
        self,
        encoded: EncodedPile,
        sheet: Sheet,
        question: str,
        random_order: Sequence[str],
        drawn: Collection[str] = (),
        is_whole: bool = True,
        inspector: Inspector | None = None,
    ) -> None:
        self.encoded, self._question, self._is_whole = encoded, question, is_whole
        self._random_order, self._drawn = random_order, drawn
        self._columns = sheet.columns_of(question)
        # An answer holds for the identical files too.
        rows = encoded.rows
        self._answered = {rows[name] for name in sheet.answered(question) if name in rows}
        is_open = np.ones(len(encoded.names), bool)
        is_open[list(self._answered)] = False
        self._open = np.flatnonzero(is_open)
        self._names = {
            rows[name]: name
            for column in self._columns.values()
            for name, cell in column.items()
            if cell != SKIPPED and name in rows
        }
        self.learner: Learner
        if question == TAGS:
            self._known = self._known_tags()
            self.learner = TagLearner(encoded, self._known, self._open)
        elif sheet.kind_of(question) == NUMBERS:
            self._known = self._known_as(np.array(self._given(), np.float64), [question])
            self.learner = NumberLearner(encoded, self._known, self._open)
        elif sheet.kind_of(question) == DEFECTS:
            self._known = self._known_defects(sheet.offered(question))
            self.learner = DefectLearner(encoded, self._known, self._open, inspector)
        else:
            names, labels = np.unique(np.array(self._given(), object), return_inverse=True)
            self._known = self._known_as(labels, names.tolist())
            self.learner = ClassLearner(encoded, self._known, self._open)

    def questions(self, count: int, with_checks: bool = True) -> list[Proposal]:
        checking = with_checks and len(self._known.rows) >= _LABELS_BEFORE_CHECKS
        checks = self._next_checks(round(count * _CHECKED_SHARE) * checking)
        learner, encoded = self.learner, self.encoded
        chosen = learner.choose(
            count - len(checks),
            self._open[~np.isin(self._open, checks)],
            np.array(sorted(self._answered), int),
        )
        guesses: list[dict[str, str]] = [{} for _ in chosen]
        if learner.can_guess and len(chosen):
            guesses = list(map(self._cells, learner.guesses(chosen)))
        proposals = list(map(Proposal, (encoded.names[row] for row in chosen), guesses))
        # Without a guess, or confirming guesses unread would make the model look right.
        return proposals + [Proposal(encoded.names[row], {}, is_check=True) for row in checks]

    @functools.cached_property
    def score(self) -> Score:
        if not self.learner.can_guess:
            return Score(None, 0, False)
        if self._is_whole and not len(self._open):
            return Score(self.learner.cross_validated(), 0, True)
        rows = self._known.rows
        place = {row: index for index, row in enumerate(rows.tolist()) if row in self._answered}
        fair = [
            place[row] for row in self.encoded.rows_of(in_random_order(self._drawn)) if row in place
        ]
        groups = self.learner.cautious_groups
        checks = choose_checks(fair, self.learner.strata, groups)
        held_out = np.isin(groups, groups[checks]) & (len(checks) >= FEWEST_CHECKS)
        return Score(self.learner.tested_on(held_out), len(checks), False)

    @functools.cached_property
    def review(self) -> tuple[list[Proposal], str]:
        """The labels that look wrong, and what to say of those that cannot be judged."""
        doubted, unjudged = self.learner.review()
        guesses = dict[str, dict[str, str]]()
        for row, name, _ in doubted:
            image = self._names[row]
            if self._question == TAGS:
                opposite = NO if self._columns[name].get(image) == YES else YES
                guesses.setdefault(image, {})[name] = opposite
            else:
                guesses[image] = self._cells([name])
        return list(itertools.starmap(Proposal, guesses.items())), cannot_judge(unjudged)

    def forget_findings(self) -> None:
        """Has `score` and `review` worked out again, since the inspector may have found more."""
        for name in ("score", "review"):
            vars(self).pop(name, None)

    def _next_checks(self, count: int) -> list[int]:
        """Picks spot checks. Those drawn for another question come first, to score both."""
        checks = dict[int, None]()
        for names in (in_random_order(self._drawn), self._random_order):
            for row in (self.encoded.rows.get(name) for name in names):
                if len(checks) == count:
                    break
                if row is not None and row not in self._answered:
                    checks[row] = None
        return list(checks)

    def _cells(self, guess: list[str]) -> dict[str, str]:
        if self._question == TAGS:
            return {tag: YES if tag in guess else NO for tag in self._columns}
        return {self._question: guess[0]} if guess else {}

    def _given(self) -> list[str]:
        return [self._columns[self._question][name] for name in self._names.values()]

    def _known_as(self, labels: np.ndarray, names: Sequence[str]) -> KnownLabels:
        return KnownLabels(np.array(list(self._names), int), labels, names)

    def _known_defects(self, names: Sequence[str]) -> KnownLabels:
        """The table may have several words for good, such as `OK` and `passed`."""
        general = {GOOD: 0, DEFECT: 1}
        labels = [general.get(label_for(name), names.index(name)) for name in self._given()]
        return self._known_as(np.array(labels, int), names)

    def _known_tags(self) -> KnownLabels:
        columns, images = self._columns.values(), self._names.values()
        labels = [[int(column.get(image) or -1) for column in columns] for image in images]
        table = np.array(labels, np.int8).reshape(len(images), len(columns))
        return self._known_as(table, list(self._columns))
