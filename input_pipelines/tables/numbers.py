"""Reads numbers as people write them, and refuses those that could be read in two ways."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from input_pipelines.tables.table import Table
from keras_attr.errors import InputError

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
# Thousands come in threes, or in India in twos before the last three.
_WITH_MARKS = re.compile(
    r"[+-]?(\d*[.,]?\d+|\d{1,3}([.,])(\d{2,3}\2)*\d{3}((?!\2)[.,]\d+)?)(e[+-]?\d+)?%?"
)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}%?")
_SPACED_THOUSANDS = re.compile(r"[+-]?\d{1,3}([\s'’]\d{3})+([.,]\d+)?\s*%?")
_SEVERAL = re.compile(r"[+-]?[\d.,]*\d([\s,;]+[\d.,]*\d)+")
_WITH_UNIT = re.compile(
    r"([+−-]?)([$€£¥]?)\s*([+−-]?\d(?:[\d.,'’\s]*\d)?)\s*(%|(?:[^\W\d_]|[$€£¥°/²³])*)"
)
_CURRENCIES = set("$€£¥")
# East Asian keyboards type these in place of ASCII.
FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}


def tidy(text: str) -> str:
    """Returns the text in lower case, without spaces that do not separate two numbers."""
    text = text.translate(FULL_WIDTH).removeprefix("'").replace("−", "-").casefold()
    if _SPACED_THOUSANDS.fullmatch(text):
        return re.sub(r"[\s'’]", "", text)
    return re.sub(r"(?<![\d,])\s+|\s+(?!\d)", "", text)


def number(tidied: str, decimal: str) -> float | None:
    if not (_PLAIN.fullmatch(tidied) or _WITH_MARKS.fullmatch(tidied)):
        return None
    plain = tidied.removesuffix("%").replace("," if decimal == "." else ".", "").replace(",", ".")
    if not _PLAIN.fullmatch(plain) or math.isinf(float(plain)):
        return None
    # Rounded, so that 7.1% is the very number that 0.071 is.
    return float(f"{float(plain) / 100:.15g}") if tidied.endswith("%") else float(plain)


class Measure(NamedTuple):
    digits: str  # With a decimal point. Only its whole column can settle what 1,250 means.
    unit: str


def measure(text: str) -> Measure | None:
    """A cell's number and its unit, if it is a number under either decimal mark."""
    match = _WITH_UNIT.fullmatch(text)
    unit = (match[2] + match[4]).casefold() if match else ""
    written = tidy(match[1] + match[3] if match else text)
    if written.isdecimal():
        return Measure(written, unit)
    marks = ",." if written.rfind(",") > written.rfind(".") else ".,"
    values = (number(written, mark) for mark in marks)
    return next((Measure(repr(value), unit) for value in values if value is not None), None)


def unit_template(column: Sequence[str]) -> str:
    """Returns how the column writes its unit, as "{} kg" or "${}". A percentage is no unit."""
    matches = (match for match in map(_WITH_UNIT.fullmatch, column) if match and match[4] != "%")
    first = next((match for match in matches if match[2] or match[4]), None)
    return f"{first[2]}{{}}{first.string[first.end(3) :]}" if first else "{}"


def is_several_numbers(text: str) -> bool:
    return bool(_SEVERAL.fullmatch(text))


def without_unit(table: Table, name: str, filled: list[str]) -> list[str]:
    """Strips the unit from a column such as "4 kg", "350 kg", so that it reads as numbers.

    `filled` has the column's different texts, without the blanks.
    """
    column = table.columns[name]
    measures = {text: match for text in filled if (match := _WITH_UNIT.fullmatch(text))}
    units = {text: (match[2] + match[4]).casefold() for text, match in measures.items()}
    first = next((text for text in units if units[text]), None)
    if len(measures) < len(filled) or first is None:
        return column
    for text, unit in units.items():
        if unit and unit != units[first]:
            raise InputError(
                f"{table.where(column.index(text), name)}: {text!r} is in another unit than "
                f"{first!r}. Use one unit, or start these with a letter if they are names."
            )
        # Zero is the same in any unit, and a currency sign scales nothing.
        if not unit and re.search("[1-9]", text) and units[first] not in _CURRENCIES:
            raise InputError(
                f"{table.where(column.index(first), name)}: {first!r} has a unit, and {text!r} in "
                f"row {table.lines[column.index(text)]} has none. Write them all in the same way."
            )
    if units[first] == "%":
        return column
    return [measures[text][1] + measures[text][3] if text in measures else text for text in column]


def decimal_mark(table: Table, tidied: Mapping[str, str]) -> str:
    """Finds the table's decimal mark, which one number such as 0.5 or 1.234,5 settles."""
    numbers = {text: t for text, t in tidied.items() if _WITH_MARKS.fullmatch(t)}
    votes = set()
    for written in numbers.values():
        marks = re.findall("[.,]", written)
        if marks and not _EITHER_WAY.fullmatch(written):
            repeated = marks.count(marks[-1]) > 1
            votes.add({".": ",", ",": "."}[marks[-1]] if repeated else marks[-1])
    if len(votes) == 1:
        return votes.pop()
    for name, column in table.columns.items():
        in_column = {text: numbers[text] for text in dict.fromkeys(column) if text in numbers}
        has_whole = any(written.isdecimal() for written in in_column.values())
        for text, written in in_column.items():
            # Semicolons come from countries that write 2.300 for 2300. Tabs come from anywhere.
            doubtful_point = table.delimiter == ";" or (table.delimiter == "\t" and has_whole)
            if "," in written and (votes or table.delimiter != ";"):
                mark = "comma"
            elif "." in written and not votes and doubtful_point:
                mark = "point"
            else:
                continue
            raise InputError(
                f"{table.where(column.index(text), name)}: is the {mark} in {text!r} a decimal "
                "mark? It is ambiguous. Use one decimal mark throughout, and no thousands "
                "separators."
            )
    return "," if any("," in written for written in numbers.values()) else "."
