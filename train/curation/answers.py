"""The labels that a person gives, kept in the folder's `labels.csv`."""

import dataclasses
import json
import posixpath
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from input_pipelines.tables.image_names import ImageNames
from input_pipelines.tables.label_columns import TAG_HEADINGS, is_flag_column
from input_pipelines.tables.reading import read_table
from input_pipelines.tables.table import heading_key
from keras_attr import atomic
from keras_attr.errors import InputError
from keras_attr.kinds.defects.names import is_good_name
from keras_attr.names import content_digest, name_key
from train.curation.label_names import check_heading_of_numbers, checked_name, speller
from train.curation.sheet import (
    CLASSES,
    DEFECTS,
    HOW_PICKED,
    LABEL,
    NO,
    NUMBER,
    NUMBERS,
    SKIPPED,
    TAGS,
    YES,
    Headings,
    Sheet,
    headings_in,
    sheet_of,
)

_MOST_COLUMNS = 500
_CHOSEN, _RANDOM = "chosen", "random"
_RESERVED_HEADINGS = {"image", "split", "group", heading_key(HOW_PICKED), *TAG_HEADINGS}

# Takes the images that have answers, and gives those of them that were drawn at random.
Drawn = Callable[[Collection[str]], Collection[str]]


@dataclasses.dataclass(frozen=True)
class Change:
    """Sets one cell to a class or a number, to `YES` or `NO` for a tag, to `SKIPPED`, or to None.

    It is made only if the cell is still `was`.
    """

    image: str
    was: str | None
    label: str | None
    column: str = LABEL


class Answers:
    """Reads and writes the table. It follows others' edits, and keeps other rows and columns.

    A hidden file beside the table says which columns hold labels, where that is not just `label`.
    """

    def __init__(
        self,
        folder: Path,
        images: Collection[str],
        table: Path | None = None,
        columns: Sequence[str] = (),
    ) -> None:
        """`images` may grow. `columns` are the only ones to take as labels."""
        self.path = table or folder / "labels.csv"
        self._images = images
        self._label_columns = columns
        self._record = self.path.with_name(f".{self.path.stem}.json")
        self._content: bytes | None = None
        self._sheet = Sheet()
        self._loose_stems = set[str]()

    def read(self) -> Sheet:
        content = self.path.read_bytes() if self.path.exists() else b""
        if content != self._content:
            has_rows = len(content.strip().splitlines()) > 1 or b"." in content
            self._sheet = self._parse() if has_rows else self._with_empty_columns(Sheet())
            self._content = content
        return self._sheet

    def revision(self) -> str:
        """Returns a hash of the table as it was last read or written."""
        return content_digest(self._content or b"")

    def notice(self, image: str) -> None:
        """Takes in that the folder has a new image, which an earlier row may mean."""
        if self.could_mean(image):
            self._content = None

    def has_picks(self) -> bool:
        """Whether `label` asked for any of the answers that were last read."""
        return bool(self._sheet.others.get(HOW_PICKED))

    def drawn(self) -> set[str]:
        picks = self._sheet.others.get(HOW_PICKED, {})
        return {image for image, pick in picks.items() if pick == _RANDOM}

    def could_mean(self, name: str) -> bool:
        """Whether a row that names no image exactly might be taken for a new one of this name."""
        return _stem(name) in self._loose_stems

    def change(
        self, changes: Sequence[Change], question: str = LABEL, drawn: Drawn | None = None
    ) -> list[Change]:
        """Saves the changes, and returns those that applied. `drawn` means that `label` asked."""
        if question != TAGS:
            question = self.add_column(question)
        elif any(change.label not in (YES, NO, SKIPPED, None) for change in changes):
            raise InputError("An image has a tag, or has not.")
        else:
            self._adopt_tags({change.column for change in changes})
        columns = {name: dict(column) for name, column in self.read().columns_of(question).items()}
        changes = [c for c in changes if _holds(columns.get(c.column, {}).get(c.image), c.was)]
        # The old answers go first. Else they would spell the new ones, and renaming cat to Cat
        # could not be undone.
        for change in changes:
            columns.get(change.column, {}).pop(change.image, None)
        spell = self._speller(question, columns)
        made = []
        for change in changes:
            change = change if change.label is None else spell(change)
            if change.image not in columns.setdefault(change.column, {}):
                made.append(change)
                if change.label is not None:
                    columns[change.column][change.image] = change.label
        if made:
            self._write(self._updated_sheet(question, columns, made, drawn))
        return made

    def rename(self, old: str, new: str, question: str = LABEL) -> list[Change]:
        """Renames a class or a tag. If `new` exists already, the two are merged."""
        sheet, new = self.read(), checked_name(new)
        if question != TAGS:
            if sheet.kind_of(question) == DEFECTS and old in sheet.offered(question)[:2]:
                raise InputError("Only a kind of defect can be renamed.")
            images = sheet.members(question).get(old, [])
            return self.change([Change(image, old, new, question) for image in images], question)
        if name_key(new) in map(name_key, sheet.others):
            raise InputError(f"{self.path.name} has a column {new!r} already.")
        old_cells = sheet.tags.get(old, {})
        new = next((tag for tag in sheet.tags if tag != old and _same(tag, new)), new)
        if new == old:
            return []
        changes = [Change(image, cell, None, old) for image, cell in old_cells.items()]
        other = sheet.tags.get(new)
        for image in {**old_cells, **(other or {})}:
            was = other.get(image) if other else None
            merged = _either(old_cells.get(image), was) if other else old_cells[image]
            changes += [Change(image, was, merged, new)] * (merged != was)
        return self.change(changes, TAGS)

    def add_column(self, name: str, kind: str | None = None) -> str:
        """Adds a column or adopts an existing one, and returns the table's spelling.

        It holds answers of that `kind`. By default a question keeps its kind, or is of classes.
        """
        sheet = self.read()
        known = next((column for column in sheet.classes if _same(column, name)), None)
        if known and kind in (None, sheet.kind_of(known)):
            return known
        name, kind = known or self._checked_heading(name, sheet.tags, "a tag"), kind or CLASSES
        if kind == NUMBERS:
            check_heading_of_numbers(name)
        heading = next((one for one in (*sheet.columns, *sheet.others) if _same(one, name)), None)
        kinds = sheet.column_kinds() | {heading or name: kind}
        if heading:
            self._adopt(Headings.of(kinds, sheet.tags))
            return heading
        classes, kinds = {**sheet.classes, name: {}}, Headings.of(kinds, ()).kinds()
        added = dataclasses.replace(sheet, classes=classes, kinds=kinds)
        if added.kinds != sheet.kinds:  # An empty column is not in the table, to show its kind.
            self._write_record(added)
        self._sheet = added
        return name

    def question_for(self, kind: str) -> str:
        """Returns a question of that kind. If there is none, it adopts or adds a column."""
        sheet = self.read()
        existing = [question for question in sheet.questions if sheet.kind_of(question) == kind]
        answered = [question for question in existing if any(sheet.columns_of(question).values())]
        if answered or kind == TAGS:
            return (answered or existing)[0]
        suitable = [
            name
            for name, column in sheet.classes.items()
            if (name == LABEL or name not in sheet.kinds) and _suits(column.values(), kind)
        ]
        return self.add_column([*suitable, *existing, sheet.free_heading(kind)][0], kind)

    def _adopt_tags(self, names: Collection[str]) -> None:
        sheet, keys = self.read(), set(map(name_key, names))
        headings = [name for name in sheet.others if name_key(name) in keys]
        for name in headings:
            if not is_flag_column(list(sheet.others[name].values())):
                raise InputError(f"{self.path.name} has a column {name!r} that is no tag.")
        if headings:
            self._adopt(Headings.of(sheet.column_kinds(), [*sheet.tags, *headings]))

    def _adopt(self, headings: Headings) -> None:
        """Reads more of the table's columns as labels."""
        sheet = self._parse(headings)
        self._write_record(sheet, always=True)
        self._sheet = sheet

    def _speller(
        self, question: str, columns: dict[str, dict[str, str]]
    ) -> Callable[[Change], Change]:
        if question == TAGS:
            return self._tag_speller(columns)
        kind, known = self._sheet.kind_of(question), set(columns[question].values())
        fixed = self._sheet.offered(question)[:2] if kind == DEFECTS else []
        spell = speller(kind, {*fixed, *known})
        return lambda change: dataclasses.replace(
            change, label=change.label and spell(change.label), column=question
        )

    def _tag_speller(self, columns: dict[str, dict[str, str]]) -> Callable[[Change], Change]:
        spelling = {name_key(name): name for name, column in columns.items() if column}

        def spell(change: Change) -> Change:
            key = name_key(change.column)
            if key not in spelling:
                spelling[key] = self._checked_heading(change.column, self._sheet.classes, "classes")
            return dataclasses.replace(change, column=spelling[key])

        return spell

    def _checked_heading(self, name: str, taken: Collection[str], by: str) -> str:
        name, sheet = checked_name(name), self._sheet
        if any(_same(name, other) for other in taken):
            raise InputError(f"{name!r} is the column of {by}. Choose another name.")
        if heading_key(name) in _RESERVED_HEADINGS or name.startswith(tuple("=+-@'")):
            raise InputError(f"A table cannot have {name!r} as a column of labels.")
        if len(sheet.classes) + len(sheet.tags) >= _MOST_COLUMNS:
            raise InputError(f"A table has at most {_MOST_COLUMNS} columns and tags.")
        return name

    def _updated_sheet(
        self,
        question: str,
        columns: dict[str, dict[str, str]],
        made: list[Change],
        drawn: Drawn | None,
    ) -> Sheet:
        sheet = self._sheet
        if question == TAGS:
            sheet = dataclasses.replace(
                sheet, tags={n: column for n, column in columns.items() if column}
            )
        else:
            sheet = dataclasses.replace(sheet, classes={**sheet.classes, **columns})
        picks = dict(sheet.others.get(HOW_PICKED, {}))
        for image in {change.image for change in made if change.label is None}:
            if not sheet.cells_of(image):
                picks.pop(image, None)
        if drawn and (asked := [c.image for c in made if c.was is None and c.label is not None]):
            picks = dict.fromkeys(asked, _CHOSEN) | picks
            picks |= dict.fromkeys(drawn(sheet.answered(question)), _RANDOM)
        others = {**sheet.others, HOW_PICKED: picks} if picks or self.has_picks() else sheet.others
        order = list(dict.fromkeys([*sheet.order, *(change.image for change in made)]))
        return dataclasses.replace(sheet, others=others, order=order)

    def _write(self, sheet: Sheet) -> None:
        # The record goes first, and keeps the old columns too, so that it suits either table.
        self._write_record(sheet)
        content = sheet.as_csv().encode()
        atomic.write_bytes(self.path, content)
        self._content, self._sheet = content, sheet

    def _write_record(self, sheet: Sheet, always: bool = False) -> None:
        before, recorded = self._sheet, self._recorded()
        tags = dict.fromkeys([*sheet.tags, *before.tags])
        headings = Headings.of(sheet.column_kinds(), tags)
        is_usual = headings == ([LABEL], [], [], []) and not any(recorded)
        if headings != recorded and (always or not is_usual):
            atomic.write_bytes(self._record, json.dumps(headings._asdict()).encode())
        self._label_columns = ()

    def _recorded(self) -> Headings:
        if not self._record.exists():
            return Headings()
        try:
            fields = {"numbers": [], "defects": []} | json.loads(self._record.read_bytes())
            return Headings(*([str(name) for name in fields[key]] for key in Headings._fields))
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"{self._record} is damaged. Delete it: it only says which columns hold labels."
            ) from error

    def _parse(self, headings: Headings | None = None) -> Sheet:
        names = ImageNames(self._images)
        table = read_table(self.path, "image", names.knows)
        asked = () if headings else self._label_columns
        sheet = sheet_of(table, headings_in(table, headings or self._recorded(), asked), names)
        self._loose_stems = {_stem(key) for key in set(table.keys) - set(names.names)}
        return self._with_empty_columns(sheet, headings)

    def _with_empty_columns(self, sheet: Sheet, headings: Headings | None = None) -> Sheet:
        """Adds the questions of numbers or defects that have no answer yet."""
        listed = set(map(name_key, (*sheet.columns, *sheet.others)))
        kinds = (headings or self._recorded()).kinds()
        empty = {name: kind for name, kind in kinds.items() if name_key(name) not in listed}
        classes = {**sheet.classes, **{name: {} for name in empty}}
        return dataclasses.replace(sheet, classes=classes, kinds={**sheet.kinds, **empty})


def _suits(labels: Collection[str], kind: str) -> bool:
    """Whether a column with these labels can answer a question of that kind."""
    given = set(labels) - {SKIPPED}
    if kind == DEFECTS:
        return any(map(is_good_name, given))
    return bool(given) and (kind == CLASSES or all(map(NUMBER.fullmatch, given)))


def _either(first: str | None, second: str | None) -> str | None:
    """Whether an image has one of two tags."""
    return YES if YES in (first, second) else first if first == second else None


def _holds(cell: str | None, expected: str | None) -> bool:
    """Whether the cell has the expected value. A delayed answer may spell it otherwise."""
    return _same(cell, expected) if cell and expected else cell == expected


def _same(first: str, second: str) -> bool:
    return name_key(first) == name_key(second)


def _stem(path: str) -> str:
    name = posixpath.basename(path.replace("\\", "/"))
    return name_key(posixpath.splitext(name)[0]).lstrip("0")
