"""Reads one column of numbers as the images' targets."""

import collections
import dataclasses
import logging

from input_pipelines.tables import cells, numbers
from input_pipelines.tables.group_columns import holds_identifiers
from input_pipelines.tables.label_columns import CLASS_HEADINGS, TAG_HEADINGS
from input_pipelines.tables.table import Table, heading_key
from keras_attr.core.labels import Labels
from keras_attr.errors import InputError, first_few
from keras_attr.label_cells import holds_numbers, is_blank

_LOG = logging.getLogger(__name__)


def number_column(table: Table) -> str:
    """Chooses the column of numbers, when the user has named none."""
    table = cells.without_notes_and_ids(table)
    names = [name for name in table.columns if not holds_identifiers(table, name)]
    if not names:
        raise InputError(f"{table.path} has no column of numbers, other than identifiers.")
    numeric = [name for name in names if _numbers_if_most(table.columns[name])]
    measured = [name for name in numeric if not cells.holds_flags(table.columns[name])]
    headed = [name for name in measured if heading_key(name) in {"value", "label", "target"}]
    chosen = headed or measured or numeric or names
    if len(chosen) > 1:
        raise InputError(
            f"{table.path}: which column holds the numbers? It has {first_few(chosen, 12)}. "
            "Name one with --label-column."
        )
    if unused := [name for name in table.columns if name not in chosen]:
        _LOG.info(
            "%s: the numbers are in %s, and not in %s; --label-column chooses another.",
            *(table.path, chosen[0], first_few(unused)),
        )
    return chosen[0]


def is_measured(table: Table, name: str) -> bool:
    """Whether a column of labels holds numbers, and not classes or tags."""
    column = table.columns[name]
    # Under such a heading, 1,2 is a list of two tags.
    is_list = heading_key(name) in TAG_HEADINGS | (CLASS_HEADINGS & {"labels", "classes"})
    if (is_list and any("," in text for text in column)) or holds_identifiers(table, name):
        return False
    return holds_numbers(_numbers_if_most(column), name)


def read_numbers(table: Table, name: str) -> Labels:
    column = table.columns[name]
    if holds_identifiers(table, name):
        raise InputError(
            f"{table.path}: the column {name!r} holds identifiers, going by its heading. Rename it "
            "if it measures something."
        )
    if not (filled := [text for text in dict.fromkeys(column) if not is_blank(text)]):
        raise InputError(f"{table.path}: the column {name!r} is empty.")
    for text in filled:
        if not numbers.measure(text):
            raise _no_number(table, name, column.index(text))
    bare = numbers.without_unit(table, name, filled)
    tidied = {text: numbers.tidy(text) for text in set(bare)}
    decimal = numbers.decimal_mark(dataclasses.replace(table, columns={name: bare}), tidied)
    value_of = {text: numbers.number(written, decimal) for text, written in tidied.items()}
    for row, text in enumerate(bare):
        if value_of[text] is None and not is_blank(text):
            raise _no_number(table, name, row)
    return Labels.of_numbers([value_of[text] for text in bare], name)


def _no_number(table: Table, name: str, row: int) -> InputError:
    return InputError(
        f"{table.where(row, name)}: {table.columns[name][row]!r} is not a number. Correct it, or "
        "leave it blank if it is unknown."
    )


def _numbers_if_most(column: list[str]) -> list[str]:
    """Returns the numbers in the column's usual unit, if most of its cells are such."""
    counts = collections.Counter(text for text in column if not is_blank(text))
    by_unit: dict[str, list[str]] = collections.defaultdict(list)
    for text, count in counts.items():
        if measure := numbers.measure(text):
            by_unit[measure.unit] += [measure.digits] * count
    usual = max(by_unit.values(), key=len, default=[])
    return usual if len(usual) >= 0.75 * counts.total() else []
