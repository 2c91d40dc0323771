"""A model's losses on held-out images, and how two models differ in those."""

import dataclasses
from typing import Any, Literal, NamedTuple

import numpy as np

from keras_attr.errors import first_few
from keras_attr.names import name_key
from keras_attr.rows import numbered

_MOST_ENTRIES = 10_000
_Z = 1.96


class Metric:
    """How a mean loss is shown and judged. Here a loss is 1 for wrong and 0 for right."""

    def score(self, loss: float) -> float:
        return 100 * (1 - loss)

    def loss_range(self, losses: np.ndarray) -> float:
        """Returns the likely size of a change in one image's loss."""
        return 1.0

    def tolerated_rise(self, loss: float) -> float:
        """Returns the rise in loss that the gate allows. One more class can cost this much."""
        return 0.05

    def formatted(self, score: float) -> str:
        return f"{score:.1f}%"

    def signed(self, difference: float) -> str:
        return f"{difference:+.1f}"

    def in_words(self, score: float) -> str:
        return f"gets {self.formatted(score)} right"


ACCURACY = Metric()


class Losses(NamedTuple):
    """For each question: its image's place among the held-out ones, its class, and its loss."""

    places: np.ndarray
    names: np.ndarray
    values: np.ndarray


@dataclasses.dataclass(frozen=True)
class Record:
    """One entry for each image and question. Losses are averaged within each name first."""

    digests: np.ndarray
    names: np.ndarray
    losses: np.ndarray
    groups: np.ndarray

    @classmethod
    def none(cls) -> "Record":
        return cls(np.zeros(0, str), np.zeros(0, str), np.zeros(0, np.float32), np.zeros(0, int))

    def __len__(self) -> int:
        return len(self.losses)

    def take(self, entries: np.ndarray) -> "Record":
        return Record(*(column[entries] for column in vars(self).values()))

    def updated(self, newer: "Record") -> "Record":
        """Returns a copy in which `newer` replaces the entries that have its names."""
        others = self.take(~np.isin(self.names, newer.names))
        newer = dataclasses.replace(newer, groups=self.groups.max(initial=0) + 1 + newer.groups)
        columns = zip(vars(others).values(), vars(newer).values(), strict=True)
        return Record(*map(np.concatenate, columns)).bounded()

    def bounded(self) -> "Record":
        """Returns few enough entries to store. Versions with the same images keep the same."""
        return self.take(np.argsort(self.digests, kind="stable")[:_MOST_ENTRIES])


class ClassChange(NamedTuple):
    name: str
    before: float
    after: float
    images: int


@dataclasses.dataclass(frozen=True)
class Change:
    """How two models' scores differ, averaged over the classes that both records have.

    Attributes:
        low, high: the 95% interval of `difference`.
        classes: the worst change first.
        objection: in words, if the new model is clearly worse.
    """

    before: float
    after: float
    low: float
    high: float
    classes: list[ClassChange]
    verdict: Literal["better", "worse", "unclear"]
    objection: str | None

    @classmethod
    def between(cls, old: Record, new: Record, metric: Metric = ACCURACY) -> "Change | None":
        """Compares records, paired over shared images. Returns None if no class is shared."""
        shared = np.intersect1d(_keys(old), _keys(new))
        if not len(shared):
            return None
        old, new = (record.take(np.isin(_keys(record), shared)) for record in (old, new))
        labels = [np.searchsorted(shared, _keys(record)) for record in (old, new)]
        counts = np.array([np.bincount(labels[0]), np.bincount(labels[1])])
        sums = np.array([np.bincount(labels[0], old.losses), np.bincount(labels[1], new.losses)])
        before, after = sums / counts
        loss_range = metric.loss_range(np.concatenate([old.losses, new.losses]))

        # What each entry adds to the rise, were there none. A group's entries add up first.
        usual = (sums.sum(axis=0) + loss_range) / (counts.sum(axis=0) + 2)
        effects = [
            sign * (record.losses - usual[label]) / (count[label] * len(shared))
            for sign, record, label, count in zip((-1, 1), (old, new), labels, counts, strict=True)
        ]
        by_group = np.bincount(_common_groups(old, new), np.concatenate(effects))
        # As if one more group had changed, so that a few unchanged images prove little.
        reach = _Z * float(np.hypot(np.linalg.norm(by_group), loss_range / len(by_group)))
        rise = float(after.mean() - before.mean())
        low, high = sorted(metric.score(rise + end) - metric.score(0) for end in (-reach, reach))

        names = new.names[np.unique(labels[1], return_index=True)[1]].tolist()
        classes = [
            ClassChange(
                names[label],
                metric.score(float(before[label])),
                metric.score(float(after[label])),
                int(counts[1, label]),
            )
            for label in np.argsort(before - after, kind="stable")
        ]
        old_score, new_score = (metric.score(float(loss.mean())) for loss in (before, after))
        objection = None
        if rise > max(reach, metric.tolerated_rise(float(before.mean()))):
            fallen = classes[: np.sum(after > before)]
            objection = _objection(old_score, new_score, fallen, metric)
        verdict: Any = "worse" if rise > reach else "better" if rise < -reach else "unclear"
        return cls(old_score, new_score, low, high, classes, verdict, objection)

    @property
    def difference(self) -> float:
        return self.after - self.before


def _keys(record: Record) -> np.ndarray:
    return np.array(list(map(name_key, record.names)), str)


def _objection(before: float, after: float, fallen: list[ClassChange], metric: Metric) -> str:
    changes = (
        f"{c.name} went from {metric.formatted(c.before)} to {metric.formatted(c.after)}"
        for c in fallen
    )
    return (
        f"on held-out images it {metric.in_words(after)}, where the version that is served "
        f"{metric.in_words(before)} ({first_few(changes, 3)})"
    )


def _common_groups(old: Record, new: Record) -> np.ndarray:
    """Numbers the groups of both records. An image in both takes its group in `new`."""
    new_groups = numbered(new.groups)
    group_of = dict(zip(new.digests.tolist(), new_groups.tolist(), strict=True))
    unshared = (new_groups.max() + 1 + numbered(old.groups)).tolist()
    old_groups = list(map(group_of.get, old.digests.tolist(), unshared))
    return numbered(np.concatenate([old_groups, new_groups]))
