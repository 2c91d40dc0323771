"""Reads a table's text as numbers, flags, words and blanks."""

import dataclasses
import logging
import math
import re

from input_pipelines.image_set import Cell
from input_pipelines.tables.table import Table
from keras_attr.errors import InputError
from keras_attr.names import name_key

_LOG = logging.getLogger(__name__)

_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-", "–", "—"}
_FLAGS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
# Alone these are flags; among other letters, such as sizes or grades, they are words.
_LETTER_FLAGS = {"y": 1.0, "t": 1.0, "n": 0.0, "f": 0.0}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_DIGITS_AND_MARKS = re.compile(r"[+-]?[\d.,]*\d(e[+-]?\d+)?%?")
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}%?")
_WITH_UNIT = re.compile(r"([$€£¥]?)\s*([+−-]?\d(?:[\d.,'’\s]*\d)?)\s*((?:[^\W\d_]|[$€£¥°/²³])*)")
_REMARKS = {"note", "notes", "remark", "remarks", "comment", "comments"}


def read_cells(table: Table, skip: str | None = None) -> dict[str, list[Cell]]:
    """Each column is all numbers or all words; `None` is a blank."""
    texts = {}
    for name, column in table.columns.items():
        if name_key(name) in _REMARKS and not holds_flags(column):
            _LOG.info("%s: the column %r is for people, and not used.", table.path, name)
        elif name != skip:
            texts[name] = _without_unit(table, name)
    table = dataclasses.replace(table, columns=texts)
    # Tables repeat few values, so each is read once.
    tidy = {text: _tidy(text) for column in texts.values() for text in set(column)}
    decimal = _decimal_mark(table, tidy)
    values = {text: _value(text, tidied, decimal) for text, tidied in tidy.items()}
    columns = {}
    for name, column in texts.items():
        letters = {tidy[text] for text in set(column)} - _BLANKS
        if letters <= {"y", "n"} or letters == {"t", "f"}:
            cells: list[Cell] = [_LETTER_FLAGS.get(tidy[text]) for text in column]
        else:
            cells = [values[text] for text in column]
        words = [row for row, cell in enumerate(cells) if isinstance(cell, str)]
        numbers = [row for row, cell in enumerate(cells) if isinstance(cell, float)]
        if words and numbers:
            row, others = (
                (words[0], "numbers") if len(words) <= len(numbers) else (numbers[0], "words")
            )
            raise InputError(
                f"{table.where(row, name)}: {column[row]!r} stands in a column of {others}. "
                "Correct it, or leave it blank if it is unknown."
            )
        columns[name] = cells
    return columns


def holds_flags(column: list[str]) -> bool:
    """Whether it has some 1 or 0, however spelled, and otherwise only blanks."""
    values = {_tidy(text) for text in set(column)} - _BLANKS
    flags = all(_value(v, v.replace(",", "."), ".") in (0, 1) for v in values)
    return bool(values) and (flags or values <= {"y", "n"})


def _without_unit(table: Table, name: str) -> list[str]:
    """A column such as "4 kg", "350 kg" holds numbers, and not a word for each weight."""
    column = table.columns[name]
    found = {t: _WITH_UNIT.fullmatch(t) for t in dict.fromkeys(column) if _tidy(t) not in _BLANKS}
    measures = {text: match for text, match in found.items() if match}
    units = {text: (m[1] + m[3]).casefold() for text, m in measures.items() if m[1] or m[3]}
    if len(measures) < len(found) or not units:
        return column
    first = next(iter(units))
    if other := next((text for text in units if units[text] != units[first]), None):
        raise InputError(
            f"{table.where(column.index(other), name)}: {other!r} is in another unit than "
            f"{first!r}. Use one unit, or start these with a letter if they are names."
        )
    return [measures[text][2] if text in measures else text for text in column]


def _tidy(text: str) -> str:
    return re.sub(r"\s|(?<=\d)['’](?=\d{3})|^'", "", text).replace("−", "-").casefold()


def _decimal_mark(table: Table, tidy: dict[str, str]) -> str:
    numbers = {text: t for text, t in tidy.items() if _DIGITS_AND_MARKS.fullmatch(t)}
    votes = set()
    for tidied in numbers.values():
        marks = re.findall("[.,]", tidied)
        if marks and not _EITHER_WAY.fullmatch(tidied):
            repeated = marks.count(marks[-1]) > 1
            votes.add({".": ",", ",": "."}[marks[-1]] if repeated else marks[-1])
    if len(votes) == 1:
        return votes.pop()
    doubtful = {
        text for text, t in numbers.items() if "," in t and (votes or table.delimiter != ";")
    }
    for name, column in table.columns.items():
        for row, text in enumerate(column if doubtful else ()):
            if text in doubtful:
                raise InputError(
                    f"{table.where(row, name)}: is the comma in {text!r} a decimal mark? Use one "
                    "decimal mark throughout, and no thousands separators."
                )
    return "," if any("," in tidied for tidied in numbers.values()) else "."


def _value(text: str, tidied: str, decimal: str) -> Cell:
    if tidied in _BLANKS:
        return None
    if tidied in _FLAGS:
        return _FLAGS[tidied]
    plain = tidied.removesuffix("%").replace("," if decimal == "." else ".", "").replace(",", ".")
    if not _NUMBER.fullmatch(plain) or math.isinf(float(plain)):
        return text
    # Rounded, so that 7.1% is the very number that 0.071 is.
    return float(f"{float(plain) / 100:.15g}") if tidied.endswith("%") else float(plain)
