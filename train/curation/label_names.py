"""Checks what a person types, so that a run reads it back as it was meant."""

import re
import unicodedata
from collections.abc import Callable, Collection
from pathlib import Path

from input_pipelines.tables import cells
from input_pipelines.tables.group_columns import holds_identifiers
from input_pipelines.tables.table import Table
from keras_attr.errors import InputError
from keras_attr.kinds.defects.head import DEFECT, GOOD
from keras_attr.kinds.defects.names import label_for
from keras_attr.names import name_key
from train.curation.sheet import DEFECTS, NUMBER, NUMBERS

_MOST_LETTERS, _MOST_DIGITS = 100, 15


def checked_name(label: str) -> str:
    """Refuses a name that a run would not read back as this one class."""
    label = unicodedata.normalize("NFC", " ".join(label.split()))
    if cells.is_blank(label):
        raise InputError(f"A table reads {label!r} as no label. Choose another name.")
    if re.fullmatch(r"#[A-Z/0]+[!?]", label):
        raise InputError(f"A table reads {label!r} as a formula's error. Choose another name.")
    has_controls = any(unicodedata.category(letter) in ("Cc", "Cs") for letter in label)
    if len(label) > _MOST_LETTERS or has_controls or set(label) & set(";|"):
        raise InputError(f"A name has at most {_MOST_LETTERS} letters, and no ; or |.")
    return label


def check_heading_of_numbers(name: str) -> None:
    sample = ["2.5", "3.5", "2.5", "4.5"]
    if holds_identifiers(Table(Path(), sample, [], {name: sample}, ","), name):
        raise InputError(
            f"A run takes a column named {name!r} for identifiers. Name it for what it measures."
        )


def speller(kind: str, known: Collection[str]) -> Callable[[str], str]:
    """Returns a function that checks a label of that kind, and spells it as it is `known`."""
    if kind == NUMBERS:
        return _checked_number
    spelling = {name_key(label): label for label in known}

    def spell(label: str) -> str:
        label = checked_name(label)
        if kind == DEFECTS and name_key(label) not in spelling:
            _check_kind_of_defect(label)
        return spelling.setdefault(name_key(label), label)

    return spell


def _checked_number(text: str) -> str:
    if not NUMBER.fullmatch(text) or sum(map(str.isdigit, text)) > _MOST_DIGITS:
        raise InputError(
            f"{text!r} is not a number of at most {_MOST_DIGITS} digits, such as 12.5 or -3."
        )
    return text


def _check_kind_of_defect(name: str) -> None:
    if name not in (GOOD, DEFECT) and (meaning := label_for(name)) != name:
        raise InputError(
            f"A run reads {name!r} as {meaning!r}. Choose that answer, or give the defect another "
            "name."
        )
