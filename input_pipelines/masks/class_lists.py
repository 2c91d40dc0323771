"""Reads the names of masks' classes, by number or by colour, from the lists that tools write."""

import csv
import posixpath
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from input_pipelines.boxes import yolo
from input_pipelines.documents import read_json, read_lines
from input_pipelines.image_files import Listing
from input_pipelines.masks.pictures import value_of
from input_pipelines.tables.table import looks_like_image

_STEMS = r"_?classes|class[_-]?(names|dict|map|list|colou?rs)\w*|id2label|label[_-]?(map|colou?rs)"
_FILE = re.compile(rf"({_STEMS})\.(txt|csv|json)", re.IGNORECASE)
_COLOUR = re.compile(r"(?<![\w.])(\d{1,3})[,;\s]+(\d{1,3})[,;\s]+(\d{1,3})(?![\w.])(?![,;\s]+\d)")
_HEX = re.compile(r"#([0-9a-f]{6})\b", re.IGNORECASE)
_NUMBER = re.compile(r"^(\d+)[\s:,;=]+(?=\S)|(?<=\S)\s*[:,;=\t]\s*(\d+)$")
_PUNCTUATION = " \t:,;=()[]\"'"


class Entry(NamedTuple):
    name: str
    number: int | None
    colour: int | None  # As a mask picture's value.


class ClassList(NamedTuple):
    file: str
    entries: list[Entry]


def class_list_files(folder: Path, listing: Listing) -> list[str]:
    return [found.file for found in class_lists(folder, listing)]


def class_lists(folder: Path, listing: Listing) -> list[ClassList]:
    """Those nearest the top of the folder come first."""
    files = [
        file
        for file in listing.other_files
        if _FILE.fullmatch(posixpath.basename(file)) or yolo.names_classes(file)
    ]
    found = (ClassList(file, _entries(folder / file)) for file in files)
    return sorted((one for one in found if one.entries), key=lambda one: one.file.count("/"))


def _entries(path: Path) -> list[Entry]:
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        names = yolo.read_names(path) if yolo.has_names(path) else {}
        return [Entry(name, number, None) for number, name in names.items()]
    lines = list(_json_lines(read_json(path))) if suffix == ".json" else read_lines(path)
    # LabelMe's list starts with a class that has no number.
    lines = [line for line in lines if line and line != "__ignore__" and not line.startswith("# ")]
    if any(looks_like_image(word) for line in lines[:2] for word in re.split(r'[\s,;:"]+', line)):
        return []  # It labels images.
    if suffix == ".csv":
        rows = list(csv.reader(lines))
        lines = [",".join(row) for row in rows[_has_header(rows) :]]
    entries = list(map(_entry, lines))
    if all(entry.number is not None for entry in entries):
        return entries
    # Unless every line has a number, it is part of a name such as "7 up".
    return [_entry(line, may_be_numbered=False) for line in lines]


def _has_header(rows: Sequence[Sequence[str]]) -> bool:
    words = r"\b(class|classes|name|names|label|labels|id|value|colou?r|class_name|class_names)\b"
    first = ",".join(rows[0]) if rows else ""
    return bool(re.search(words, first, re.IGNORECASE)) and not re.search(r"\d", first)


def _json_lines(content: object) -> Iterator[str]:
    """Lists of names or of records, and mappings between names and numbers or colours."""
    if isinstance(content, dict) and len(content) == 1 and content.keys() & {"classes", "labels"}:
        content = next(iter(content.values()))
    if isinstance(content, dict):
        yield from (f"{key}: {value}" for key, value in content.items())
    for item in content if isinstance(content, list) else ():
        keys = ("id", "name", "title", "color", "colour")
        yield (
            ": ".join(str(item[k]) for k in keys if k in item)
            if isinstance(item, dict)
            else str(item)
        )


def _entry(line: str, may_be_numbered: bool = True) -> Entry:
    colour = number = None
    if found := _HEX.search(line) or _COLOUR.search(line):
        channels = bytes.fromhex(found[1]) if found.re is _HEX else map(int, found.groups())
        colour = value_of(*channels)
        # CVAT's labelmap.txt has a body's parts and actions after the colour.
        before, after = line[: found.start()].strip(_PUNCTUATION), line[found.end() :]
        line = before if re.search(r"[^\d\s]", before) else f"{before} {after}".strip(_PUNCTUATION)
    if may_be_numbered and (found := _NUMBER.search(line)):
        number, line = int(found[1] or found[2]), line[: found.start()] + line[found.end() :]
    return Entry(line.strip(" \t,;"), number, colour)
