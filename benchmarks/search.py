"""Searching by an example, and finding a rare class."""

import numpy as np

from benchmarks import harness, internals, sets
from benchmarks.labelling import BATCH, Pile, pile_of

_FIRST, _WANTED, _RARE_SHARE = 10, 5, 0.01


def by_example(pile: Pile) -> harness.Scores:
    """Each image is the example in turn."""
    search, right = internals.search(pile.views), []
    for row, label in enumerate(pile.labels):
        ranked = search([row], [])
        right.append(pile.labels[ranked[ranked != row][:_FIRST]] == label)
    return {"precision of the first ten": 100 * float(np.mean(right))}


def rare_class(pile: Pile, rng: np.random.Generator) -> harness.Scores:
    """How many labels it takes to find five more of one example's class.

    The user labels the first twelve results, and then asks for more like the class. In a set of
    under 500 images, the five are more than 1% of the pile.
    """
    is_rare = pile.labels == rng.choice(pile.labels)
    others = np.flatnonzero(~is_rare)
    hidden = max(round(_RARE_SHARE * len(others)), _WANTED)
    rare = rng.permutation(np.flatnonzero(is_rare))[: hidden + 1]
    search = internals.search(pile.take(np.concatenate([rare, others])).views)
    found, wrong = [0], list[int]()
    while len(found) <= _WANTED:
        ranked = search(found, wrong)
        for row in ranked[~np.isin(ranked, found + wrong)][:BATCH].tolist():
            if len(found) <= _WANTED:
                (found if row < len(rare) else wrong).append(row)
    return {
        "labels for a rare class": len(found) + len(wrong) - 1,
        "in random order": _WANTED * (len(others) + hidden + 1) / (hidden + 1),
    }


def one_draw(name: str, seed: int) -> harness.Scores:
    scores = rare_class(pile_of(name), np.random.default_rng(seed))
    return scores | (by_example(pile_of(name)) if seed == 0 else {})


if __name__ == "__main__":
    harness.report(harness.parser(__doc__, sets.EVERYDAY, draws=30).parse_args(), one_draw)
