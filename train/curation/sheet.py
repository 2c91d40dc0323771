"""What `labels.csv` holds: a row for each image, and a column for each kind of class or tag."""

import collections
import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from input_pipelines.tables import cells
from input_pipelines.tables.image_names import ABSENT, ImageNames
from input_pipelines.tables.label_columns import (
    CLASS_HEADINGS,
    TAG_HEADINGS,
    is_flag_column,
    label_columns,
)
from input_pipelines.tables.label_table import read_labels
from input_pipelines.tables.table import Table, heading_key
from input_pipelines.tables.writing import to_csv, unescaped
from keras_attr.names import name_key

LABEL = "label"  # The column that a new pile starts with.
TAGS = "tags"  # The question that all the tags' columns answer together.
HOW_PICKED = "how_picked"  # The column that says how `label` came to ask about an image.
SKIPPED, YES, NO = "", "1", "0"
# How a cell is written where an empty one would mean something else. A run reads both as unknown.
_UNANSWERED_TEXT, _SKIPPED_TEXT = "?", "n/a"

# By column, and then by image. An image without an answer has no entry.
Columns = Mapping[str, Mapping[str, str]]


class Headings(NamedTuple):
    classes: Sequence[str] = ()
    tags: Sequence[str] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class Sheet:
    """A *question* is one column of classes, or `TAGS`. It may name images that are not there."""

    classes: Columns = dataclasses.field(default_factory=lambda: {LABEL: {}})
    tags: Columns = dataclasses.field(default_factory=dict)
    others: Columns = dataclasses.field(default_factory=dict)
    order: Sequence[str] = ()  # Of the rows.

    @property
    def questions(self) -> list[str]:
        return [*self.classes, TAGS]

    @functools.cached_property
    def columns(self) -> Columns:
        """The columns that hold at least one answer."""
        return {name: column for name, column in {**self.classes, **self.tags}.items() if column}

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

    def without(self, name: str, question: str) -> list[str]:
        """The images that are known not to have this class or tag."""
        if question == TAGS:
            return [image for image, cell in self.tags.get(name, {}).items() if cell == NO]
        return [image for image, cell in self.classes.get(question, {}).items() if cell != name]

    def as_csv(self) -> str:
        columns = self.columns or {LABEL: {}}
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
                *self._texts(image, columns),
                *(column.get(image, "") for column in others.values()),
            )
            for image in images
            if any(image in column for column in with_content)
        ]
        return to_csv([("image", *columns, *others), *rows])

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


def headings_in(table: Table, recorded: Headings, asked: Sequence[str] = ()) -> Headings:
    """The columns that were `asked` for, or else `recorded`, or else those that a run would use."""
    classes, tags = ([found for n in group if (found := table.find(n))] for group in recorded)
    names = [table.require(name) for name in asked] or [*classes, *tags]
    if not names:
        names = [label] if (label := table.find(LABEL)) else label_columns(table, None)

    def holds_tags(name: str) -> bool:
        if name in tags or heading_key(name) in TAG_HEADINGS:
            return True
        is_class = name in classes or heading_key(name) in CLASS_HEADINGS
        return not is_class and is_flag_column(table.columns[name])

    return Headings([n for n in names if not holds_tags(n)], [n for n in names if holds_tags(n)])


def sheet_of(table: Table, headings: Headings, names: ImageNames) -> Sheet:
    rows = zip(table.keys, names.rows_of(table), strict=True)
    images = [key if row == ABSENT else names.names[row] for key, row in rows]
    table.refuse_repeats(images)
    classes = {name: _classes(table, name, images) for name in headings.classes}
    labelling = [*headings.classes, *headings.tags]
    if classes:
        for row, image in enumerate(images):
            if not any(table.columns[name][row] for name in labelling):
                classes[headings.classes[0]][image] = SKIPPED
    elif not table.find(LABEL):
        classes = {LABEL: {}}
    others = {
        name: {image: unescaped(text) for image, text in zip(images, texts, strict=True) if text}
        for name, texts in table.columns.items()
        if name not in labelling
    }
    return Sheet(classes, _tags(table, headings.tags, images), others, images)


def _classes(table: Table, name: str, images: list[str]) -> dict[str, str]:
    labels, spelling = {}, dict[str, str]()
    words = cells.read_words(table, name)
    for image, text, word in zip(images, table.columns[name], words, strict=True):
        if text not in ("", _UNANSWERED_TEXT):
            label = unescaped(word) if word else SKIPPED
            labels[image] = spelling.setdefault(name_key(label), label)
    return labels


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
