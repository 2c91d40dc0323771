"""Turns a table of class attributes, of whatever kind, into unit vectors."""

import dataclasses
import difflib
import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from keras_attr.errors import UsageError, did_you_mean, first_few
from keras_attr.names import counted, name_key
from keras_attr.rows import unit_rows

_LOG = logging.getLogger(__name__)

Row = Mapping[str, float | str | None]

_TREATMENTS = {
    "shares": "None is negative and they share a unit, so their square roots are used.",
    "signed": "They share a unit and may be negative, so they are used as they are.",
    "mixed": "Their units differ, so each is scaled to its own range.",
}
# With this many columns, a rare attribute is likelier than another unit.
_MANY_COLUMNS = 16
_MOST_STORED_CELLS = 500_000
# In a table of one row, "yes" is read as 1 even where its column also has "partly".
_WORDS_FOR = {1.0: ("yes", "true", "y", "t", "x"), 0.0: ("no", "false", "n", "f")}


@dataclasses.dataclass(frozen=True)
class ClassVectorTransform:
    """Fitted on the seen classes alone, and stored in the export so that `teach` can repeat it.

    `emphasis` is a matrix F, `[attributes, rank]`, or empty. Vectors are multiplied by I + F·Fᵀ,
    which stretches the combinations of attributes that show in images, and can be undone.

    Scaled numbers beyond `limits` are drawn in, so that one of them cannot swamp all the others.
    `words` has every category of the training table, where `categories` has the seen classes'.
    Exports of version 0.1 store neither.

    `rows` has each class's cells, in the order of `columns`. They shape no vector. Exports before
    format 4 lack them, as does a model of a very large table.

    `hubness` weighs `unseen_bias`.
    """

    kind: str
    numbers: list[str]
    low: list[float]
    span: list[float]
    categories: dict[str, list[str]]
    mean: list[float]
    emphasis: list[list[float]] = dataclasses.field(default_factory=list)
    limits: list[float] | None = None
    words: dict[str, list[str]] | None = None
    rows: dict[str, list[float | str | None]] = dataclasses.field(default_factory=dict)
    hubness: float = 0.0

    @classmethod
    def fit(
        cls, seen: Mapping[str, Row], kind: str = "auto", table: Mapping[str, Row] | None = None
    ) -> "ClassVectorTransform":
        """`table` has the unseen classes too. It shapes no vector, and only lends its words."""
        rows = list(seen.values())
        # Sorted, so that the order of a table's columns does not change the model.
        cells = {c: [row[c] for row in rows if row[c] is not None] for c in sorted(rows[0])}
        every_row = [*rows, *(table or {}).values()]
        words = {
            column: _words(row[column] for row in every_row)
            for column in cells
            if any(isinstance(row[column], str) for row in every_row)
        }
        categories = {column: _words(cells[column]) for column in words}
        numbers = [column for column in cells if column not in categories]
        columns = [np.array(cells[column] or [0], float) for column in numbers]
        low, high = (np.array([f(column) for column in columns]) for f in (np.min, np.max))
        kind = _kind(columns, low, high) if kind == "auto" else kind
        if kind == "mixed":
            span = np.where(high > low, high - low, 1)
        else:
            low, span = 0 * low, np.full(len(low), np.abs([*low, *high]).max(initial=0) or 1)
        raw = cls(kind, numbers, low.tolist(), span.tolist(), categories, [])
        mean = np.ma.masked_invalid(raw._encode(seen)).mean(axis=0).filled(0)
        # Numbers in one unit are compared as they are, up to twice the largest that was seen.
        limits = [0.0, 1.0] if kind == "mixed" else [-2.0, 2.0]
        fitted = dataclasses.replace(raw, mean=mean.tolist(), limits=limits, words=words)
        return fitted.with_rows(table or seen)

    @property
    def columns(self) -> list[str]:
        return [*self.numbers, *self.categories]

    @property
    def table(self) -> dict[str, Row]:
        return {
            name: dict(zip(self.columns, cells, strict=True)) for name, cells in self.rows.items()
        }

    def with_rows(self, table: Mapping[str, Row]) -> "ClassVectorTransform":
        columns = self.columns
        if len(table) * len(columns) > _MOST_STORED_CELLS:
            return dataclasses.replace(self, rows={})
        ordered = {name: _by_column(name, row, columns) for name, row in table.items()}
        rows = {
            name: [_as_json(row[column]) for column in columns] for name, row in ordered.items()
        }
        return dataclasses.replace(self, rows=rows)

    def completed(self, name: str, row: Row) -> Row:
        """Returns a known class's whole row, from one that has only the cells that change."""
        column_of = {name_key(column): column for column in self.columns}
        if column_of.keys() <= set(map(name_key, row)):
            return row
        for column in row:
            if name_key(column) not in column_of:
                hint = did_you_mean(column, self.columns)
                raise UsageError(f"Class {name!r}: the model has no attribute {column!r}.{hint}")
        changed = {column_of[name_key(c)]: cell for c, cell in row.items() if cell is not None}
        if name not in self.rows:
            lacking = [c for key, c in column_of.items() if key not in set(map(name_key, row))]
            raise UsageError(
                f"Class {name!r} lacks the attribute {lacking[0]!r}. The model holds no row for "
                f"this class, so it needs all {len(column_of)} columns. Cells may be blank."
            )
        self.check_units({name: dict.fromkeys(self.columns) | changed})
        return dict(zip(self.columns, self.rows[name], strict=True)) | changed

    @property
    def attribute_names(self) -> list[str]:
        one_hot = [f"{c}: {value}" for c, values in self.categories.items() for value in values]
        return [*self.numbers, *one_hot]

    @property
    def flags(self) -> list[str]:
        """The columns of 1 and 0 among those of other units."""
        ranges = zip(self.numbers, self.low, self.span, strict=True)
        return [c for c, low, span in ranges if self.kind == "mixed" and (low, span) == (0, 1)]

    def describe(self) -> str:
        sentences = []
        if self.numbers:
            count = counted(len(self.numbers), "column")
            sentences.append(f"The table of classes has {count} of numbers.")
            sentences.append(_TREATMENTS[self.kind])
        if self.categories:
            sentences.append(f"Each word in {', '.join(self.categories)} becomes an attribute.")
        return " ".join([*sentences, "A blank takes the mean of the photographed classes."])

    def __call__(self, table: Mapping[str, Row]) -> np.ndarray:
        encoded = self._encode(table)
        if self.limits:
            within = encoded.clip(self.limits[0], self.limits[1])
            # The order beyond a limit is kept, and no value lies more than 1 past it.
            encoded = within + (encoded - within) / (1 + abs(encoded - within))
        vectors = np.nan_to_num(encoded - self.mean) @ self.stretch()
        return unit_rows(vectors).astype("float32")

    def unseen_bias(self, vectors: np.ndarray, seen_vectors: np.ndarray) -> np.ndarray:
        """An unseen class that is like a seen one would take its images, so it scores less."""
        if not (self.hubness and len(seen_vectors)):
            return np.zeros(len(vectors), np.float32)
        return -self.hubness * (vectors @ seen_vectors.T).max(axis=1)

    def stretch(self) -> np.ndarray:
        """I + F·Fᵀ."""
        emphasis = np.array(self.emphasis).reshape(len(self.mean), -1 if self.emphasis else 0)
        return np.eye(len(self.mean)) + emphasis @ emphasis.T

    def check_units(self, table: Mapping[str, Row]) -> None:
        """Catches fractions given to a model that was trained on percentages, and the reverse."""
        if self.kind != "shares" or not self.numbers:
            return
        largest = np.nan_to_num(self._encode(table)[:, : len(self.numbers)]).max() ** 2
        if largest > 10 or (self.span[0] > 10 and 0 < largest * self.span[0] <= 1 + 1e-6):
            raise UsageError(
                f"These attributes reach {largest * self.span[0]:.3g}, and the training table's "
                f"reached {self.span[0]:.3g}. Use the same units; 85% is read as 0.85."
            )

    def check_words(self, table: Mapping[str, Row]) -> None:
        """Catches a misspelled category, which would count as none of the known ones."""
        for name, given in table.items():
            row = _by_column(name, given, self.columns)
            for column, choices in (self.words or self.categories).items():
                if row[column] is None or (word := _word(row[column], choices)) in choices:
                    continue
                problem = f"Class {name!r}, column {column!r}: the model does not know {word!r}."
                # An older export lacks its unseen classes' words, so this may be one of them.
                if self.words is None and not difflib.get_close_matches(word, choices, cutoff=0.8):
                    _LOG.warning("%s It counts as none of %s.", problem, first_few(choices))
                    continue
                hint = did_you_mean(word, choices) or f" It knows {first_few(choices, 10)}."
                raise UsageError(f"{problem}{hint} Leave the cell blank if none fits.")

    def dead_classes(self, table: Mapping[str, Row]) -> str | None:
        """Names the first class that could never be an answer: its vector is zero, or another's."""
        plain = dataclasses.replace(self, emphasis=[])
        lengths = np.linalg.norm(np.nan_to_num(self._encode(table) - self.mean), axis=1)
        first: dict[bytes, str] = {}
        for name, length, vector in zip(table, lengths, plain(table), strict=True):
            if length < 1e-9:
                return f"Class {name!r} has no attribute that sets it apart from the average class."
            # Adding zero turns −0 into 0.
            if (other := first.setdefault((vector.round(6) + 0.0).tobytes(), name)) != name:
                return (
                    f"Classes {other!r} and {name!r} get the same vector: they differ only in "
                    "blanks, in degree, or in words that no trained class has."
                )
        return None

    def _encode(self, table: Mapping[str, Row]) -> np.ndarray:
        """NaN stands for unknown."""
        encoded = []
        for name, given in table.items():
            row = _by_column(name, given, self.columns)
            values = np.array([_number(name, column, row[column]) for column in self.numbers])
            values = (values - self.low) / self.span
            if self.kind == "shares":
                if (values < 0).any():
                    column = self.numbers[int(np.argmax(values < 0))]
                    raise UsageError(
                        f"Class {name!r}, column {column!r}: {row[column]} is negative, but these "
                        "attributes are shares. Leave an unknown value blank."
                    )
                values = np.sqrt(values)
            one_hot = [
                np.nan if row[column] is None else _word(row[column], choices) == value
                for column, choices in self.categories.items()
                for value in choices
            ]
            encoded.append([*values, *one_hot])
        return np.array(encoded, float)


def _as_json(cell: Any) -> float | str | None:
    return cell if cell is None or isinstance(cell, str) else float(cell)


def _words(cells: Iterable[float | str | None]) -> list[str]:
    return sorted({name_key(str(cell)) for cell in cells if cell is not None})


def _word(cell: float | str | None, choices: list[str]) -> str:
    word = name_key(str(cell))
    if isinstance(cell, str) or cell is None or word in choices:
        return word
    return next((spelled for spelled in _WORDS_FOR.get(cell, ()) if spelled in choices), word)


def _kind(columns: list[np.ndarray], low: np.ndarray, high: np.ndarray) -> str:
    varied = high > low
    if not varied.any():
        return "mixed"
    reach = np.maximum(abs(low), abs(high))[varied]
    many = len(columns) >= _MANY_COLUMNS
    if low.min() < 0:
        alike = reach.max() <= (10 * np.median(reach) if many else 3 * reach.min())
        return "signed" if alike and np.mean(low[varied] < 0) >= 0.5 else "mixed"
    flags_among_others = reach.max() > 1 and any(set(column) == {0, 1} for column in columns)
    alike = reach.max() <= (min(100, 10 * np.median(reach)) if many else 3 * reach.min())
    return "shares" if alike and not flags_among_others else "mixed"


def _by_column(name: str, row: Row, columns: Iterable[str]) -> Row:
    if row.keys() == set(columns):
        return row
    given = {name_key(column): column for column in row}
    for column in columns:
        if name_key(column) not in given:
            near = difflib.get_close_matches(column, list(row), n=1)
            hint = f" Is it {near[0]!r}?" if near and near[0] not in columns else ""
            raise UsageError(f"Class {name!r} lacks the attribute {column!r}.{hint}")
    return {column: row[given[name_key(column)]] for column in columns}


def _number(name: str, column: str, cell: Any) -> float:
    if isinstance(cell, str) or (cell is not None and np.isinf(cell)):
        raise UsageError(f"Class {name!r}, column {column!r}: {cell!r} is not a number.")
    return np.nan if cell is None else float(cell)
