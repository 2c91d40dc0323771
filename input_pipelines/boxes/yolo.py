"""Reads YOLO: a text file for each photograph, and a data.yaml or a list that names the classes.

After the class comes `x y width height`, with any keypoints, or else an outline's points. Either
may end with a confidence and a track's number. No line says which, so many are weighed together.
"""

import functools
import itertools
import logging
import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from input_pipelines.boxes import formats
from input_pipelines.boxes.formats import Annotated, Box
from input_pipelines.boxes.outlines import Polygon
from input_pipelines.boxes.yolo_lines import Form, Line, form_of
from input_pipelines.documents import as_unicode, mentions, read_lines
from input_pipelines.image_files import Listing, stem_of
from input_pipelines.image_set import TEST, TRAIN, VALIDATION
from input_pipelines.packed.files import read_file, size_of
from keras_attr.errors import InputError, first_line

_LOG = logging.getLogger(__name__)

MAX_YAML_BYTES = 2**20
MAX_LABEL_BYTES = 16 * 2**20
_LINES_WEIGHED = 2_000
_YAML_SIGNS = rb"(?m)^[^\w\s]*(names|kpt_shape)"
_LINE = rb"\A\W*\d+(\.0*)?([ \t]+[-+.\de]+){4,}\s*?(\r|\n|\Z)"
_NAME_LIST = re.compile(r"(^|/)(classes\.txt|labels\.txt|[^/]*\.(names|labels))$", re.IGNORECASE)
_USUAL_FILES = ("data.yaml", "dataset.yaml", "classes.txt")
# Where two keys name one folder, the later one holds.
_SPLIT_KEYS = {"val": VALIDATION, "valid": VALIDATION, "test": TEST, "train": TRAIN}
_TASKS: dict[str, Form] = {"detect": "box", "pose": "box", "segment": "outline", "obb": "outline"}
LONGEST_BOX = 5  # With a confidence.


def names_classes(path: str) -> bool:
    return _is_yaml(path) or bool(_NAME_LIST.search(path))


def is_for_training(folder: Path, listing: Listing, files: Sequence[str]) -> bool:
    """Whether the folder is a YOLO training set, and not one that is being labelled."""
    has_tree = any("labels" in file.split("/")[:-1] for file in files)
    return has_tree or bool(_yaml_files(folder, listing))


def split_sources(folder: Path, listing: Listing) -> dict[str, str]:
    """The split of each folder, or list of images, that data.yaml names."""
    splits, known = {}, {*listing.sub_folders, *listing.other_files}
    if not (file := next(iter(_yaml_files(folder, listing)), None)):
        return {}
    settings = _settings(folder / file)
    for key, split in _SPLIT_KEYS.items():
        entries = settings.get(key) or []
        listed = entries if isinstance(entries, list) else [entries]
        for entry in (entry for entry in listed if isinstance(entry, str)):
            # It may start with "..", or with the folders of another computer.
            parts = re.findall(r"[^/\\]+", f"{_text(settings, 'path')}/{entry}")
            tails = [posixpath.join(*parts[start:]) for start in range(len(parts))]
            paths = (posixpath.join(top, t) for t in tails for top in (posixpath.dirname(file), ""))
            if path := next((p for p in map(posixpath.normpath, paths) if p in known), None):
                splits[path] = split
            elif split != TEST:
                _LOG.warning("%s: its `%s` is not here: %.200r.", folder / file, key, entry)
    return splits if len(set(splits.values())) > 1 else {}


def _files(folder: Path, listing: Listing) -> list[str]:
    """Finds the label files. An empty file means that its photograph shows no object."""
    if not (texts := formats.with_suffix(listing, ".txt")):
        return []
    stems = {stem_of(path) for path in listing.images}
    paths = [path for path in texts if stem_of(path) in stems]
    sample = paths[:: len(paths) // formats.SAMPLED_FILES + 1]
    return paths if any(mentions(folder / path, _LINE) for path in sample) else []


def _read(folder: Path, listing: Listing, files: list[str]) -> Iterator[Annotated]:
    yaml_files = _yaml_files(folder, listing)
    names_for = _nearest_names(
        folder, [*yaml_files, *filter(_NAME_LIST.search, listing.other_files)]
    )
    form = _form(folder, files, _settings(folder / yaml_files[0]) if yaml_files else {})

    def read(path: Path, file: str) -> Iterator[Annotated]:
        names, boxes = names_for(posixpath.dirname(file)), []
        for row, number, line in _lines(path):
            if names and number not in names:
                raise InputError(f"{path}, line {row}: class {number} has no name.")
            if (box := _box(names.get(number, str(number)), line, form)) is None:
                raise InputError(_faulty_line(path, row))
            boxes.append(box)
            formats.check_count(path, boxes)
        yield Annotated(file, (stem_of(file),), boxes, (1, 1), is_upright=True)

    return formats.each_file(read)(folder, listing, files)


def _lines(path: Path) -> Iterator[tuple[int, int, Line]]:
    """Yields each line's number, its class and its other numbers."""
    _check_size(path, MAX_LABEL_BYTES)
    for row, text in enumerate(read_lines(path), 1):
        try:
            values = formats.finite_numbers(text.split())
        except ValueError as error:
            raise InputError(f"{_faulty_line(path, row)} {first_line(error)}") from error
        if values and (len(values) < 5 or values[0] % 1):
            raise InputError(_faulty_line(path, row))
        if values:
            yield row, int(values[0]), values[1:]


def _faulty_line(path: Path, row: int) -> str:
    return (
        f"{path}, line {row} is not a class's number, and then x, y, width and height, or the "
        "points of an outline, as shares of the photograph."
    )


def _form(folder: Path, files: Sequence[str], settings: dict[str, Any]) -> Form:
    stated = "box" if "kpt_shape" in settings else _TASKS.get(_text(settings, "task"))
    if stated == "box":
        return stated
    lines = (line for file in files for *_, line in _lines(folder / file))
    long_lines = list(itertools.islice((x for x in lines if len(x) > LONGEST_BOX), _LINES_WEIGHED))
    form = form_of(long_lines)
    if form and not (stated and form == "box"):
        return form
    if stated:
        return stated
    raise InputError(
        f"{folder}: YOLO's lines have {len(long_lines[0])} numbers after the class. They could be "
        "an outline, or a box and then keypoints or a track. Put `task: segment` for outlines, "
        "or `task: detect` for boxes, in a data.yaml at the top of the folder."
    )


def _box(label: str, line: Line, form: Form) -> Box | None:
    if form == "box" or len(line) <= LONGEST_BOX:
        x, y, width, height = shares = line[:4]
        points: Line = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        outlines = []
    else:
        count = len(line) - (form == "tracked outline")
        points = shares = line[: count // 2 * 2]
        outlines = [Polygon(np.array(points, np.float32))]
    return Box(label, formats.box_around(points), outlines) if max(map(abs, shares)) < 2 else None


def _nearest_names(folder: Path, files: Sequence[str]) -> Callable[[str], dict[int, str]]:
    """Gives the classes' names for a folder of label files."""
    lists = {file: names for file in files if (names := read_names(folder / file))}
    if not lists:
        _LOG.warning(
            "%s has no names in a data.yaml or classes.txt, so its classes are numbers.", folder
        )

    @functools.cache
    def names_for(subdir: str) -> dict[int, str]:
        def distance(file: str) -> tuple[int, ...]:
            shared = posixpath.commonpath([subdir, posixpath.dirname(file)])
            return -len(shared), *_precedence(file)

        least = min(map(distance, lists), default=None)
        nearest = [file for file in lists if distance(file) == least]
        for other in nearest[1:]:
            if lists[other] != lists[nearest[0]]:
                raise InputError(
                    f"{folder}: {nearest[0]} and {other} name the classes differently. Put the "
                    f"right list, as classes.txt, in {folder / subdir}."
                )
        return lists[nearest[0]] if nearest else {}

    return names_for


def _precedence(file: str) -> tuple[int, ...]:
    return file.count("/"), posixpath.basename(file).lower() not in _USUAL_FILES, not _is_yaml(file)


def read_names(path: Path) -> dict[int, str]:
    if not _is_yaml(path.name):
        return {number: name for number, name in enumerate(read_lines(path)) if name}
    try:
        names = _settings(path).get("names", [])
        numbered = enumerate(names) if isinstance(names, list) else names.items()
        return {int(number): formats.label_of(name) for number, name in numbered}
    except (AttributeError, ValueError) as error:
        raise InputError(f"{path} has no readable list of `names`: {first_line(error)}") from error


def _yaml_files(folder: Path, listing: Listing) -> list[str]:
    """The likeliest first."""
    return [
        file
        for file in sorted(filter(_is_yaml, listing.other_files), key=_precedence)
        if has_names(folder / file)
    ]


def has_names(yaml_file: Path) -> bool:
    return yaml_file.name in _USUAL_FILES or mentions(yaml_file, _YAML_SIGNS)


def _settings(path: Path) -> dict[str, Any]:
    import yaml

    _check_size(path, MAX_YAML_BYTES)
    try:
        # This loader makes only text, lists and mappings, so a class named "no" stays a word.
        return dict(yaml.load(as_unicode(path, read_file(path)), yaml.BaseLoader) or {})
    except (yaml.YAMLError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not readable YAML: {first_line(error)}") from error


def _text(settings: dict[str, Any], key: str) -> str:
    return value if isinstance(value := settings.get(key), str) else ""


def _is_yaml(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))


def _check_size(path: Path, limit: int) -> None:
    if size_of(path) > limit:
        raise InputError(f"{path} is too large: it may have {limit:,} bytes.")


YOLO = formats.Format("YOLO", _files, _read)
