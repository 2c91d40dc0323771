"""A table's text by column, and what its headings mean."""

import dataclasses
import posixpath
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from keras_attr.errors import InputError, did_you_mean, first_few
from keras_attr.names import name_key
from keras_attr.preprocessing.files import SUFFIXES

# The usual headings of the column that names the rows, the likeliest first.
IMAGE_HEADINGS = (
    *("image", "filename", "file", "filepath", "path", "imagepath", "imagename", "imagefile"),
    *("imagefilename", "img", "imgpath", "imgname", "fname", "photo", "picture", "images"),
    *("filenames", "filepaths", "imageid", "imgid"),
)


@dataclasses.dataclass(frozen=True)
class Table:
    """Stripped text by column. `keys` name the rows, and `lines` number them as a person would."""

    path: Path
    keys: list[str]
    lines: list[int]
    columns: dict[str, list[str]]
    delimiter: str | None  # None for a workbook.
    key_heading: str = ""
    row_paths: Sequence[Path] = ()  # Each row's own file, where several tables were stacked.
    label_columns: Sequence[str] = ()  # Where the format itself says which they are.

    def where(self, row: int, column: str | None = None) -> str:
        path = self.row_paths[row] if self.row_paths else self.path
        return f"{path}, row {self.lines[row]}" + (f", column {column!r}" if column else "")

    def find(self, name: str) -> str | None:
        return next((column for column in self.columns if name_key(column) == name_key(name)), None)

    def require(self, name: str) -> str:
        if column := self.find(name):
            return column
        hint = did_you_mean(name, self.columns) or f" It has {first_few(self.columns, 12)}."
        raise InputError(f"{self.path} has no column {name!r}.{hint}")

    def only(self, names: Iterable[str]) -> "Table":
        return dataclasses.replace(self, columns={name: self.columns[name] for name in names})

    def refuse_repeats(self, values: Sequence[object], relation: str = "repeats") -> None:
        """Raises if two rows have the same entry in `values`."""
        first: dict[object, int] = {}
        for row, value in enumerate(values):
            if (earlier := first.setdefault(value, row)) != row:
                raise InputError(
                    f"{self.where(row)}: {self.keys[row]!r} {relation} {self.keys[earlier]!r} "
                    f"in row {self.lines[earlier]}."
                )


def heading_key(heading: str) -> str:
    """Returns a key that is equal for `File name`, `file_name` and `filename`."""
    return re.sub(r"[\s_.-]", "", name_key(heading))


def looks_like_image(name: str) -> bool:
    path = name.partition("?")[0] if "://" in name else name
    return posixpath.splitext(path)[1].lower() in SUFFIXES


def stacked(tables: Sequence[Table]) -> Table:
    """The rows of all the tables. A column that a table lacks is unknown in its rows."""
    spelling: dict[str, str] = {}
    for table in tables:
        for name in table.columns:
            spelling.setdefault(name_key(name), name)
    columns: dict[str, list[str]] = {name: [] for name in spelling.values()}
    for table in tables:
        by_key = {name_key(name): column for name, column in table.columns.items()}
        for key, name in spelling.items():
            columns[name] += by_key.get(key, ["?"] * len(table.keys))
    return Table(
        tables[0].path,
        [key for table in tables for key in table.keys],
        [line for table in tables for line in table.lines],
        columns,
        tables[0].delimiter,
        row_paths=[table.path for table in tables for _ in table.keys],
        label_columns=tables[0].label_columns,
    )


def is_row_id(heading: str, cells: list[str]) -> bool:
    """Whether a column merely identifies its rows, by its heading and by never repeating."""
    words = re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", heading).casefold()
    pattern = r"|#|unnamed: ?\d+|(.*[\s_])?(id|idx|index)|row|(row |s\.? ?)?(no|nr|num|number)\.?"
    if not re.fullmatch(pattern, words) or len(set(cells)) < len(cells):
        return False
    if re.fullmatch(r"#|unnamed: ?\d+|(.*[\s_])?id", words):
        return True
    # A "body mass index" is an attribute, unless it counts the rows.
    numbers = sorted(int(cell) for cell in cells if cell.isdecimal())
    return len(numbers) == len(cells) and numbers[0] <= 1 and numbers[-1] <= 2 * len(cells)
