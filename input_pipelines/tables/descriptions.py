"""A user's table of what each class looks like, in words."""

from pathlib import Path

from input_pipelines.tables.cells import usual_spellings, without_notes_and_ids
from input_pipelines.tables.reading import read_table
from input_pipelines.tables.table import heading_key
from input_pipelines.tables.writing import unescaped
from keras_attr.errors import InputError, first_few
from keras_attr.label_cells import is_blank

_HEADINGS = ("description", "descriptions", "text", "caption", "prompt")


def read_descriptions(path: Path) -> dict[str, list[str]]:
    """Reads each class's descriptions. A class with only a blank one goes by its name."""
    if not path.is_file():
        raise InputError(f"The table {path} does not exist.")
    table = read_table(path, "class")
    columns = [name for name in table.columns if heading_key(name) in _HEADINGS]
    columns = columns or list(without_notes_and_ids(table).columns)
    if len(columns) != 1:
        raise InputError(
            f"{path} needs the columns class and description. "
            f"It has {first_few([table.key_heading, *table.columns], 12)}."
        )
    spelling = usual_spellings(table.keys)
    described: dict[str, list[str]] = {}
    for name, text in zip(table.keys, table.columns[columns[0]], strict=True):
        texts = described.setdefault(spelling[name], [])
        if not is_blank(text):
            texts.append(" ".join(unescaped(text).split()))
    return described
