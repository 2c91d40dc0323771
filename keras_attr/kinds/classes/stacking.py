"""Calibrated stacking (Chao et al., 2016): one penalty on the scores of seen classes."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_attr.heads.class_table import ClassTable
from keras_attr.metrics.accuracy import class_average_accuracy, harmonic_mean

_CANDIDATES = 201


@dataclasses.dataclass(frozen=True)
class GzslScores:
    """Each image's best seen and best unseen class: all that a penalty can choose between."""

    labels: np.ndarray
    is_seen: np.ndarray
    best_seen: np.ndarray
    best_unseen: np.ndarray
    seen_lead: np.ndarray

    @classmethod
    def of(
        cls, table: ClassTable, embeddings: np.ndarray, labels: np.ndarray, seen: np.ndarray
    ) -> "GzslScores":
        best_seen, seen_score = table.best(embeddings, seen)
        best_unseen, unseen_score = table.best(embeddings, ~seen)
        return cls(labels, seen[labels], best_seen, best_unseen, seen_score - unseen_score)

    @classmethod
    def joined(cls, gzsl_folds: Sequence["GzslScores"]) -> "GzslScores":
        """Concatenates scores that number their classes alike, as folds do."""
        columns = zip(*(vars(gzsl_scores).values() for gzsl_scores in gzsl_folds), strict=True)
        return cls(*map(np.concatenate, columns))

    def predictions(self, penalty: float) -> np.ndarray:
        return np.where(self.seen_lead > penalty, self.best_seen, self.best_unseen)

    def scores(self, penalty: float) -> dict[str, float]:
        return self.scores_of(self.predictions(penalty))

    def scores_of(self, predictions: np.ndarray) -> dict[str, float]:
        """`unseen`, `seen` and `h`, as far as there are images for them."""
        scores = {
            name: class_average_accuracy(self.labels[rows], predictions[rows])
            for name, rows in (("unseen", ~self.is_seen), ("seen", self.is_seen))
            if rows.any()
        }
        return scores | {"h": harmonic_mean(**scores)} if len(scores) == 2 else scores

    def candidates(self) -> np.ndarray:
        """Penalties that sweep from always answering seen to never doing so."""
        penalties = np.quantile(self.seen_lead, np.linspace(0, 1, _CANDIDATES))
        return np.concatenate([[penalties[0] - 1e-6], penalties])

    def best_penalty(self, seen_kept: float = 0.0, tolerance: float = 0.0) -> float:
        """The penalty with the highest H; the middle one among equals.

        It keeps at least the share `seen_kept` of the best accuracy that seen classes can have.
        Where unseen classes are hardly ever right, H alone would give up much to gain a little.

        An H within the share `tolerance` of the highest counts as equal. H is flat near its top,
        so chance moves the peak much further than it moves the middle of the flat stretch.
        """
        if self.is_seen.all() or not self.is_seen.any():
            return 0.0
        penalties = self.candidates()
        scores = [self.scores(penalty) for penalty in penalties]
        seen, h = (np.array([point[name] for point in scores]) for name in ("seen", "h"))
        h[seen < seen_kept * seen.max()] = -1
        best = penalties[h >= (1 - tolerance) * h.max()]
        return float(best[len(best) // 2])
