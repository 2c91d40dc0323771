"""Chooses the columns that hold a table's labels, when the user has not."""

import collections
import logging

from input_pipelines.tables import cells
from input_pipelines.tables.group_columns import holds_identifiers
from input_pipelines.tables.table import Table, heading_key
from keras_attr.core.labels import LabelType
from keras_attr.errors import InputError, first_few
from keras_attr.label_cells import is_blank

_LOG = logging.getLogger(__name__)

CLASS_HEADINGS = {"label", "labels", "class", "classes", "classname", "labelname", "target"}
_LESSER_CLASS_HEADINGS = {"category", "species", "breed", "diagnosis", "classid", "labelid"}
TAG_HEADINGS = {"tag", "tags", "keywords", "attributes"}
_PROSE_HEADINGS = {"text", "caption", "description", "prompt", "url", "objects"}


def label_columns(table: Table, kind: LabelType | None) -> list[str]:
    table = cells.without_notes_and_ids(table)
    flags = [name for name, column in table.columns.items() if is_flag_column(column)]
    names = [n for n in table.columns if n in flags or heading_key(n) not in _PROSE_HEADINGS]
    empty = [name for name in names if all(map(is_blank, set(table.columns[name])))]
    meant = [name for name in names if heading_key(name) in CLASS_HEADINGS | {"choice"}]
    if meant and set(meant) <= set(empty) and set(flags) <= set(empty):
        # Whatever else there is, such as the items' numbers, must not stand in for the labels.
        raise InputError(f"{table.path}: the column {meant[0]!r} is empty.")
    if kind is None and names and names == empty:
        raise InputError(f"{table.path}: the column {names[0]!r} is empty.")
    if set(names) - set(flags):
        # Beside words, an empty column is no tag that nobody has.
        names = [name for name in names if name not in empty]
        flags = [name for name in flags if name in names]
    if not names:
        raise InputError(f"{table.path} has no column of labels.")

    def headed(headings: set[str]) -> list[str]:
        # One of many flags may be called "target" by chance.
        one_of_many = flags if kind == "tags" or len(flags) > 2 else []
        return [n for n in names if heading_key(n) in headings and n not in one_of_many]

    classes, tags = headed(CLASS_HEADINGS), headed(TAG_HEADINGS)
    if kind == "tags":
        chosen = tags or (flags if len(flags) > 1 and (classes or flags == names) else classes)
    else:
        chosen = classes if kind == "classes" and classes else classes + tags
    if not chosen and 2 * len(flags) > len(names):
        # Mostly flags, and some facts such as the age. Flags with mistakes in them are refused.
        for name in names:
            if name not in flags and _is_mostly_flags(table.columns[name]):
                _refuse_stray(table, name)
        chosen = flags
    chosen = chosen or headed(_LESSER_CLASS_HEADINGS)
    if not chosen and len(names) == 1:
        if holds_identifiers(table, names[0]):
            raise InputError(
                f"{table.path} has no column of labels: {names[0]!r} holds identifiers. Add one. "
                "If these are the classes, name the column with --label-column."
            )
        chosen = names
    if len(chosen) == 2 and chosen != flags:
        # A class's number beside its name.
        first, second = (table.columns[name] for name in chosen)
        if len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second)):
            chosen = [chosen[1] if first[0].isdecimal() else chosen[0]]
    if not chosen or (len(chosen) > 1 and not set(chosen) <= set(flags)):
        counts = (f"{name} ({len(set(table.columns[name]))} values)" for name in chosen or names)
        raise InputError(
            f"{table.path}: which column holds the labels? It has {first_few(counts, 12)}. "
            "--label-column NAME makes one column's values the labels, and "
            "--label-column NAME NAME … makes several columns into tags."
        )
    if unused := [name for name in table.columns if name not in chosen]:
        _LOG.info(
            "%s: the labels are in %s, and not in %s; --label-column chooses others.",
            *(table.path, first_few(chosen), first_few(unused)),
        )
    return chosen


def is_flag_column(column: list[str]) -> bool:
    """Whether the column holds flags. One stray cell is allowed, so that reading can name it."""
    counts = {text: n for text, n in collections.Counter(column).items() if not is_blank(text)}
    strays = [text for text in counts if not cells.is_flag(text)]
    if len(strays) == 1 and counts[strays[0]] == 1 and not strays[0].isdecimal():
        return len(counts) > 1 and not any(len(text) == 1 and text.isalpha() for text in counts)
    letters = {text.casefold() for text in counts if len(text) == 1 and text.isalpha()}
    return not strays and any(letters <= pair for pair in ({"y", "n"}, {"t", "f"}, {"x"}))


def _refuse_stray(table: Table, name: str) -> None:
    for row, text in enumerate(table.columns[name]):
        if not (is_blank(text) or cells.is_flag(text)):
            raise InputError(f"{table.where(row, name)}: {text!r} is not 1, 0 or blank.")


def _is_mostly_flags(column: list[str]) -> bool:
    counts = {t: n for t, n in collections.Counter(column).items() if not is_blank(t)}
    # M and F are no flags.
    flags = [text for text in counts if cells.is_flag(text) and text.casefold() not in ("f", "t")]
    return 2 * sum(counts[text] for text in flags) > sum(counts.values())
