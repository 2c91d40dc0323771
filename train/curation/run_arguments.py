"""What a run is told, so that it makes a model of one question in `labels.csv`."""

from pathlib import Path
from typing import Any

from input_pipelines.folders.unpacking import answers_file
from keras_attr.errors import InputError
from train.curation.sheet import TAGS, YES, Sheet


def exported_columns(sheet: Sheet, question: str) -> list[str]:
    """Returns the columns to train on: the tags in use, or all that have two classes."""
    if question == TAGS:
        return [tag for tag, column in sheet.tags.items() if YES in column.values()]
    return [name for name in sheet.classes if len(sheet.members(name)) > 1]


def run_arguments(folder: Path, sheet: Sheet, question: str) -> dict[str, Any]:
    """Returns the arguments of `train.api.train`, which ignore sub-folders and absent images."""
    columns = exported_columns(sheet, question)
    if not columns:
        raise InputError("A model needs two classes, or a tag.")
    return {
        "task": "transfer" if question == TAGS else "fsl" if len(columns) == 1 else "columns",
        "dataset": str(folder),
        "labels": str(answers_file(folder)),
        "label_column": columns,
        "allow_missing": True,
    }
