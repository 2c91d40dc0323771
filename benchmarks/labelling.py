"""Choosing what to label, learning from the rest, and finding wrong labels and strangers.

The true labels stand in for the user, who skips an image of no class. That uses up a question.
"""

import functools
from typing import NamedTuple

import numpy as np

from benchmarks import harness, internals, sets
from benchmarks.harness import Scores
from keras_attr.metrics import class_average_accuracy

BATCH = 12
_LABELS_A_CLASS = (2, 5)
_NO_CLASS = -1
# Where the strangers come from, if not from textures.
_STRANGERS = {"textures": "products", "steel": "products"}


class Pile(NamedTuple):
    views: internals.Views
    labels: np.ndarray

    def take(self, rows: np.ndarray) -> "Pile":
        return Pile(internals.take(self.views, rows), self.labels[rows])

    def with_strangers(self, other: "Pile") -> "Pile":
        views = {name: np.concatenate([self.views[name], other.views[name]]) for name in self.views}
        return Pile(views, np.append(self.labels, np.full(len(other.labels), _NO_CLASS)))


@functools.cache
def pile_of(name: str) -> Pile:
    """As strangers, its images keep the code of its own parts, which only makes them stranger."""
    images = sets.classified(name)
    return Pile(internals.views_of(images), images.labels)


def deal(images: Pile, rng: np.random.Generator, others: Pile | None) -> tuple[Pile, Pile]:
    """A pile, and a third of each class to test on. With `others`, the pile is a messy one."""
    kept, test = [], []
    shares = rng.permutation(np.geomspace(1, 1 / 20, images.labels.max() + 1))
    for label, share in enumerate(shares):
        members = rng.permutation(np.flatnonzero(images.labels == label))
        third, rest = np.split(members, [len(members) // 3])
        test.append(third)
        kept.append(rest[: max(round(share * len(rest)), 1)] if others else rest)
    pile = images.take(np.concatenate(kept))
    if others:
        rows = rng.permutation(len(others.labels))[: len(pile.labels) // 4]
        pile = pile.with_strangers(others.take(rows))
    return pile, images.take(np.concatenate(test))


def labelling(pile: Pile, test: Pile, rng: np.random.Generator) -> Scores:
    labeller, rows = internals.Labeller(*pile), np.arange(len(pile.labels))
    asked, scores = rows[:0], Scores()
    for each in _LABELS_A_CLASS:
        budget = min(each * len(np.unique(test.labels)), len(rows))
        while len(asked) < budget:
            asked = np.append(asked, labeller.choose(min(BATCH, budget - len(asked)), asked))
        random = rng.permutation(rows)[:budget]
        known = pile.take(random[pile.labels[random] != _NO_CLASS])
        plain = harness.plain_classes(known.views["summary"], known.labels, test.views["summary"])
        guesses = {
            "label": labeller.guess(test.views, asked, np.setdiff1d(rows, asked)),
            "logistic regression": plain,
            "nearest mean": labeller.guess(test.views, random, rows[:0]),
        }
        for method, guessed in guesses.items():
            scores[f"{method} with {each}"] = class_average_accuracy(test.labels, guessed)
    return scores


def auditing(images: Pile, others: Pile, rng: np.random.Generator) -> Scores:
    """5% of the labels are swapped. Apart from that, three strangers are added."""
    count, classes = len(images.labels), images.labels.max() + 1
    swapped, labels = rng.permutation(count)[: round(0.05 * count)], images.labels.copy()
    labels[swapped] = (labels[swapped] + rng.integers(1, classes, len(swapped))) % classes
    accused = internals.suspect_labels(images.views, labels)
    added = rng.permutation(others.views["summary"])[:3]
    flagged = internals.strangers(np.concatenate([images.views["summary"], added]))
    return {
        "swapped labels accused": 100 * np.isin(swapped, accused).mean(),
        "other labels accused": 100 * len(np.setdiff1d(accused, swapped)) / (count - len(swapped)),
        "strangers found": 100 * np.sum(flagged >= count) / 3,
        "others flagged as strangers": 100 * np.sum(flagged < count) / count,
    }


def one_draw(name: str, seed: int) -> Scores:
    images, others = pile_of(name), pile_of(_STRANGERS.get(name, "textures"))
    rng = np.random.default_rng(seed)
    even = harness.prefixed("even", labelling(*deal(images, rng, None), rng))
    messy = harness.prefixed("messy", labelling(*deal(images, rng, others), rng))
    return even | messy | auditing(images, others, rng)


if __name__ == "__main__":
    harness.report(harness.parser(__doc__, sets.EVERYDAY, draws=3).parse_args(), one_draw)
