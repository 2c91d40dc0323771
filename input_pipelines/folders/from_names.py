"""Reads each image's class or number from the name of its file or folder."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from input_pipelines.image_files import stem_of
from input_pipelines.tables import numbers
from keras_attr.core.groups import original_of
from keras_attr.core.labels import Labels
from keras_attr.errors import InputError, first_few
from keras_attr.names import name_key

_LOG = logging.getLogger(__name__)

_FORMER_SUFFIX = re.compile(r"[_-](jpe?g|png|webp|bmp|gif|tiff?)$", re.IGNORECASE)
_COPY = re.compile(r"([\s_-]+copy( \d+)?)?( ?\(\d+\))?$", re.IGNORECASE)
# Tried in this order. Each captures the class.
_PATTERNS = [
    re.compile(r"(.+?)[\s_.-]+\d+(?:[\s_.-].*)?|(.*?[^\d\s_.-])\d+"),  # cat_12_left, b52_3, cat12
    re.compile(r"(?:\d+[\s_.-]+)+(.*?)(?:[\s_.-]+\d+)?"),  # 012_cat
    re.compile(r"(.+)[\s_.-][^\s_.-]+"),  # grade_2_012, cat_f3a9
]


_NAME = "value"
# A hyphen after a letter or a digit only separates.
_NUMBER = re.compile(r"(?:(?<![^\s_])-)?\d+(?:[.,]\d+)?")


def classes_in_names(paths: Sequence[str]) -> list[str | None]:
    """Finds each file's class, by the first pattern under which classes recur and differ."""
    stems = [_FORMER_SUFFIX.sub("", original_of(path) or stem_of(path)) for path in paths]
    # Windows numbers a renamed batch as "cat (1)", and also marks a copy in that way.
    if 2 * sum(stem.endswith(")") for stem in stems) > len(stems):
        stems = [re.sub(r" ?\((\d+)\)$", r" \1", stem) for stem in stems]
    stems = [_COPY.sub("", stem, count=1) for stem in stems]
    candidates = [[_captured(pattern, stem) for stem in stems] for pattern in _PATTERNS]
    for classes in candidates:
        found = [name_key(name) for name in classes if name]
        if 2 * len(found) > len(stems) and 2 <= len(set(found)) <= len(found) / 2:
            return classes
    return candidates[0]


def _captured(pattern: re.Pattern[str], stem: str) -> str | None:
    match = pattern.fullmatch(stem)
    return next(filter(None, match.groups()), None) if match else None


def numbers_in_folders(folder: Path, classes: Labels) -> Labels:
    """Reads numbers from the names of class folders, such as 1, 2 and 3.5, or 50g and 75g."""
    values, units = {}, set()
    for name in classes.names:
        measure = numbers.measure(name)
        if not measure or not _NUMBER.fullmatch(measure.digits):
            raise InputError(
                f"{folder}: the folder {name!r} is not a number. Name each folder by its images' "
                "number, or give a table with --labels TABLE."
            )
        values[name] = _value(folder, name)
        units |= {measure.unit} if values[name] else set()
    if len(units) > 1:
        raise InputError(f"{folder}: its folders have different units: {first_few(classes.names)}.")
    return Labels.of_numbers([values.get(name or "") for name in classes.class_of_each()], _NAME)


def numbers_in_names(folder: Path, paths: Sequence[str]) -> Labels:
    """Reads numbers from names such as 3.5.jpg, 3.5_001.jpg and apple7_244.5g.jpg."""
    stems = [original_of(path) or stem_of(path) for path in paths]
    found = [_NUMBER.findall(stem) for stem in stems]
    places = list(zip(*filter(None, found), strict=False))
    fractions = [n for n, texts in enumerate(places) if not all(map(_is_whole, texts))]
    possible = fractions or [n for n, texts in enumerate(places) if not _counts_files(texts)]
    # Of several numbers, it is the one that starts the name.
    leads = all(_NUMBER.match(stem) for stem, texts in zip(stems, found, strict=True) if texts)
    if len(possible) != 1 and not (leads and 0 in possible):
        raise InputError(
            f"--labels-from-names expects a number in each name, as in 3.5_001.jpg, and cannot "
            f"tell it in {first_few(paths, 3)}. Give a table with --labels TABLE."
        )
    values = [_value(folder, texts[possible[0]]) if texts else None for texts in found]
    examples = (f"{p} is {v:g}" for p, v in zip(paths, values, strict=True) if v is not None)
    _LOG.info("%s: by their names, %s.", folder, first_few(examples, 3))
    return Labels.of_numbers(values, _NAME)


def _is_whole(text: str) -> bool:
    return text.removeprefix("-").isdecimal()


def _counts_files(texts: Sequence[str]) -> bool:
    """Whether the numbers only count the files, as in 001 and 002, or IMG_4711 and IMG_4715."""
    values = set(map(int, texts))
    is_padded = any(re.match(r"0\d", text) for text in texts)
    is_dense = max(values) - min(values) < 1.5 * len(values)
    return len(values) == len(texts) and (is_padded or is_dense)


def _value(folder: Path, text: str) -> float:
    measure = numbers.measure(text)
    assert measure
    if re.search(r"[1-9]\d*,\d{3}(?!\d)", text):
        raise InputError(
            f"{folder}: is the comma in {text!r} a decimal mark? Use a point, or none."
        )
    return float(measure.digits) / (100 if measure.unit == "%" else 1)
