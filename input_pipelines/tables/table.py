"""Reads a CSV, TSV or xlsx table as people save it."""

import collections
import csv
import dataclasses
import io
import logging
import unicodedata
import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import openpyxl
from bs4 import UnicodeDammit

from keras_attr.errors import InputError, did_you_mean
from keras_attr.names import name_key

_LOG = logging.getLogger(__name__)

MAX_BYTES = 256 * 2**20
MAX_CELLS = 50_000_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_FOOTERS = {"total", "totals", "grand total", "sum", "average", "mean"}


@dataclasses.dataclass(frozen=True)
class Table:
    """Stripped text by column. `keys` name the rows, and `lines` number them as a person would."""

    path: Path
    keys: list[str]
    lines: list[int]
    columns: dict[str, list[str]]
    delimiter: str | None  # None for a workbook.

    def where(self, row: int, column: str | None = None) -> str:
        return f"{self.path}, row {self.lines[row]}" + (f", column {column!r}" if column else "")

    def find(self, name: str) -> str | None:
        return next((column for column in self.columns if name_key(column) == name), None)

    def require(self, name: str) -> str:
        if column := self.find(name):
            return column
        raise InputError(f"{self.path} has no column {name!r}.{did_you_mean(name, self.columns)}")


def read_table(path: Path, key: str) -> Table:
    """`key` is the column that names the rows; without one of that name, the first does."""
    if not path.is_file():
        raise InputError(f"The table {path} does not exist.")
    _check_size(path, path.stat().st_size, MAX_BYTES, "bytes")
    delimiter, grid = (None, _workbook(path)) if zipfile.is_zipfile(path) else _delimited(path)
    rows = [
        (n, [cell.strip() for cell in row]) for n, row in enumerate(grid, 1) if "".join(row).strip()
    ]
    start = _header_row([row for _, row in rows], key)
    if start is None or start + 1 == len(rows):
        raise InputError(f"{path} needs a header with {key!r} and more columns, and rows below it.")
    header, body = rows[start][1], rows[start + 1 :]
    width = max(len(row) for _, row in rows[start:])
    header += [""] * (width - len(header))
    cells = [[row[at] if at < len(row) else "" for _, row in body] for at in range(width)]
    lines = [line for line, _ in body]

    used = [at for at in range(width) if header[at] or any(cells[at])]
    key_at = next((at for at in used if name_key(header[at]) == key), used[0])
    for at in used:
        # A nameless column before the key is a data frame's index.
        if not header[at] and at > key_at:
            line = next(line for line, cell in zip(lines, cells[at], strict=True) if cell)
            raise InputError(f"{path}, row {line}: column {at + 1} has a value and no header.")
    named = [at for at in used if header[at] and at != key_at]
    for name, count in collections.Counter(name_key(header[at]) for at in (key_at, *named)).items():
        if count > 1:
            raise InputError(f"{path} has the column {name!r} {count} times.")
    while len(lines) > 1 and name_key(cells[key_at][-1]).removesuffix(":") in _FOOTERS:
        _LOG.warning(
            "%s, row %d: %r is a summary, and not used.", path, lines[-1], cells[key_at][-1]
        )
        cells, lines = [column[:-1] for column in cells], lines[:-1]
    if "" in cells[key_at]:
        raise InputError(f"{path}, row {lines[cells[key_at].index('')]}: the {key} is empty.")
    columns = {
        unicodedata.normalize("NFC", " ".join(header[at].split())): cells[at] for at in named
    }
    return Table(path, [_unguarded(name) for name in cells[key_at]], lines, columns, delimiter)


def to_csv(rows: Iterable[Sequence[object]]) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe; reading drops it."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [
            f"'{c}" if isinstance(c, str) and c.lstrip("'").startswith(_FORMULA_STARTS) else c
            for c in row
        ]
        for row in rows
    )
    return text.getvalue()


def _unguarded(name: str) -> str:
    return name[1:] if name[0] == "'" and name.lstrip("'").startswith(_FORMULA_STARTS) else name


def _check_size(path: Path, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(f"{path} is too large: a table may have {limit:,} {unit}.")


def _workbook(path: Path) -> list[list[str]]:
    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        _check_size(path, unpacked, 4 * MAX_BYTES, "bytes when unpacked")
        with path.open("rb") as file:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                # The stored size is often wrong, or inflated by formatting.
                sheet.reset_dimensions()
                grid, cells = [], 0
                for row in sheet.iter_rows(values_only=True):
                    grid.append(["" if cell is None else str(cell) for cell in row])
                    _check_size(path, cells := cells + len(row) + 1, MAX_CELLS, "cells")
                if any(map(any, grid)):
                    return grid
    except (KeyError, OSError, SyntaxError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is not a readable xlsx workbook. Save it as xlsx or CSV."
        ) from error
    return []


def _delimited(path: Path) -> tuple[str, list[list[str]]]:
    content = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if content is None or "\0" in content:
        raise InputError(f"{path} is not a text table. Save it as CSV (UTF-8) or xlsx.")

    def parse(source: str, delimiter: str) -> list[list[str]]:
        lines = io.StringIO(source, newline="")
        try:
            return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"{path} is not a readable table: {error}") from error

    def regularity(delimiter: str) -> int:
        # csv.Sniffer is misled by titles and by decimal commas.
        sample = "\n".join(content.split("\n", 200)[:200])
        widths = collections.Counter(len(row) for row in parse(sample, delimiter) if len(row) > 1)
        return max(widths.values(), default=0)

    delimiter = max("\t;,|", key=regularity)
    _check_size(path, content.count(delimiter), MAX_CELLS, "cells")
    return delimiter, parse(content, delimiter)


def _header_row(rows: list[list[str]], key: str) -> int | None:
    """The first row that names the key or, failing that, is as full as the table."""
    filled = [sum(map(bool, row)) for row in rows[:200]]
    candidates = [at for at, count in enumerate(filled) if count > 1 or len(rows[at]) > 1]
    fullest = max(filled, default=0)
    with_key = [at for at in candidates if filled[at] > 1 and key in map(name_key, rows[at])]
    full = [at for at in candidates if filled[at] >= fullest - (not rows[at][0])]
    return next(iter(with_key or full), None)
