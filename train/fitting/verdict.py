"""Judges, without a label of the target, whether adapting is likely to have done harm."""

import dataclasses
import logging

import numpy as np
import scipy.stats

from keras_attr.reporting.findings import Findings
from keras_attr.rows import nearest_others

_LOG = logging.getLogger(__name__)
WATCHED_IMAGES = 2000
_LEAST_SEPARATION = 20.0
_LEAST_VARIETY = 80.0
_MOST_FORGOTTEN = 5.0
_LOST_DOUBT = 50.0
_LOST_VARIETY = 200.0
_NEIGHBOURS = 3


@dataclasses.dataclass(frozen=True)
class Answers:
    """One model's answers on both domains."""

    target: np.ndarray  # Probabilities `[N, classes]` for some of the target's training images.
    right_on_source: np.ndarray  # For each of the source's validation images.


@dataclasses.dataclass(frozen=True)
class Evidence:
    """Signs that adapting did harm, each as a percentage."""

    separation: float  # How far apart the domains lie: 0 if mixed, 100 if wholly apart.
    variety: float  # The effective number of classes guessed, against the source-only model's.
    overturned: float  # Of the source-only model's surer answers.
    doubt: float  # Of its answers, how many the source-only model itself expects to be wrong.
    forgotten: float  # The loss of accuracy on the source, less two standard errors.
    mended: float  # How much less often neighbours on the target now get different answers.

    @classmethod
    def of(
        cls,
        source_only: Answers,
        adapted: Answers,
        separation: float,
        features: np.ndarray | None = None,
    ) -> "Evidence":
        """`features` are the source-only model's own, of the same target images.

        Leave them out where adapting spread its guesses over them, as agreeing then shows nothing.
        """
        before, after = source_only.target.argmax(axis=1), adapted.target.argmax(axis=1)
        surer = _surer_half(source_only.target)
        return cls(
            separation=separation,
            variety=100 * _effective_classes(after) / _effective_classes(before),
            overturned=float(100 * np.mean(before[surer] != after[surer])),
            doubt=doubt(source_only.target),
            forgotten=100 * _clear_loss(source_only.right_on_source, adapted.right_on_source),
            mended=0.0 if features is None else _mended(before, after, features),
        )

    def objection(self) -> str | None:
        """Why the adapted model should not be trusted, if there is a reason."""
        if self.variety < _LEAST_VARIETY:
            return (
                "adapting crowded the target's images into fewer classes "
                f"({self.variety:.0f}% as many)"
            )
        # Far from the source a model is sure of too much. Contradicting itself shows that.
        suspect = self.doubt + self.mended
        if self.overturned > suspect and not self._source_only_is_lost():
            return (
                f"adapting overturned {self.overturned:.1f}% of the surer answers on the target, "
                f"where only {suspect:.1f}% of all answers were in doubt"
            )
        if self.forgotten > _MOST_FORGOTTEN:
            return f"adapting cost at least {self.forgotten:.0f} points of accuracy on the source"
        if self.separation < _LEAST_SEPARATION:
            return "the target looks like the source, so adapting has little to gain and can lose"
        return None

    def _source_only_is_lost(self) -> bool:
        """Answers that crowd into a few classes, and are mostly in doubt, are no standard.

        Crowded but sure answers are one, since the target may hold only those classes.
        """
        return self.doubt > _LOST_DOUBT and self.variety > _LOST_VARIETY


def decide(findings: Findings, evidence: Evidence, fall_back: bool) -> bool:
    """Whether the adapted model is kept. The findings get the reason."""
    objection = evidence.objection()
    keeps_adapted = not (objection and fall_back)
    if not objection:
        reason = "The adapted model is exported, since it shows no sign of harm."
    elif fall_back:
        reason = f"The source-only model is exported, because {objection}."
    else:
        reason = f"The adapted model is exported because fall_back is off, although {objection}."
    _LOG.log(logging.WARNING if objection else logging.INFO, "%s", reason)
    findings.notes.append(reason)
    findings.details["adaptation"] = {
        "exported": "adapted" if keeps_adapted else "source_only",
        "reason": reason,
        "evidence": dataclasses.asdict(evidence),
    }
    return keeps_adapted


def doubt(probabilities: np.ndarray) -> float:
    return float(100 * (1 - probabilities.max(axis=1).mean()))


def separation(source: np.ndarray, target: np.ndarray) -> float:
    """How much more often than by chance an image's nearest neighbours are of its own domain."""
    is_target = np.arange(len(source) + len(target)) >= len(source)
    of_target = is_target[_neighbours(np.concatenate([source, target]))]
    return float(100 * (of_target[is_target].mean() - of_target[~is_target].mean()))


def _neighbours(features: np.ndarray) -> np.ndarray:
    return nearest_others(features - features.mean(axis=0), min(_NEIGHBOURS, len(features) - 1))


def _mended(before: np.ndarray, after: np.ndarray, features: np.ndarray) -> float:
    if len(features) < 2:
        return 0.0
    near = _neighbours(features)
    split_before = np.mean(before[near] != before[:, None])
    split_after = np.mean(after[near] != after[:, None])
    return float(100 * max(split_before - split_after, 0))


def _surer_half(probabilities: np.ndarray) -> np.ndarray:
    """Marks the more confident half of each class's guesses."""
    guesses, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
    medians = np.zeros(probabilities.shape[1])
    for label in np.unique(guesses):
        medians[label] = np.median(confidence[guesses == label])
    return confidence >= medians[guesses]


def _effective_classes(guesses: np.ndarray) -> float:
    return float(np.exp(scipy.stats.entropy(np.bincount(guesses))))


def _clear_loss(before: np.ndarray, after: np.ndarray) -> float:
    lost, won = np.sum(before & ~after), np.sum(after & ~before)
    return float(max(lost - won - 2 * np.sqrt(lost + won), 0) / max(len(before), 1))
