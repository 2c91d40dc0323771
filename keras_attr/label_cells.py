"""What a label means, be it a table's text or a Python, NumPy or pandas scalar."""

import collections
import numbers
import re
import unicodedata
from collections.abc import Iterable

from keras_attr.names import name_key

EMPTY = frozenset({"", "-", "–", "—"})
_BLANKS = EMPTY | {"na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "?"}
WORDS_OR_BLANKS = frozenset({"NA", "Na", "na", "Nan", "Null"})
FLAG_WORDS = {
    **dict.fromkeys(("yes", "true", "wahr", "vrai", "verdadero", "✓", "✔", "✔️", "✅", "☑"), 1.0),
    **dict.fromkeys(("no", "false", "falsch", "faux", "falso", "✗", "✘", "❌", "☐"), 0.0),
}
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_CODE_HEADING = re.compile(r"(.*[\s_.-])?(class|classes|category|species|breed|id|code|sku)")
_NEUTRAL_HEADINGS = {"", "label", "labels", "target", "y"}
_MOST_NUMBERED_CLASSES = 12
_FEWEST_NUMBERS = 6


def is_blank(cell: object) -> bool:
    """Whether it says nothing: None, NaN, pd.NA, or text such as "" and "n/a". "None" is a word."""
    if isinstance(cell, str | bytes):
        text = unicodedata.normalize("NFKC", _text(cell)).removeprefix("'").replace("−", "-")
        return "".join(text.split()).casefold() in _BLANKS
    # Only NaN differs from itself. pd.NA refuses to be compared, so it goes by its type's name.
    return cell is None or type(cell).__name__ == "NAType" or bool(cell != cell)


def class_name(cell: object) -> str:
    """The class of a cell that is not blank. 3, 3.0, "3", "3,0" and "3e+00" are all "3"."""
    if isinstance(cell, numbers.Real) and not isinstance(cell, numbers.Integral):
        return str(int(float(cell))) if float(cell).is_integer() else str(cell)
    text = unicodedata.normalize("NFC", " ".join(_text(cell).split()))
    if re.fullmatch(r"-?\d\.?\d*[eE]\+0\d", text):
        text = str(float(text))
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def class_names(cells: Iterable[object]) -> list[str | None]:
    """A column's classes, with None for a blank. The other cells decide whether NA is a word."""
    cells = list(cells)
    words = {class_name(cell) for cell in cells if not is_blank(cell)}
    kept = {text for text in WORDS_OR_BLANKS if is_word_among(text, words)}
    return [
        class_name(cell) if not is_blank(cell) or (isinstance(cell, str) and cell in kept) else None
        for cell in cells
    ]


def flag_of(cell: object) -> float | None:
    """1 for yes, 0 for no and −1 for unknown or blank. None if the cell is no flag."""
    if is_blank(cell):
        return -1.0
    return (FLAG_WORDS | {"1": 1.0, "0": 0.0, "-1": -1.0}).get(class_name(cell).casefold())


def is_word_among(text: str, words: set[str]) -> bool:
    """Whether one of `WORDS_OR_BLANKS` is a word in a column of these other words."""
    if text == "NA":  # North America, beside EU and APAC.
        codes = all(word.isupper() and len(word) <= 5 for word in words)
        return codes and any(len(word) > 1 for word in words)
    if text == "na":  # A syllable, beside ka and shi.
        return 2 * sum(word.islower() and len(word) == 2 for word in words) > len(words)
    # Sodium. No program writes a blank with one capital, but a person may among numbers or flags.
    flags = ("yes", "no", "true", "false")
    return not words or not all(word.isdecimal() or word.casefold() in flags for word in words)


def holds_numbers(cells: Iterable[object], heading: str = "") -> bool:
    """Whether a column measures something, as opposed to naming classes.

    It does if it has fractions, or many different whole numbers that do not look like codes.
    """
    counts = collections.Counter(class_name(cell) for cell in cells if not is_blank(cell))
    if not counts or not all(map(_NUMBER.fullmatch, counts)):
        return False
    values = {float(text) for text in counts}
    if not all(value.is_integer() for value in values):
        return True
    is_padded = any(re.match(r"0\d", text) for text in counts)
    if is_padded or _CODE_HEADING.fullmatch(name_key(heading)):
        return False
    # Classes are numbered from 0 or 1, and a sample of them may lack a few.
    is_numbering = min(values) in (0, 1) and len(values) >= 0.9 * max(values)
    if is_numbering and name_key(heading) in _NEUTRAL_HEADINGS:
        return False
    rarely_repeats = len(values) >= _FEWEST_NUMBERS and 2 * len(values) > counts.total()
    return len(values) > _MOST_NUMBERED_CLASSES or rarely_repeats


def _text(cell: object) -> str:
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
