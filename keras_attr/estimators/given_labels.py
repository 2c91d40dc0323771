"""Reads a classifier's `y` as a run reads a table, and gives answers back in the same form."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np
from sklearn.utils import column_or_1d

from keras_attr.core.labels import BETWEEN, UNKNOWN, Labels
from keras_attr.errors import UsageError
from keras_attr.label_cells import class_name, class_names, flag_of, holds_numbers, is_blank
from keras_attr.names import name_key

Form = Literal["classes", "one_hot", "lists", "flags", "columns"]
_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray)


@dataclasses.dataclass(frozen=True)
class GivenLabels:
    """A classifier's `y`, and the form in which it was given.

    Attributes:
        cells: by name, each class, tag or value as it was given.
        columns: for label columns, each name's.
    """

    form: Form
    labels: Labels
    cells: dict[str, Any]
    columns: dict[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, y: Any, form: Form | None = None) -> "GivenLabels":
        """Parses `y`. `form` is that of earlier labels, and settles ambiguous cases."""
        if y is None:
            raise UsageError("This estimator requires y to be passed, but the target y is None.")
        headings = list(getattr(y, "columns", ()))
        y = y.toarray() if hasattr(y, "toarray") else y
        rows = list(np.asarray(y, object) if hasattr(y, "__array__") else y)
        nested = [isinstance(row, _COLLECTIONS) for row in rows]
        if not any(nested):
            return cls._of_classes(rows)
        if not all(nested):
            raise UsageError("Give every image a list of tags, or every image one class.")
        widths = {len(row) for row in rows}
        is_table = len(widths) == 1 and 0 not in widths and form != "lists"
        if not is_table or any(isinstance(row, set | frozenset) for row in rows):
            return cls._of_lists(rows)
        table = np.array([list(row) for row in rows], object)
        if widths == {1} and form in (None, "classes"):
            if isinstance(y, np.ndarray):
                column_or_1d(y, warn=True)  # As scikit-learn's own estimators warn.
            return cls._of_classes(list(table[:, 0]))
        flags = np.array([[flag_of(cell) for cell in row] for row in table], float)
        if form != "columns" and not np.isnan(flags).any():
            return cls._of_flags(
                flags.astype(np.int8), headings or list(range(table.shape[1])), form
            )
        if headings or form == "columns":
            return cls._of_columns(table, headings)
        return cls._of_lists(rows)

    @classmethod
    def _of_classes(cls, cells: list[Any]) -> "GivenLabels":
        names = class_names(cells)
        if None in names:
            raise UsageError(
                f"Every image needs a label, and y contains a blank or NaN at {names.index(None)}. "
                "Leave out the images that have none."
            )
        are_floats = any(isinstance(cell, float | np.floating) for cell in cells)
        if are_floats and not np.isfinite(np.array(cells, float)).all():
            raise UsageError("Input y contains infinity, which is no class.")
        if are_floats and holds_numbers(cells):
            raise UsageError(
                "Unknown label type: continuous. These labels are measurements, which "
                "ImageRegressor learns. If they are classes, give them as text."
            )
        labels = Labels.of_classes(names)
        return cls("classes", labels, _first_cells(labels.class_of_each(), cells))

    @classmethod
    def _of_lists(cls, rows: list[Any]) -> "GivenLabels":
        tags = [[tag for tag in row if not is_blank(tag)] for row in rows]
        labels = Labels.of_tags([list(map(class_name, row)) for row in tags])
        given = {name_key(class_name(tag)): tag for row in tags for tag in row}
        return cls("lists", labels, {name: given[name_key(name)] for name in labels.names})

    @classmethod
    def _of_flags(cls, flags: np.ndarray, headings: list[Any], form: Form | None) -> "GivenLabels":
        cells = {class_name(heading): heading for heading in headings}
        is_one_hot = (flags != UNKNOWN).all() and (flags.sum(axis=1) == 1).all()
        if is_one_hot and form != "flags":
            return cls("one_hot", Labels(tuple(cells), flags.argmax(axis=1)), cells)
        return cls("flags", Labels(tuple(cells), flags), cells)

    @classmethod
    def _of_columns(cls, table: np.ndarray, headings: list[Any]) -> "GivenLabels":
        cells, columns, flags = dict[str, Any](), dict[str, str](), []
        if not headings:
            raise UsageError("Give several label columns as a data frame, which names them.")
        for heading, column in zip(headings, table.T, strict=True):
            values = Labels.of_classes(class_names(column))
            given = _first_cells(values.class_of_each(), column)
            cells |= {f"{heading}{BETWEEN}{name}": given[name] for name in values.names}
            columns |= {f"{heading}{BETWEEN}{name}": str(heading) for name in values.names}
            flags.append(values.as_tags().values)
        return cls("columns", Labels(tuple(cells), np.hstack(flags)), cells, columns)

    @property
    def kind(self) -> str:
        return {"lists": "tags", "flags": "tags", "columns": "columns"}.get(self.form, "classes")


def _first_cells(names: Sequence[str | None], cells: Iterable[Any]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, cell in zip(names, cells, strict=True):
        if name is not None:
            found.setdefault(name, cell)
    return found
