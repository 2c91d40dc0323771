"""What a model's owner asks of its answers: an accuracy to keep to, and what each miss costs."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from keras_attr._types import Answer, Ops, Tensor
from keras_attr.errors import UsageError, did_you_mean, first_few
from keras_attr.heads.novelty import NEVER_UNKNOWN
from keras_attr.heads.structure import stored_as
from keras_attr.names import name_key
from keras_attr.rows import floats, numbered

_CONFIDENCE = 0.85
# No held-out image shows a class that was never taught, and those hide among the least familiar.
_UNFAMILIAR_SHARE = 0.22
_NEVER_SURE = 2.0
_MOST_COST = 1e6
_MOST_MULTIPLE = 100


class Verdicts(NamedTuple):
    """For each held-out image: its answer's confidence, whether that was right, and novelty."""

    confidence: np.ndarray
    right: np.ndarray
    unknown: np.ndarray
    familiarity: np.ndarray

    def take(self, places: np.ndarray) -> "Verdicts":
        return Verdicts(*(column[places] for column in self))


class TradeOff(NamedTuple):
    """For each `confidence` threshold, how many groups are `answered`, and how many `wrong`."""

    confidence: np.ndarray
    answered: np.ndarray
    wrong: np.ndarray
    total: float

    @classmethod
    def of(cls, verdicts: Verdicts, groups: np.ndarray) -> "TradeOff":
        group_of = numbered(groups)
        weights, known = 1 / np.bincount(group_of)[group_of], np.flatnonzero(~verdicts.unknown)
        order = known[np.argsort(-verdicts.confidence[known], kind="stable")]
        confidence, wrong = verdicts.confidence[order], (weights * ~verdicts.right)[order]
        ends = np.diff(confidence, append=-1) < 0  # No threshold can part equals.
        answered = weights[order].cumsum()
        return cls(confidence[ends], answered[ends], wrong.cumsum()[ends], group_of.max() + 1)

    def least_right(self, multiple: float = 1.0) -> np.ndarray:
        """Clopper and Pearson's lower bound in percent, were there that many times the labels."""
        import scipy.special  # Slow to import.

        right, wrong = multiple * (self.answered - self.wrong), multiple * self.wrong
        return 100 * scipy.special.betaincinv(right + 1e-9, wrong + 1, 1 - _CONFIDENCE)


@dataclasses.dataclass(frozen=True)
class Policy:
    """The rules that a user asked for, and the thresholds that were fitted to keep them.

    Attributes:
        min_accuracy: the percentage of the answered images that must be right. 0 drops the rule,
            where None leaves it as the served version has it.
        miss_costs: by class, what missing it costs. Any other class costs 1.
        least_sure: an image whose answer is less likely than this goes to a person.
        least_familiar: so does one whose familiarity is lower than this.
        answered: the percentage of images that are answered. None if nothing is promised.
        obstacle: why nothing is, in words.
    """

    min_accuracy: float | None = None
    miss_costs: Mapping[str, float] = dataclasses.field(default_factory=dict)
    least_sure: float = 0.0
    least_familiar: float = NEVER_UNKNOWN
    answered: float | None = None
    obstacle: str = ""

    def __post_init__(self) -> None:
        if self.min_accuracy and not 1 < self.min_accuracy < 100:
            raise UsageError(
                f"The least accuracy is a percentage below 100, such as 95. Received: "
                f"{self.min_accuracy}"
            )
        for name, cost in self.miss_costs.items():
            if not 1 / _MOST_COST <= cost <= _MOST_COST:
                raise UsageError(f"A miss costs a positive number. Received for {name!r}: {cost}")

    @property
    def is_default(self) -> bool:
        """Whether no rule was given."""
        return self.min_accuracy is None and not self.miss_costs

    @property
    def rules(self) -> tuple[float, dict[str, float]]:
        """What decides answers: the least accuracy or 0, and the costs other than 1."""
        costs = {name_key(name): cost for name, cost in self.miss_costs.items() if cost != 1}
        return self.min_accuracy or 0, costs

    @property
    def has_rules(self) -> bool:
        return any(self.rules)

    def inheriting(self, earlier: "Policy") -> "Policy":
        """Returns an unfitted policy that adds the rules of `earlier` which this one lacks."""
        named = set(map(name_key, self.miss_costs))
        costs = {n: cost for n, cost in earlier.miss_costs.items() if name_key(n) not in named}
        accuracy = earlier.min_accuracy if self.min_accuracy is None else self.min_accuracy
        return Policy(accuracy, costs | dict(self.miss_costs))

    def in_flags(self) -> str:
        flags = [f"--min-accuracy {self.min_accuracy:g}"] if self.min_accuracy else []
        flags += [f"--miss-cost {name}={cost:g}" for name, cost in self.rules[1].items()]
        return " ".join(flags)

    def check(self, names: Sequence[str]) -> None:
        known = set(map(name_key, names))
        for name in self.miss_costs:
            if name_key(name) not in known:
                hint = did_you_mean(name, names) or f" There are {first_few(names, 10)}."
                raise UsageError(f"A cost is given for {name!r}, which is no class or tag.{hint}")

    def costs(self, names: Sequence[str]) -> np.ndarray | None:
        by_key = self.rules[1]
        return np.array([by_key.get(name_key(n), 1) for n in names], "f") if by_key else None

    def renewed(self, verdicts: Verdicts | None, groups: np.ndarray) -> "Policy":
        """Returns a copy whose review threshold is fitted on out-of-fold predictions."""
        if not self.min_accuracy:
            return self
        curve = TradeOff.of(verdicts, groups) if verdicts and len(groups) else None
        passing = np.zeros(0)
        if curve:
            passing = curve.confidence[curve.least_right() >= self.min_accuracy]
        if verdicts and len(passing):
            sure, familiar = passing[-1], np.quantile(verdicts.familiarity, _UNFAMILIAR_SHARE)
            answered = (verdicts.confidence >= sure) & (verdicts.familiarity >= familiar)
            share = 100 * np.mean(answered & ~verdicts.unknown)
            return Policy(
                self.min_accuracy, self.miss_costs, float(sure), float(familiar), float(share)
            )
        obstacle = f"{_shortage(curve, self.min_accuracy)}. Until then every image goes to a person"
        return dataclasses.replace(self, least_sure=_NEVER_SURE, answered=None, obstacle=obstacle)

    def withdrawn(self) -> "Policy":
        """Returns a copy that promises nothing, for an unscored change. The threshold stays."""
        if self.answered is None:
            return self
        obstacle = "this change could not be scored. Add its images to the folder, and run again"
        return dataclasses.replace(self, answered=None, obstacle=obstacle)

    def unproven(self) -> "Policy":
        """Returns a copy that promises nothing, for a model that no labelled image has scored."""
        return self.renewed(None, np.zeros(0))

    def sentence(self) -> str | None:
        if not self.min_accuracy:
            return None
        if self.answered is None:
            return (
                f"It cannot promise {self.min_accuracy:g}% right answers, because {self.obstacle}."
            )
        return (
            f"It answers {self.answered:.0f}% of images, and at least {self.min_accuracy:g}% of "
            "those are right. The other images go to a person."
        )


@stored_as("Decider")
@dataclasses.dataclass(frozen=True)
class ReviewRule:
    """A `Policy` as arrays. With `costs`, the highest of the `priorities` is the answer."""

    least_sure: Tensor
    least_familiar: Tensor
    costs: Tensor | None = None

    @classmethod
    def of(cls, policy: Policy, costs: np.ndarray | None) -> "ReviewRule":
        return cls(floats([policy.least_sure]), floats([policy.least_familiar]), costs)

    def priorities(self, probabilities: Tensor) -> Answer:
        return {} if self.costs is None else {"priorities": probabilities * self.costs}

    def review(self, answer: Answer, confidence: Tensor, ops: Ops = np) -> Answer:
        is_unfamiliar = 1 - answer["unknown_score"] < self.least_familiar
        is_doubtful = ops.logical_or(confidence < self.least_sure, is_unfamiliar)
        return answer | {"review": ops.logical_or(answer["unknown"], is_doubtful)}


def _shortage(curve: TradeOff | None, accuracy: float) -> str:
    """Says why the accuracy cannot be promised, and how many more labels that would take."""
    flawless = math.ceil(math.log(1 - _CONFIDENCE) / math.log(accuracy / 100))
    if not curve:
        return f"that needs at least {flawless:,} labelled images to test on"
    for multiple in np.geomspace(1.02, _MOST_MULTIPLE, 100):
        if (curve.least_right(multiple) >= accuracy).any():
            more = math.ceil((multiple - 1) * curve.total)
            return f"that needs about {more:,} more labelled images"
    more = max(flawless, math.ceil(curve.total))
    return (
        "even its surest answers are wrong too often. Check the labels, or add "
        f"{more:,} more labelled images"
    )
