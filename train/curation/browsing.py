"""Lists a part of the pile, a page at a time."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from keras_attr.curate.searching import best_first
from train.curation.pile import EncodedPile, Pile
from train.curation.sheet import Sheet

PAGE = 48
MOST_RESULTS = 10 * PAGE


class Page(NamedTuple):
    """`next` is where the following page starts. Labelling these images does not move it."""

    images: list[str]
    total: int
    next: int | None


@dataclasses.dataclass(frozen=True)
class PileFilter:
    """A part of the pile. `name` is a class's or a tag's, or the words to search for.

    `like` searches by the `examples`, or by the images of the class `name`.
    """

    kind: Literal[
        "all",
        "labelled",
        "unlabelled",
        "skipped",
        "suspect",
        "unreadable",
        "class",
        "like",
        "words",
    ]
    name: str = ""
    examples: Sequence[str] = ()
    only_unlabelled: bool = False


def listed_page(pile: Pile, sheet: Sheet, question: str, wanted: PileFilter, start: int) -> Page:
    """Returns a page of a part that needs no model to find it."""
    if wanted.kind == "class":
        return page_of(pile, sheet.members(question).get(wanted.name, ()), start)
    if wanted.kind == "labelled":
        return page_of(pile, set(sheet.answered(question)) - sheet.skipped(question), start)
    if wanted.kind == "unreadable":
        return page_of(pile, list(pile.unreadable), start)
    if wanted.kind == "skipped":
        return page_of(pile, sheet.skipped(question), start)
    left_out = sheet.answered(question) if wanted.kind == "unlabelled" else ()
    return page_without(pile, left_out, start)


def page_of(pile: Pile, images: Collection[str], start: int) -> Page:
    """Returns a page of those `images` that are in the pile."""
    places = sorted(pile.places[name] for name in images if name in pile.places)
    return _page(((index, pile.names[index]) for index in places if index >= start), len(places))


def page_without(pile: Pile, images: Collection[str], start: int) -> Page:
    """Returns a page of the readable images that are not among `images`."""
    left_out = {name for name in images if name in pile.paths} | set(pile.unreadable)
    names = pile.names
    listed = (
        (index, names[index]) for index in range(start, len(names)) if names[index] not in left_out
    )
    return _page(listed, len(names) - len(left_out))


def page_of_results(
    encoded: EncodedPile, scores: np.ndarray, left_out: Collection[str], start: int
) -> Page:
    """Returns a page of the best matches. `scores` may cover only the first rows."""
    hidden = {encoded.rows[name] for name in left_out if name in encoded.rows}
    ranked = best_first(scores, MOST_RESULTS + len(hidden)).tolist()
    listed = [(index, encoded.names[row]) for index, row in enumerate(ranked) if row not in hidden]
    listed = listed[:MOST_RESULTS]
    return _page((entry for entry in listed if entry[0] >= start), len(listed))


def _page(listed: Iterable[tuple[int, str]], total: int) -> Page:
    first = list(itertools.islice(listed, PAGE + 1))
    return Page([name for _, name in first[:PAGE]], total, first[PAGE][0] if first[PAGE:] else None)
