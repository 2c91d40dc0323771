"""What a run is told, so that it makes a model of one question in `labels.csv`."""

from pathlib import Path
from typing import Any

from input_pipelines.folders.unpacking import answers_file
from keras_attr.errors import InputError
from keras_attr.kinds.defects.names import is_good_name
from keras_attr.kinds.numbers.fit import FEWEST_GROUPS
from train.curation.sheet import CLASSES, DEFECTS, NUMBERS, TAGS, Sheet

_TASKS = {TAGS: "transfer", CLASSES: "fsl", NUMBERS: "numbers", DEFECTS: "defects"}
_NEEDS = {
    TAGS: "A model needs a tag.",
    CLASSES: "A model needs two classes.",
    NUMBERS: f"A model needs {FEWEST_GROUPS} images with numbers that are not all the same.",
    DEFECTS: "A model needs good images to learn from. About 20 are enough.",
}


def exported_columns(sheet: Sheet, question: str) -> list[str]:
    """Returns the columns to train on. For classes, those are all that have two classes."""
    kind, members = sheet.kind_of(question), sheet.members(question)
    if kind == TAGS:
        return [tag for tag, images in members.items() if images]
    if kind == NUMBERS:
        return [question] * (len(members) > 1 and sum(map(len, members.values())) >= FEWEST_GROUPS)
    if kind == DEFECTS:
        return [question] * any(map(is_good_name, members))
    return [n for n in sheet.classes if n not in sheet.kinds and len(sheet.members(n)) > 1]


def why_no_export(sheet: Sheet, question: str) -> str:
    return "" if exported_columns(sheet, question) else _NEEDS[sheet.kind_of(question)]


def run_arguments(folder: Path, sheet: Sheet, question: str) -> dict[str, Any]:
    """Returns the arguments of `train.api.train`, which ignore sub-folders and absent images."""
    if reason := why_no_export(sheet, question):
        raise InputError(reason)
    kind, columns = sheet.kind_of(question), exported_columns(sheet, question)
    return {
        "task": "columns" if kind == CLASSES and len(columns) > 1 else _TASKS[kind],
        "dataset": str(folder),
        "labels": str(answers_file(folder)),
        "label_column": columns,
        "allow_missing": True,
    }
