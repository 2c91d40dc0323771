"""Turns a CSV, TSV, xlsx, JSON or parquet file into rows of text."""

import collections
import csv
import io
import json
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple
from xml.etree import ElementTree

from input_pipelines.documents import MAX_BYTES, as_unicode, check_lines, read_json
from input_pipelines.image_files import is_parquet
from input_pipelines.packed import parquet
from input_pipelines.packed.files import is_file, read_file, size_of
from input_pipelines.tables import label_studio, vertex
from keras_attr.errors import InputError

MAX_CELLS = 50_000_000
# A file with one of the first is always a table. JSON is used for much else.
PLAIN_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")
SUFFIXES = (*PLAIN_SUFFIXES, ".json")
_DELIMITERS = "\t;,|"


class Grid(NamedTuple):
    rows: list[list[str]]
    delimiter: str | None = None  # None where the file itself tells numbers from text.
    sheet: str | None = None
    first_line: int = 1
    fault: str | None = None  # Why this sheet cannot be used, should it be the table.
    label_columns: Sequence[str] = ()  # Where the format itself says which they are.


def read_grids(path: Path) -> list[Grid]:
    """One grid, or for a workbook one for each visible sheet."""
    if not is_file(path):
        raise InputError(f"The table {path} does not exist.")
    if is_parquet(path.name):
        records, classes = parquet.records_in(path)
        return [_of_records(path, records)._replace(first_line=-1, label_columns=classes)]
    _check_size(path, size_of(path), MAX_BYTES, "bytes")
    if path.suffix.lower() == ".json":
        return [_json_list(path)]
    encoded = read_file(path)
    if zipfile.is_zipfile(workbook := io.BytesIO(encoded)):
        try:
            return list(_sheets(path, workbook))
        except (KeyError, OSError, SyntaxError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{path} is not a readable xlsx workbook. Save it as xlsx or CSV."
            ) from error
    # Counted in the bytes, since the parsed rows would fill the memory first.
    check_lines(path, encoded)
    _check_size(path, max(map(encoded.count, _DELIMITERS.encode())), MAX_CELLS, "cells")
    content = as_unicode(path, encoded)
    return [(_json_lines if path.suffix.lower() == ".jsonl" else _delimited)(path, content)]


def with_vertex_header(path: Path, grid: Grid) -> Grid:
    if not vertex.is_import_table(grid.rows):
        return grid
    records = vertex.records_of_rows(path, grid.rows)
    return _of_records(path, records)._replace(sheet=grid.sheet, fault=grid.fault)


def _check_size(path: Path, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise InputError(f"{path} is too large: a table may have {limit:,} {unit}.")


def _sheets(path: Path, file: IO[bytes]) -> Iterator[Grid]:
    from openpyxl.reader.excel import ExcelReader

    with zipfile.ZipFile(file) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
    _check_size(path, unpacked, 4 * MAX_BYTES, "bytes when unpacked")
    with file:
        reader = ExcelReader(file, read_only=True, data_only=True)
        reader.read()
        parts = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
        cells = 0
        for sheet in reader.wb.worksheets:
            if sheet.sheet_state != "visible":
                continue
            # The stored size is often wrong, or inflated by formatting.
            sheet.reset_dimensions()
            rows = []
            for row in sheet.iter_rows(values_only=True):
                rows.append(["" if cell is None else str(cell) for cell in row])
                _check_size(path, cells := cells + len(row) + 1, MAX_CELLS, "cells")
            with reader.archive.open(parts[sheet.title]) as xml:
                merged, uncomputed = _merged_and_uncomputed(xml)
            _fill_merged(path, rows, merged)
            fault = None
            if uncomputed:
                fault = (
                    f"{path}, cell {uncomputed[0]}: the formula has no stored result. Open the "
                    "workbook in a spreadsheet program, and save it again."
                )
            yield Grid(rows, sheet=sheet.title, fault=fault)


def _merged_and_uncomputed(xml: IO[bytes]) -> tuple[list[str], list[str]]:
    """Finds merged cells and formulas without a result, which openpyxl streams as blanks."""
    merged, uncomputed = [], []
    for _, element in ElementTree.iterparse(xml):
        tag = element.tag.rpartition("}")[2]
        if tag == "mergeCell":
            merged.append(element.attrib["ref"])
        elif tag == "c" and len(element) and element[0].tag.endswith("}f"):
            # A formula whose result is the empty text has the type "str".
            if not element.findtext("{*}v") and element.get("t") != "str":
                uncomputed.append(element.get("r", "?"))
        elif tag == "row":
            element.clear()
    return merged, uncomputed


def _fill_merged(path: Path, rows: list[list[str]], ranges: list[str]) -> None:
    from openpyxl.utils import range_boundaries

    width, filled = max(map(len, rows), default=0), 0
    for left, top, right, bottom in map(range_boundaries, ranges):
        if not (left and top and top <= len(rows) and left <= len(rows[top - 1])):
            continue
        value, right = rows[top - 1][left - 1], min(right, width)
        for row in rows[top - 1 : bottom]:
            _check_size(path, filled := filled + right, MAX_CELLS, "cells")
            row += [""] * (right - len(row))
            row[left - 1 : right] = [value] * (right - left + 1)


def _json_lines(path: Path, content: str) -> Grid:
    records = []
    for number, line in enumerate(io.StringIO(content, newline=None), 1):
        try:
            record = json.loads(line) if line.strip() else {}
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, row {number} is not JSON: {error}") from error
        if not isinstance(record, dict):
            raise InputError(f"{path}, row {number} is not a JSON object.")
        records.append(record)
    if vertex.is_import_lines(records):
        records = vertex.records_of_lines(path, records)
    return _of_records(path, records)


def _json_list(path: Path) -> Grid:
    records, questions = read_json(path), list[str]()
    if not (isinstance(records, list) and all(isinstance(record, dict) for record in records)):
        raise InputError(f"{path} is not a list of records, as Label Studio's JSON is.")
    if label_studio.is_whole_export(records):
        records, questions = label_studio.flattened(path, records)
    # As in its CSV, a question that was passed over is empty, and not unknown.
    is_studio = label_studio.bookkeeping({key for record in records for key in record})
    return _of_records(path, records, "" if is_studio else "null")._replace(label_columns=questions)


def _of_records(path: Path, records: Sequence[Mapping[str, object]], absent: str = "null") -> Grid:
    header = list(dict.fromkeys(key for record in records for key in record))
    _check_size(path, len(header) * len(records), MAX_CELLS, "cells")

    def text(value: object) -> str:
        if value is None:
            return absent
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    rows = [[text(record.get(key)) for key in header] if record else [] for record in records]
    return Grid([header, *rows], first_line=0)


def _delimited(path: Path, content: str) -> Grid:
    lines = list(io.StringIO(content, newline=""))

    def regularity(delimiter: str) -> int:
        # csv.Sniffer is misled by titles and by decimal commas.
        rows = [row for row, _ in _records(path, lines[:200], delimiter)]
        widths = collections.Counter(len(row) for row in rows if len(row) > 1)
        return max(widths.values(), default=0)

    scores = {delimiter: regularity(delimiter) for delimiter in _DELIMITERS}
    # Without a delimiter in sight, the table has one column, or a quote has swallowed its rows.
    delimiter = max(scores, key=scores.__getitem__) if any(scores.values()) else ","
    rows = []
    # The added line shows a quote that is still open on the last one.
    for row, span in _records(path, [*lines, "\n"], delimiter):
        if len(span) > 1 and _swallows_rows(lines[span.start : span.stop], delimiter, len(row)):
            raise InputError(_open_quote(path, span.start))
        rows.append(row)
    return Grid(rows, delimiter)


def _records(path: Path, lines: list[str], delimiter: str) -> Iterator[tuple[list[str], range]]:
    """Each row, and the lines that it was read from."""
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for row in reader:
            yield row, range(start, reader.line_num)
            start = reader.line_num
    except csv.Error as error:
        if reader.line_num > start + 1:
            raise InputError(_open_quote(path, start)) from error
        raise InputError(f"{path}, line {start + 1} is not readable: {error}") from error


def _swallows_rows(lines: list[str], delimiter: str, width: int) -> bool:
    """Whether a cell of several lines is a quote left open, and not a note with line breaks."""
    if "".join(lines).count('"') % 2:
        return True
    return width > 2 and all(line.count(delimiter) == width - 1 for line in lines)


def _open_quote(path: Path, index: int) -> str:
    return f'{path}, line {index + 1}: a quote (") is not closed, and hides the rows below it.'
