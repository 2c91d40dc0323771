"""Reads a table's text as numbers, flags, words and blanks."""

import dataclasses
import logging
import re
from collections.abc import Collection, Iterable

from input_pipelines.image_set import Cell
from input_pipelines.tables import label_studio, numbers
from input_pipelines.tables.table import Table, is_row_id
from keras_attr.errors import InputError, first_few
from keras_attr.label_cells import EMPTY, FLAG_WORDS, WORDS_OR_BLANKS, is_blank, is_word_among
from keras_attr.names import name_key

_LOG = logging.getLogger(__name__)

_TICKS = {"x", "×", "✓", "✔", "✔️", "✅", "☑", "√", "•", "●", "*", "+"}
# Alone these are flags; among other letters, such as sizes or grades, they are words.
_LETTER_FLAGS = {"y": 1.0, "t": 1.0, "n": 0.0, "f": 0.0}
_SPREADSHEET_ERROR = re.compile(r"#(REF!|DIV/0!|VALUE!|NAME\?|NUM!|NULL!|SPILL!)")
_REMARKS = {"note", "notes", "remark", "remarks", "comment", "comments", "how_picked"}


def without_notes_and_ids(table: Table) -> Table:
    """Leaves out the columns that describe no class or image: remarks, and row numbers."""
    kept, bookkeeping = [], label_studio.bookkeeping(table.columns)
    for name, column in table.columns.items():
        if name in bookkeeping:
            continue
        if name_key(name) in _REMARKS and not holds_flags(column):
            _LOG.info("%s: the column %r is for people, and not used.", table.path, name)
        elif is_row_id(name, column) and (len(column) > 1 or "index" not in name_key(name)):
            _LOG.info("%s: the column %r only numbers the rows, and is not used.", table.path, name)
        else:
            kept.append(name)
    return table.only(kept)


def read_cells(
    table: Table, word_columns: Collection[str] = (), flag_columns: Collection[str] = ()
) -> dict[str, list[Cell]]:
    """Each column is all numbers or all words; `None` is a blank.

    A table of one row cannot show which columns hold words or flags, so a caller may say.
    """
    known = {name_key(name) for name in word_columns}
    texts = {
        name: numbers.without_unit(table, name, _filled(column))
        for name, column in table.columns.items()
        if name_key(name) not in known
    }
    # Tables repeat few values, so each is read once.
    tidied = {text: numbers.tidy(text) for column in texts.values() for text in set(column)}
    measured = dataclasses.replace(table, columns=texts)
    decimal = numbers.decimal_mark(measured, tidied)
    values = {text: numbers.number(written, decimal) for text, written in tidied.items()}
    cells: dict[str, list[Cell]] = {}
    for name in table.columns:
        if name in texts:
            cells[name] = _column(measured, name, tidied, values)
        else:
            cells[name] = list(read_words(table, name, na_is_word=True))
    return _blanks_as_no(table, cells, {name_key(name) for name in flag_columns})


def read_words(table: Table, name: str, na_is_word: bool = False) -> list[str | None]:
    """A column's text, with `None` for a blank."""
    column = table.columns[name]
    words = set(_filled(column))
    for text in words:
        if _SPREADSHEET_ERROR.fullmatch(text):
            raise InputError(f"{table.where(column.index(text), name)}: {text} is an error.")
    for text in sorted(set(column) & WORDS_OR_BLANKS):
        is_word = (na_is_word and text == "NA") or is_word_among(text, words - WORDS_OR_BLANKS)
        words |= {text} if is_word else set()
        _LOG.info(
            "%s: %s in the column %r is read as %s.",
            *(table.path, text, name, "a word" if is_word else "a blank"),
        )
    spelling = usual_spellings(words)
    return [spelling.get(text) for text in column]


def usual_spellings(words: Iterable[str]) -> dict[str, str]:
    """Maps each word with a final full stop or full-width letters to its usual spelling."""
    plain = {word: word.translate(numbers.FULL_WIDTH).removesuffix(".") for word in set(words)}
    usual = {name_key(word): word for word in sorted(plain) if plain[word] == word}
    return {
        word: word if plain[word] == word else usual.get(name_key(plain[word]), word)
        for word in plain
    }


def is_empty(text: str) -> bool:
    """Whether the cell is empty, and does not say "unknown"."""
    return text in EMPTY


def is_flag(text: str) -> bool:
    """Whether it may be a yes or a no, however spelled."""
    written = numbers.tidy(text)
    spelled = written in FLAG_WORDS or written in _TICKS or written in _LETTER_FLAGS
    return spelled or numbers.number(written.replace(",", "."), ".") in (-1, 0, 1)


def holds_flags(column: list[str]) -> bool:
    """Whether it has some 1 or 0, however spelled, and otherwise only blanks."""
    filled = _filled(column)
    return bool(filled) and all(map(is_flag, filled))


def one_spelling(names: Iterable[str]) -> list[str]:
    """Names that differ only in case or spacing all take the first one's spelling."""
    first: dict[str, str] = {}
    return [first.setdefault(name_key(name), name) for name in names]


def read_groups(table: Table, name: str | None) -> list[str]:
    """Each row's group, or "" for none."""
    if name is None:
        return [""] * len(table.keys)
    return one_spelling(word or "" for word in read_words(table, name))


def _filled(column: list[str]) -> list[str]:
    return [text for text in dict.fromkeys(column) if not is_blank(text)]


def _column(
    table: Table, name: str, tidied: dict[str, str], values: dict[str, float | None]
) -> list[Cell]:
    column = table.columns[name]
    filled = _filled(column)
    spellings = {tidied[text] for text in filled}
    flags = dict(FLAG_WORDS)
    if spellings - set(FLAG_WORDS) <= {"y", "n"} or spellings == {"t", "f"}:
        flags |= _LETTER_FLAGS
    if spellings - {"0"} <= _TICKS and not ("x" in spellings and spellings & set(FLAG_WORDS)):
        flags |= dict.fromkeys(_TICKS, 1.0)
    read = {text: flags.get(tidied[text], values[text]) for text in filled}
    words = {text for text in filled if read[text] is None}
    if not words:
        return [read.get(text) for text in column]
    digits = {text for text in filled if values[text] is not None}
    if not digits:
        return list(read_words(table, name))

    word_rows, digit_rows = (
        [row for row, text in enumerate(column) if text in kind] for kind in (words, digits)
    )
    row, others = (digit_rows[0], "words")
    if len(word_rows) <= len(digit_rows):
        row, others = (word_rows[0], "numbers")
    place = f"{table.where(row, name)}: {column[row]!r}"
    if others == "numbers" and numbers.is_several_numbers(column[row]):
        raise InputError(f"{place} is ambiguous: is it one number, or several? Write one.")
    raise InputError(
        f"{place} stands in a column of {others}. Correct it, or leave it blank if it is unknown."
    )


def _blanks_as_no(
    table: Table, cells: dict[str, list[Cell]], flags: set[str]
) -> dict[str, list[Cell]]:
    """Reads blanks as no in a column of ticks, but not where the table also writes 0."""
    found = {name: set(column) - {None} for name, column in cells.items()}
    marked = [name for name in cells if found[name] == {1}]
    if any(values & {0, -1} for values in found.values()):
        marked = [n for n in marked if set(map(numbers.tidy, _filled(table.columns[n]))) <= _TICKS]
    elif marked and all(values <= {1} for values in found.values()):
        marked = list(cells)
    elif marked:
        marked += [name for name in cells if not found[name] and name_key(name) in flags]
    marked = [name for name in marked if any(map(is_empty, table.columns[name]))]
    if marked:
        _LOG.info(
            "%s: only marks and blanks stand in %s, so a blank means no. Write ? for unknown.",
            *(table.path, first_few(marked)),
        )
    for name in marked:
        pairs = zip(table.columns[name], cells[name], strict=True)
        cells[name] = [0.0 if is_empty(text) else cell for text, cell in pairs]
    return cells
