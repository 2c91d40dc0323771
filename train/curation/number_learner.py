"""The workbench's model of numbers."""

import numpy as np

from keras_attr.heads.embedding import Views, take
from keras_attr.kinds import KINDS
from keras_attr.kinds.numbers.fit import FEWEST_GROUPS, is_outlier
from keras_attr.names import rounded
from train.curation.learning import Estimate, Learner, Recognition, SuspectLabel

_MOST_DECIMALS = 6


class NumberLearner(Learner):
    kind = "numbers"

    @property
    def can_guess(self) -> bool:
        return self._can_learn(np.ones(len(self._known.rows), bool))

    def guesses(self, rows: np.ndarray) -> list[list[str]]:
        """They have as many decimals as the labels, so a count is guessed as a whole number."""
        labels = self._known.labels
        exact = (n for n in range(_MOST_DECIMALS) if np.array_equal(labels.round(n), labels))
        decimals = next(exact, _MOST_DECIMALS)
        values = self._result.state.answer(take(self._encoded.views, rows))["value"]
        return [[f"{value:z.{decimals}f}"] for value in values.tolist()]

    def tested_on(self, held_out: np.ndarray) -> Estimate | None:
        estimate = super().tested_on(held_out) if self._can_learn(~held_out) else None
        return estimate if isinstance(estimate, Estimate) else None

    def review(self) -> tuple[list[SuspectLabel], list[str]]:
        """Finds the numbers that lie so far from all others that a run would not learn them."""
        if not self.can_guess or not len(rows := self._known.rows[is_outlier(self._known.labels)]):
            return [], []
        pairs = zip(rows, self.guesses(rows), strict=True)
        return [SuspectLabel(row, guess, 1.0) for row, (guess,) in pairs], []

    def recognise(self, views: Views, content: bytes) -> Recognition:
        answer = self._result.state.answer(views)
        texts = {name: rounded(answer[name].item()) for name in ("value", "low", "high")}
        lines = [line.format_map(texts) for line in KINDS[self.kind].wording]
        return Recognition([], bool(answer["unknown"][0]), lines)

    def _can_learn(self, is_used: np.ndarray) -> bool:
        numbers = self._known.labels[is_used]
        return len(set(numbers)) > 1 and len(set(self.cautious_groups[is_used])) >= FEWEST_GROUPS
