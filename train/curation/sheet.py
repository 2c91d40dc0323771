"""What `labels.csv` holds: a row for each image, and a column for each question or tag."""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from input_pipelines.tables import cells
from input_pipelines.tables.image_names import ABSENT, ImageNames
from input_pipelines.tables.label_columns import (
    CLASS_HEADINGS,
    TAG_HEADINGS,
    is_flag_column,
    label_columns,
)
from input_pipelines.tables.label_table import read_labels
from input_pipelines.tables.number_columns import is_measured, read_numbers
from input_pipelines.tables.numbers import measure, unit_template
from input_pipelines.tables.table import Table, heading_key
from input_pipelines.tables.writing import to_csv, unescaped
from keras_attr.kinds.defects.head import DEFECT, GOOD
from keras_attr.kinds.defects.names import label_for
from keras_attr.names import name_key

LABEL = "label"  # The column that a new pile starts with.
TAGS = "tags"  # The question that all the tags' columns answer together.
# With `TAGS`, these are the kinds of question. Each is the id of a kind of model.
CLASSES, NUMBERS, DEFECTS = "classes", "numbers", "defects"
NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")  # As the page writes one.
HOW_PICKED = "how_picked"  # The column that says how `label` came to ask about an image.
SKIPPED, YES, NO = "", "1", "0"
# How a cell is written where an empty one would mean something else. A run reads both as unknown.
_UNANSWERED_TEXT, _SKIPPED_TEXT = "?", "n/a"

# By column, and then by image. An image without an answer has no entry.
Columns = Mapping[str, Mapping[str, str]]


class Headings(NamedTuple):
    """`classes` have one answer an image. `numbers` and `defects` are among them."""

    classes: Sequence[str] = ()
    tags: Sequence[str] = ()
    numbers: Sequence[str] = ()
    defects: Sequence[str] = ()

    @classmethod
    def of(cls, kinds: Mapping[str, str], tags: Collection[str]) -> "Headings":
        numbers, defects = ([n for n in kinds if kinds[n] == kind] for kind in (NUMBERS, DEFECTS))
        return cls(list(kinds), list(tags), numbers, defects)

    def kinds(self) -> dict[str, str]:
        """Returns the kind of each column that holds something other than classes or tags."""
        return dict.fromkeys(self.numbers, NUMBERS) | dict.fromkeys(self.defects, DEFECTS)


@dataclasses.dataclass(frozen=True, eq=False)
class Sheet:
    """A *question* is one column of `classes`, or `TAGS`. It may name images that are not there.

    Columns of numbers and of defects are among the `classes`, and `kinds` says which they are.
    """

    classes: Columns = dataclasses.field(default_factory=lambda: {LABEL: {}})
    tags: Columns = dataclasses.field(default_factory=dict)
    others: Columns = dataclasses.field(default_factory=dict)
    order: Sequence[str] = ()  # Of the rows.
    kinds: Mapping[str, str] = dataclasses.field(default_factory=dict)
    units: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Such as "{} kg".

    @property
    def questions(self) -> list[str]:
        return [*self.classes, TAGS]

    @functools.cached_property
    def columns(self) -> Columns:
        """The columns that hold at least one answer."""
        return {name: column for name, column in {**self.classes, **self.tags}.items() if column}

    def kind_of(self, question: str) -> str:
        return TAGS if question == TAGS else self.kinds.get(question, CLASSES)

    def column_kinds(self) -> dict[str, str]:
        return {name: self.kind_of(name) for name in self.classes}

    def free_heading(self, kind: str) -> str:
        """Suggests a name for a new column. A run finds `label` and `value` by itself."""
        taken = set(map(name_key, (*self.columns, *self.others)))
        usual = {NUMBERS: ["value"], DEFECTS: [LABEL, "quality"]}.get(kind, [LABEL])
        numbered = (f"{usual[-1]} {number}" for number in itertools.count(2))
        return next(name for name in itertools.chain(usual, numbered) if name not in taken)

    def columns_of(self, question: str) -> Columns:
        return self.tags if question == TAGS else {question: self.classes.get(question, {})}

    def cells_of(self, image: str) -> dict[str, str]:
        return {name: column[image] for name, column in self.columns.items() if image in column}

    def skipped(self, question: str) -> set[str]:
        columns = self.columns_of(question).values()
        return {image for column in columns for image, cell in column.items() if cell == SKIPPED}

    def answered(self, question: str) -> Collection[str]:
        """Returns the answered or skipped images. With tags, every tag must be answered."""
        if question != TAGS:
            return self.classes.get(question, {}).keys()
        known = collections.Counter(image for column in self.tags.values() for image in column)
        return {image for image in known if known[image] == len(self.tags)} | self.skipped(TAGS)

    def members(self, question: str) -> dict[str, list[str]]:
        """The images of each class, or of each tag."""
        if question == TAGS:
            return {
                tag: [n for n in column if column[n] == YES] for tag, column in self.tags.items()
            }
        members = collections.defaultdict(list)
        for image, label in self.classes.get(question, {}).items():
            members[label].append(image)
        members.pop(SKIPPED, None)
        return dict(members)

    def offered(self, question: str) -> list[str]:
        """The names to choose from. For defects, the first two always mean good and defective."""
        kind, names = self.kind_of(question), list(self.members(question))
        if kind != DEFECTS:
            return [] if kind == NUMBERS else names
        firsts = (next((n for n in names if label_for(n) == one), one) for one in (GOOD, DEFECT))
        return list(dict.fromkeys([*firsts, *names]))

    def without(self, name: str, question: str) -> list[str]:
        """The images that are known not to have this class or tag."""
        if question == TAGS:
            return [image for image, cell in self.tags.get(name, {}).items() if cell == NO]
        return [image for image, cell in self.classes.get(question, {}).items() if cell != name]

    def as_csv(self) -> str:
        columns = {name: self._with_unit(name) for name in self.columns} or {LABEL: {}}
        others = {name: column for name, column in self.others.items() if name not in columns}
        # A row stays while it says anything, of the labels or of the user's own.
        with_content = [
            *columns.values(),
            *(column for n, column in others.items() if n != HOW_PICKED),
        ]
        images = dict.fromkeys([*self.order, *(n for column in columns.values() for n in column)])
        rows = [
            (
                image,
                *map(_cell, self._texts(image, columns)),
                *(_cell(column.get(image, "")) for column in others.values()),
            )
            for image in images
            if any(image in column for column in with_content)
        ]
        return to_csv([("image", *columns, *others), *rows])

    def _with_unit(self, name: str) -> Mapping[str, str]:
        column, unit = self.columns[name], self.units.get(name)
        return {image: n and unit.format(n) for image, n in column.items()} if unit else column

    def _texts(self, image: str, columns: Columns) -> list[str]:
        """Returns an image's cells as text. Only a skipped image's row may be wholly empty."""
        if len(columns) == 1 and not self.tags:
            return [column.get(image, _UNANSWERED_TEXT) for column in columns.values()]
        texts = [
            column[image] or _SKIPPED_TEXT
            if image in column
            else _UNANSWERED_TEXT * (name in self.tags)
            for name, column in columns.items()
        ]
        return texts if any(texts) else [_UNANSWERED_TEXT] * len(texts)


def _cell(text: str) -> object:
    """Keeps `to_csv` from taking a negative number for a formula."""
    return collections.UserString(text) if text[:1] == "-" and measure(text) else text


def headings_in(table: Table, recorded: Headings, asked: Sequence[str] = ()) -> Headings:
    """The columns that were `asked` for, or else `recorded`, or else those that a run would use."""
    classes, tags = ([found for n in group if (found := table.find(n))] for group in recorded[:2])
    names = [table.require(name) for name in asked] or [*classes, *tags]
    if not names:
        names = [label] if (label := table.find(LABEL)) else label_columns(table, None)

    def holds_tags(name: str) -> bool:
        if name in tags or heading_key(name) in TAG_HEADINGS:
            return True
        is_class = name in classes or heading_key(name) in CLASS_HEADINGS
        return not is_class and is_flag_column(table.columns[name])

    known = {table.find(name): kind for name, kind in recorded.kinds().items()}

    def kind_of(name: str) -> str:
        if name in classes:
            return known.get(name, CLASSES)
        return NUMBERS if is_measured(table, name) else CLASSES

    kinds = {name: kind_of(name) for name in names if not holds_tags(name)}
    return Headings.of(kinds, [name for name in names if name not in kinds])


def sheet_of(table: Table, headings: Headings, names: ImageNames) -> Sheet:
    rows = zip(table.keys, names.rows_of(table), strict=True)
    images = [key if row == ABSENT else names.names[row] for key, row in rows]
    table.refuse_repeats(images)
    classes = {
        name: (_numbers if name in headings.numbers else _classes)(table, name, images)
        for name in headings.classes
    }
    labelling = [*headings.classes, *headings.tags]
    if classes:
        for row, image in enumerate(images):
            if not any(table.columns[name][row] for name in labelling):
                classes[headings.classes[0]][image] = SKIPPED
    if CLASSES not in (headings.kinds().get(n, CLASSES) for n in classes) and not table.find(LABEL):
        classes[LABEL] = {}
    others = {
        name: {image: unescaped(text) for image, text in zip(images, texts, strict=True) if text}
        for name, texts in table.columns.items()
        if name not in labelling
    }
    tags = _tags(table, headings.tags, images)
    units = {name: unit_template(table.columns[name]) for name in headings.numbers}
    return Sheet(classes, tags, others, images, headings.kinds(), units)


def _classes(table: Table, name: str, images: list[str]) -> dict[str, str]:
    labels, spelling = {}, dict[str, str]()
    words = cells.read_words(table, name)
    for image, text, word in zip(images, table.columns[name], words, strict=True):
        if text not in ("", _UNANSWERED_TEXT):
            label = unescaped(word) if word else SKIPPED
            labels[image] = spelling.setdefault(name_key(label), label)
    return labels


def _numbers(table: Table, name: str, images: list[str]) -> dict[str, str]:
    """Reads the numbers as a run does, and spells each as the page would."""
    texts = table.columns[name]
    spelled = ["" if cells.is_blank(text) else text for text in texts]
    if not all(map(NUMBER.fullmatch, filter(None, spelled))):
        values = read_numbers(table, name).values
        spelled = ["" if np.isnan(v) else np.format_float_positional(v, trim="-") for v in values]
    rows = zip(images, texts, spelled, strict=True)
    return {image: number for image, text, number in rows if text not in ("", _UNANSWERED_TEXT)}


def _tags(table: Table, headings: Sequence[str], images: list[str]) -> Columns:
    """Reads the tags. A column that lists each image's tags becomes a column for each tag."""
    flags = [name for name in headings if is_flag_column(table.columns[name])]
    tags = {}
    for group in filter(None, [flags, *([name] for name in headings if name not in flags)]):
        labels = read_labels(table, group, "tags")
        for tag, values in zip(labels.names, labels.values.T.tolist(), strict=True):
            texts = table.columns[tag if group is flags else group[0]]
            tags[tag] = {
                image: SKIPPED if value < 0 else str(value)
                for image, text, value in zip(images, texts, values, strict=True)
                if value >= 0 or text == _SKIPPED_TEXT
            }
    return {tag: column for tag, column in tags.items() if column}
