"""Reads what a table says about each image: its class, its tags or its number."""

import ast
import collections
import dataclasses
import logging
import re
from collections.abc import Sequence

import numpy as np

from input_pipelines.tables import cells, label_studio
from input_pipelines.tables.label_columns import (
    CLASS_HEADINGS,
    TAG_HEADINGS,
    is_flag_column,
    label_columns,
)
from input_pipelines.tables.number_columns import is_measured, number_column, read_numbers
from input_pipelines.tables.table import Table, heading_key
from input_pipelines.tables.writing import unescaped
from keras_attr.core.labels import UNKNOWN, Labels, LabelType
from keras_attr.errors import InputError, first_few
from keras_attr.label_cells import class_name
from keras_attr.names import name_key

_LOG = logging.getLogger(__name__)

_SEPARATORS = re.compile(r"[;|,\n]")


def read_labels(table: Table, asked: Sequence[str] = (), kind: LabelType | None = None) -> Labels:
    """A row of labels for each of the table's rows.

    `asked` names the columns to use. Without a `kind`, the cells decide which it is.
    """
    declared = list(filter(table.find, table.label_columns))
    asked = asked or (declared if len(declared) == 1 else ())
    if kind == "numbers":
        if len(asked) > 1:
            raise InputError(f"Numbers come from one column. Received: {first_few(asked)}.")
        return read_numbers(table, table.require(asked[0]) if asked else number_column(table))
    names = [table.require(name) for name in asked] if asked else label_columns(table, kind)
    if kind is None and len(names) == 1 and names != declared and is_measured(table, names[0]):
        return read_numbers(table, names[0])
    table = table.only(names)
    flags = [name for name in names if is_flag_column(table.columns[name])]
    if len(names) == 1:
        is_class_column = bool(asked) or heading_key(names[0]) in CLASS_HEADINGS
        if not flags or kind == "classes" or (kind is None and is_class_column):
            labels = _from_words(table, names[0], kind)
            if not asked:
                _refuse_a_class_a_row(table, names[0], labels)
            return labels
    parts = [_from_flags(table.only(flags))] if flags else []
    for name in names:
        if name not in flags:
            part = _from_words(table, name, "tags")
            parts.append(dataclasses.replace(part, names=tuple(f"{name}: {n}" for n in part.names)))
    tags = Labels(
        tuple(name for part in parts for name in part.names),
        np.concatenate([part.values for part in parts], axis=1),
    )
    return _classes_if_one_each(table, tags, kind) if len(names) > 1 else tags


def _refuse_a_class_a_row(table: Table, name: str, labels: Labels) -> None:
    """Refuses a column that differs in nearly every row, as serial numbers and dates do."""
    values = labels.values
    uses = int((values != UNKNOWN if labels.kind == "classes" else values == 1).sum())
    most = 50 if heading_key(name) in CLASS_HEADINGS | TAG_HEADINGS else 5
    if len(labels.names) > max(most, 0.9 * uses):
        raise InputError(
            f"{table.path}: the column {name!r} has {len(labels.names):,} different values in "
            f"{len(values):,} rows, so it does not seem to hold labels. If each is a class of its "
            "own, name the column with --label-column."
        )


def _from_flags(table: Table) -> Labels:
    read = cells.read_cells(table)
    found = {cell for column in read.values() for cell in column}
    no = -1 if -1 in found and 0 not in found else 0
    if no == -1:
        _LOG.info("%s: it has only −1 and 1, so −1 means no.", table.path)
    for name, column in read.items():
        strays = [row for row, cell in enumerate(column) if cell not in (1, no, None)]
        texts = table.columns[name]
        for row in sorted(strays, key=lambda row: cells.is_flag(texts[row]))[:1]:
            hint = " Beside 0 it could mean no or unknown." if column[row] == -1 else ""
            raise InputError(
                f"{table.where(row, name)}: {texts[row]!r} is not 1, 0 or blank.{hint}"
            )
    numbers = np.array(list(read.values()), float).T
    return Labels(tuple(read), np.where(np.isnan(numbers), UNKNOWN, numbers == 1).astype(np.int8))


def _classes_if_one_each(table: Table, tags: Labels, kind: LabelType | None) -> Labels:
    values, names = tags.values, tags.names
    if table.path.name == "_classes.csv" and "Unlabeled" in names:
        # Roboflow's column for the images that nobody has labelled.
        column = names.index("Unlabeled")
        values = np.delete(np.where(values[:, [column]] == 1, UNKNOWN, values), column, axis=1)
        names = names[:column] + names[column + 1 :]
    marks = (values == 1).sum(axis=1)
    several, none = np.flatnonzero(marks > 1), np.flatnonzero((marks == 0) & (values == 0).any(1))
    if kind == "classes" and len(several):
        row = several[0]
        both = first_few(name for name, cell in zip(names, values[row], strict=True) if cell == 1)
        raise InputError(
            f"{table.where(row)}: {table.keys[row]!r} has several labels ({both}), and this task "
            "needs one class an image. Choose one column with --label-column, or learn tags with "
            "--task tags."
        )
    if kind == "tags" or len(several) or not marks.any():
        return Labels(names, values, tags.from_words)
    if kind is None and len(none):
        raise InputError(
            f"{table.where(none[0])}: {table.keys[none[0]]!r} has no label, and no image has two. "
            f"--task classes reads these as classes, and leaves out the {len(none):,} without one. "
            "--task tags reads them as tags, of which an image may have none."
        )
    chosen = [names[best] if n else None for best, n in zip(values.argmax(1), marks, strict=True)]
    if unused := [name for name in names if name not in set(chosen)]:
        _LOG.warning("%s: no image is marked as %s.", table.path, first_few(unused))
    return Labels.of_classes(chosen)


def _from_words(table: Table, name: str, kind: LabelType | None) -> Labels:
    words = [word and class_name(unescaped(word)) for word in cells.read_words(table, name)]
    values = set(filter(None, words))
    if not values:
        raise InputError(f"{table.path}: the column {name!r} is empty.")
    if all(re.fullmatch(r"-?\d+([.,]\d+)?", v) for v in values) and any("." in v for v in values):
        raise InputError(
            f"{table.path}: the column {name!r} holds measurements, such as "
            f"{max(values, key=len)}, and not classes or tags. --task numbers learns them."
        )
    lists = _as_lists(table, name, values, kind)
    if lists is None:
        classes = Labels.of_classes(words)
        return classes.as_tags() if kind == "tags" else classes
    # An empty cell among lists of tags is an empty list.
    empty = [cells.is_empty(text) for text in table.columns[name]]
    if any(empty):
        _LOG.info("%s: an empty cell in %r means no tag. Write ? for unknown.", table.path, name)
    rows = zip(words, empty, strict=True)
    tags = Labels.of_tags([lists[word] if word else [] if blank else None for word, blank in rows])
    return _classes_if_one_each(table, tags, kind)


def _as_lists(
    table: Table, name: str, values: set[str], kind: LabelType | None
) -> dict[str, list[str]] | None:
    """Each value's tags; or `None` if a value is one name, such as "golden retriever"."""
    chosen = {value: label_studio.labels_in(value) for value in values}
    if any(labels is not None for labels in chosen.values()):
        # A single choice is written bare, whatever commas or spaces it has.
        return {value: [value] if labels is None else labels for value, labels in chosen.items()}
    if all(value.startswith("[") and value.endswith("]") for value in values):
        return {value: _bracketed(value) for value in values}
    headed_tags = heading_key(name) in TAG_HEADINGS
    if any(map(_SEPARATORS.search, values)):
        lists = {v: [t.strip() for t in _SEPARATORS.split(v) if t.strip()] for v in values}
        if headed_tags or any("|" in value for value in values):
            return lists
        if kind == "classes" and not any(";" in value for value in values):
            return None
        return lists if _parts_recur(list(lists.values())) else None
    lists = {value: value.split() for value in values}
    phrases = sorted(value for value in values if len(lists[value]) > 1)
    if headed_tags and (phrases or kind == "tags"):
        return lists
    combined = [phrase for phrase in phrases if set(lists[phrase]) <= values]
    if kind == "classes" or 2 * len(combined) <= len(phrases):
        return None
    if kind is None:
        raise InputError(
            f"{table.path}, column {name!r}: is {combined[0]!r} one class, or several tags? "
            "--task classes reads each cell as one class, and --task tags each word as a tag."
        )
    return lists


def _parts_recur(lists: list[list[str]]) -> bool:
    """Whether the parts recur as tags do, unlike those of "tench, Tinca tinca"."""
    uses = collections.Counter(name_key(tag) for tags in lists for tag in set(tags))
    recurring = [[uses[name_key(tag)] > 1 for tag in tags] for tags in lists if len(tags) > 1]
    if len(recurring) == 1:
        return all(recurring[0])
    return 2 * sum(map(any, recurring)) > len(recurring)


def _bracketed(text: str) -> list[str]:
    """A list as JSON or Python writes it."""
    try:
        items = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        items = text[1:-1].split(",")
    return [name for item in items if (name := str(item).strip())]
