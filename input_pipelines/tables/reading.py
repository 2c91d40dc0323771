"""Finds the header and the rows in a table as people save it."""

import collections
import dataclasses
import logging
import posixpath
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

from input_pipelines.tables.grids import Grid, read_grids, with_vertex_header
from input_pipelines.tables.label_studio import UNKNOWN, agreed, bookkeeping, labels_in
from input_pipelines.tables.table import (
    IMAGE_HEADINGS,
    Table,
    heading_key,
    is_row_id,
    looks_like_image,
)
from input_pipelines.tables.writing import unescaped
from keras_attr.errors import InputError, first_few
from keras_attr.names import name_key

_LOG = logging.getLogger(__name__)

_FOOTERS = {"total", "totals", "grand total", "sum", "average", "mean"}
_ROWS_ABOVE_HEADER = 200
_KEY_HEADINGS = {"class": ("class", "classname"), "image": (*IMAGE_HEADINGS, "id")}

Rows = list[tuple[int, list[str]]]


def read_table(
    path: Path, key: str, is_known: Callable[[str], bool] = lambda name: False, quiet: bool = False
) -> Table:
    """Reads a table whose rows are named by the column `key`, which is "class" or "image".

    Under another heading, it is the column whose names `is_known` recognises, or else the first.
    """
    warn = _LOG.debug if quiet else _LOG.warning
    grid, rows, unread = _sheet_with_table(path, key)
    if unread:
        warn("%s: the sheet %r is read, and not %s.", path, grid.sheet, first_few(unread))
    header, body = rows[0][1], rows[1:]
    width = max(len(row) for _, row in rows)
    if key == "image" and _lacks_header(path, header, is_known):
        header, body = ["image", "label"] if is_known(header[0]) else ["label", "image"], rows
    # Joining files end to end repeats the header.
    body = [(line, row) for line, row in body if row != header]
    if not body:
        raise InputError(f"{path} needs a header with {key!r} and more columns, and rows below it.")
    header = header + [""] * (width - len(header))
    padded = (row + [""] * (width - len(row)) for _, row in body)
    cells = list(map(list, zip(*padded, strict=True)))
    lines = [line for line, _ in body]

    used = [column for column in range(width) if header[column] or any(cells[column])]
    candidates = {column: (header[column], cells[column]) for column in used}
    key_column = _key_column(candidates, key, is_known)
    for column in used:
        # A nameless column before the key is a data frame's index.
        if not header[column] and column > key_column:
            line = next(line for line, cell in zip(lines, cells[column], strict=True) if cell)
            raise InputError(f"{path}, row {line}: column {column + 1} has a value and no header.")
    named = [column for column in used if header[column] and column != key_column]
    counts = collections.Counter(name_key(header[column]) for column in (key_column, *named))
    for name, count in counts.items():
        if count > 1:
            raise InputError(f"{path} has the column {name!r} {count} times.")
    while len(lines) > 1 and _is_footer(cells[key_column][-1] or cells[used[0]][-1], is_known):
        name = cells[key_column][-1] or cells[used[0]][-1]
        warn("%s, row %d: %r is a summary, and not used.", path, lines[-1], name)
        cells, lines = [column[:-1] for column in cells], lines[:-1]
    if "" in cells[key_column]:
        line = lines[cells[key_column].index("")]
        raise InputError(f"{path}, row {line}: the {key} is empty. Fill it in, or delete the row.")
    columns = {
        unicodedata.normalize("NFC", " ".join(header[column].split())): cells[column]
        for column in named
    }
    keys = [unescaped(name) for name in cells[key_column]]
    table = Table(
        path, keys, lines, columns, grid.delimiter, header[key_column], (), grid.label_columns
    )
    return _one_row_an_image(table, warn) if bookkeeping(header) else table


def _one_row_an_image(table: Table, warn: Callable[..., None]) -> Table:
    """Merges Label Studio's rows, of which there is one for each annotation of an image."""
    metadata = bookkeeping(table.columns)
    ids = next(
        (table.columns[name] for name in metadata if heading_key(name) == "annotationid"), None
    )
    rows_of = collections.defaultdict(list)
    for row, key in enumerate(table.keys):
        rows_of[key].append(row)
    annotated = {key: [r for r in rows if not ids or ids[r]] for key, rows in rows_of.items()}
    firsts, columns, tied = [rows[0] for rows in rows_of.values()], {}, dict[str, None]()
    for name, column in table.columns.items():
        columns[name] = [column[row] for row in firsts]
        if name in metadata:
            continue
        has_tags = any(labels_in(cell) is not None for cell in set(column))
        for index, (key, rows) in enumerate(annotated.items()):
            cell = agreed([column[row] for row in rows], has_tags) if rows else columns[name][index]
            tied |= {key: None} if cell is None else {}
            columns[name][index] = UNKNOWN if cell is None or not (cell or rows) else cell
    if tied:
        warn(
            "%s: the annotations of %d image(s) are evenly split, so they give no label: %s.",
            *(table.path, len(tied), first_few(map(posixpath.basename, tied), 3)),
        )
    # "choice" is what its template for classifying images calls the question.
    questions = table.label_columns or [name for name in columns if name == "choice"]
    lines = [table.lines[row] for row in firsts]
    return dataclasses.replace(
        table, keys=list(rows_of), lines=lines, columns=columns, label_columns=questions
    )


def _sheet_with_table(path: Path, key: str) -> tuple[Grid, Rows, list[str]]:
    """The grid that holds the table, its rows from the header on, and the other sheets' names."""
    found = []
    for grid in read_grids(path):
        grid = with_vertex_header(path, grid) if key == "image" else grid
        numbered = enumerate(grid.rows, grid.first_line)
        rows = [(n, [cell.strip() for cell in row]) for n, row in numbered if "".join(row).strip()]
        # A table that was copied from a chat comes between fences.
        rows = [(n, row) for n, row in rows if not re.fullmatch(r"```\w*", "".join(row))]
        start = _header_row([row for _, row in rows[:_ROWS_ABOVE_HEADER]], key)
        if start is not None:
            found.append((grid, rows[start:]))
    if not found:
        raise InputError(f"{path} needs a header with {key!r} and more columns, and rows below it.")
    # A cover sheet may come first.
    grid, rows = max(found, key=lambda sheet: (_names_key(sheet[1][0][1], key), len(sheet[1]) > 1))
    if grid.fault:
        raise InputError(grid.fault)
    return grid, rows, [repr(other.sheet) for other, _ in found if other is not grid]


def _names_key(row: list[str], key: str) -> bool:
    return any(heading_key(cell) in _KEY_HEADINGS[key] for cell in set(row))


def _header_row(rows: list[list[str]], key: str) -> int | None:
    """The first row that names the key or, failing that, is as full as the table."""
    # A title in merged cells fills its row with one text.
    filled = [sum(map(bool, row)) if len(set(row) - {""}) > 1 else 1 for row in rows]
    fullest = max(filled, default=0)
    candidates = [index for index, row in enumerate(rows) if len(row) > 1 or fullest == 1]
    wide = [index for index in candidates if filled[index] >= min(fullest, 2)]
    exact = [index for index in wide if key in map(name_key, set(rows[index]))]
    mostly_filled = [index for index in wide if 2 * filled[index] > fullest]
    usual = [index for index in mostly_filled if _names_key(rows[index], key)]
    full = [index for index in candidates if filled[index] >= fullest - (not rows[index][0])]
    # A heading such as "photo" may also be a label, further down.
    index = next(iter(exact or sorted(usual[:1] + full[:1])), None)
    if index is None or index + 1 not in usual:
        return index
    # Headings in two tiers, of which the lower one names the columns.
    tiers = zip(rows[index], rows[index + 1], strict=False)
    stacked_keys = any(_names_key([a], key) and _names_key([b], key) for a, b in tiers)
    starts_with_key = index not in usual and _names_key(rows[index + 1][:1], key)
    return index + 1 if stacked_keys or starts_with_key else index


def _lacks_header(path: Path, first_row: list[str], is_known: Callable[[str], bool]) -> bool:
    if _names_key(first_row, "image") or not any(
        is_known(cell) for cell in first_row if "." in cell or cell is first_row[0]
    ):
        return False
    if len(first_row) != 2:
        raise InputError(f"{path} has no header. Add a first row that names the columns.")
    return True


def _key_column(
    columns: dict[int, tuple[str, list[str]]], key: str, is_known: Callable[[str], bool]
) -> int:
    def known(column: int) -> int:
        return sum(map(is_known, set(columns[column][1]) - {""}))

    if key == "image":
        columns = _without_false_ids(columns, known)
    by_heading = {heading_key(name): column for column, (name, _) in reversed(columns.items())}
    usual = [by_heading[heading] for heading in _KEY_HEADINGS[key] if heading in by_heading]
    if key in by_heading and len(usual) == 1:
        return usual[0]
    if (column := next((column for column in usual if known(column)), None)) is not None:
        return column
    if key in by_heading:
        return by_heading[key]
    # Row numbers would match files that are named by number, so they come last.
    numbers = [column for column, (heading, cells) in columns.items() if is_row_id(heading, cells)]
    for among in ([column for column in columns if column not in numbers], numbers):
        counts = {column: known(column) for column in among}
        best = max(counts, key=counts.__getitem__, default=None)
        if best is not None and 2 * counts[best] > len(set(columns[best][1])) > 1:
            rows = len(columns[best][1])
            if best == next(iter(columns)) or 2 * counts[best] > rows:
                return best
    if not usual and len(columns) > 2:
        # Row numbers, and then the names.
        first, second, *_ = columns
        names = columns[second][1]
        has_names = len(set(names)) == len(names) and all(name[:1].isalpha() for name in names)
        if first in numbers and has_names and all(map(str.isdecimal, columns[first][1])):
            return second
    return next(iter(usual or columns))


def _without_false_ids(
    columns: dict[int, tuple[str, list[str]]], known: Callable[[int], int]
) -> dict[int, tuple[str, list[str]]]:
    """Drops columns of row numbers if another has file names, since 1 may match 1.jpg."""
    is_label_studio = bookkeeping(heading for heading, _ in columns.values())
    names_files = [
        column
        for column, (heading, cells) in columns.items()
        if looks_like_image(cells[0])
        and (is_label_studio or heading_key(heading) in IMAGE_HEADINGS or known(column))
    ]
    if not names_files:
        return columns
    return {
        column: (heading, cells)
        for column, (heading, cells) in columns.items()
        if column in names_files or not (is_label_studio or all(map(str.isdecimal, cells)))
    }


def _is_footer(name: str, is_known: Callable[[str], bool]) -> bool:
    return name_key(name).removesuffix(":") in _FOOTERS and not is_known(name)
