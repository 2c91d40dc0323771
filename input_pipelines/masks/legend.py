"""Decides, for a whole folder, which class each value of its mask pictures stands for."""

import logging
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from input_pipelines.masks.class_lists import ClassList, Entry
from input_pipelines.masks.names import is_background, is_unlabelled
from input_pipelines.masks.pictures import COLOUR, TRANSPARENT, WHITE, rgb_of
from input_pipelines.masks.survey import NEAR, SMALL_NUMBER, Survey, distances
from keras_attr.errors import InputError, first_few
from keras_attr.names import name_key
from keras_attr.regions import BACKGROUND, UNLABELLED

_LOG = logging.getLogger(__name__)

_ONE_CLASS = "class 1"
_MOST_COVERED_BY_STROKES = 0.25
_LEAST_PAINTED = 0.5

Meanings = dict[int, str | None]  # By value, a class's name, or None for no label.


class Legend(NamedTuple):
    meanings: Meanings
    others: str | None = None  # The class of all other values. Without one they are soft edges.

    @property
    def names(self) -> list[str]:
        """The background comes first."""
        given = filter(None, (*self.meanings.values(), self.others))
        names = {name_key(name): name for name in given}.values()
        return sorted(names, key=lambda name: name != BACKGROUND)

    def numbers(self, values: np.ndarray) -> np.ndarray:
        """Turns a picture's values into the numbers of `names`."""
        number_of = {name_key(name): number for number, name in enumerate(self.names)}
        known = {v: number_of[name_key(n)] if n else UNLABELLED for v, n in self.meanings.items()}
        found, other = np.unique(values), number_of.get(name_key(self.others or ""), UNLABELLED)
        table = np.array([known.get(value, other) for value in found.tolist()], np.uint8)
        if not self.others and (is_soft := ~np.isin(found, list(known))).any():
            painted = [value for value in known if value != TRANSPARENT]
            apart = distances(found[is_soft], painted)
            nearest = np.array([known[value] for value in painted])[apart.argmin(axis=1)]
            # Among several colours, a blend of two may be nearest to a third.
            is_sure = (apart.min(axis=1) <= 2 * NEAR) | (len(painted) <= 2)
            table[is_soft] = np.where(is_sure, nearest, UNLABELLED)
        return table[np.searchsorted(found, values)]


def legend_of(
    survey: Survey, class_list: ClassList | None, number_objects: Callable[[int], bool]
) -> Legend:
    """`number_objects` tells whether each object has its own value, given the background's."""
    entries = class_list.entries if class_list else []
    painted, palette = survey.painted(), survey.palette
    if not painted:
        return Legend({TRANSPARENT: None})
    _refuse_photographs(survey, painted)
    is_overlay = TRANSPARENT in survey.pixels
    background = _background(painted, palette, is_overlay)
    things = [value for value in painted if value != background]
    listed = [e.name for e in entries if not (is_background(e.name) or is_unlabelled(e.name))]
    only = listed[0] if len(listed) == 1 else _ONE_CLASS
    numbers = _numbers(painted, palette)
    painted.sort(key=lambda value: numbers.get(value, value))
    numbers = {value: numbers[value] for value in painted if value in numbers}
    is_binary = len(things) == 1 and (background is not None) != is_overlay
    meanings = _by_colour(painted, entries) if len(listed) > 1 or not is_binary else None
    if (
        meanings is None
        and is_binary
        and (len(listed) < 2 or numbers.get(things[0], WHITE) == WHITE)
    ):
        meanings = {value: only if value in things else BACKGROUND for value in painted}
        meanings = (len(entries) == 2 and _in_order(painted, entries)) or meanings
    if meanings is None and entries:
        meanings = _by_number(numbers, entries) if numbers else _in_order(painted, entries)
    if meanings is None and len(things) > 1 and number_objects(background or 0):
        _LOG.info("Each object in the masks has its own value, so they are one class: %s.", only)
        return Legend({background or 0: BACKGROUND, TRANSPARENT: BACKGROUND}, others=only)
    if meanings is None:
        meanings = _unnamed(painted, numbers, background, class_list)
    meanings = _in_our_words(meanings)
    if is_overlay:
        is_named = palette.get(TRANSPARENT) == 0 and entries and is_background(entries[0].name)
        meanings[TRANSPARENT] = BACKGROUND if is_named else _clear_means(survey, meanings)
    return Legend(meanings)


def _refuse_photographs(survey: Survey, painted: Sequence[int]) -> None:
    values, counts = map(np.array, zip(*survey.pixels.items(), strict=True))
    if len(others := values[~np.isin(values, [*painted, TRANSPARENT])]):
        strays = others[distances(others, painted).min(axis=1) > NEAR / 5]
        if counts[~np.isin(values, strays)].sum() < _LEAST_PAINTED * survey.area:
            raise InputError("they are not made of flat colours, so they look like photographs.")


def _background(painted: Sequence[int], palette: dict[int, int], is_overlay: bool) -> int | None:
    """Black, or white if that is the commonest colour. On an overlay, a lone colour is a class."""
    if is_overlay and len(painted) == 1:
        return None
    has_colours = max(painted) >= COLOUR
    if has_colours and not is_overlay and distances(painted[:1], [WHITE])[0, 0] <= NEAR:
        return painted[0]
    apart = distances(painted, [0])[:, 0]
    if apart.min() == 0 or (apart.min() <= NEAR / 4 and not _numbers(painted, {})):
        return painted[int(apart.argmin())]
    return next((value for value in painted if palette.get(value) == 0), None)


def _numbers(painted: Sequence[int], palette: dict[int, int]) -> dict[int, int]:
    """Each value's class number. Colours, and greys such as 0, 128 and 255, have none."""
    if max(painted) >= COLOUR:
        return {value: palette[value] for value in painted} if palette.keys() >= {*painted} else {}
    marks = sorted(set(painted) - {0, WHITE})
    are_shades = (
        bool(marks) and marks[-1] < WHITE and np.diff([0, *marks]).min() >= SMALL_NUMBER / 2
    )
    return {} if are_shades else {value: value for value in painted}


def _by_colour(painted: Sequence[int], entries: Sequence[Entry]) -> Meanings | None:
    names = {entry.colour: entry.name for entry in entries if entry.colour is not None}
    # Class numbers are dark greys, which are not the list's black.
    if not names or any(0 < value < SMALL_NUMBER and value not in names for value in painted):
        return None
    names, meanings = {0: BACKGROUND} | names, Meanings()
    for value, apart in zip(painted, distances(painted, list(names)), strict=True):
        meanings[value] = list(names.values())[apart.argmin()] if apart.min() <= NEAR else None
    strays = [_hex(value) for value, name in meanings.items() if name is None]
    if 2 * len(strays) >= len(meanings):
        return None
    if strays:
        _LOG.warning(
            "Colours that the list of classes lacks are unlabelled: %s.", first_few(strays)
        )
    order = [*names.values(), None]
    return dict(sorted(meanings.items(), key=lambda item: order.index(item[1])))


def _by_number(numbers: dict[int, int], entries: Sequence[Entry]) -> Meanings | None:
    names = {at if e.number is None else e.number: e.name for at, e in enumerate(entries)}
    used = set(numbers.values()) - ({UNLABELLED} - names.keys())
    # A list may leave the background out, and then starts at 1.
    if max(used, default=0) == max(names) + 1 and not any(map(is_background, names.values())):
        names = {number + 1: name for number, name in names.items()}
    names = {0: BACKGROUND} | names
    return {v: names.get(n) for v, n in numbers.items()} if used <= names.keys() else None


def _in_order(painted: Sequence[int], entries: Sequence[Entry]) -> Meanings | None:
    """Names greys by the list's own numbers, or else from dark to light."""
    if max(painted) >= COLOUR:
        return None
    if {entry.number for entry in entries} >= set(painted):
        return _by_number({value: value for value in painted}, entries)
    names = [entry.name for entry in entries]
    names = names if len(names) == len(painted) or is_background(names[0]) else [BACKGROUND, *names]
    return dict(zip(sorted(painted), names, strict=True)) if len(names) == len(painted) else None


def _unnamed(
    painted: Sequence[int], numbers: dict[int, int], background: int | None, given: ClassList | None
) -> Meanings:
    if given and numbers and max(painted) < COLOUR:
        raise InputError(
            f"they have the numbers {first_few(map(str, sorted(numbers.values())), 12)}, and "
            f"{given.file} names {len(given.entries)} classes. Give each number a line, from 0."
        )
    if given:
        _LOG.warning("%s does not name the masks' colours. Write `name:255,0,0`.", given.file)
    meanings = Meanings()
    for value in painted:
        number = numbers.get(value)
        name = _hex(value) if number is None or value >= COLOUR else f"class {number}"
        meanings[value] = (
            BACKGROUND if value == background else None if number == UNLABELLED else name
        )
    return meanings


def _in_our_words(meanings: Meanings) -> Meanings:
    """With a single other class, "unlabelled" can only mean the background."""
    is_alone = len({name for name in meanings.values() if name and not is_unlabelled(name)}) < 2
    plain = Meanings()
    for value, name in meanings.items():
        if name and is_unlabelled(name):
            name = BACKGROUND if is_alone else None
        plain[value] = BACKGROUND if name and is_background(name) else name
    return plain


def _clear_means(survey: Survey, meanings: Meanings) -> str | None:
    """Transparent pixels are unlabelled around strokes, and background around whole things."""
    names = set(filter(None, meanings.values()))
    covered = 1 - survey.pixels[TRANSPARENT] / survey.area
    if BACKGROUND in names or (len(names) > 1 and covered <= _MOST_COVERED_BY_STROKES):
        _LOG.info("The masks are taken as strokes, so their transparent pixels teach nothing.")
        return None
    return BACKGROUND


def _hex(value: int) -> str:
    return "#" + rgb_of(np.array([value]))[0].astype(np.uint8).tobytes().hex()
