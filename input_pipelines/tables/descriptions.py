"""A user's table of what each class looks like, in words."""

from pathlib import Path

from input_pipelines.tables.cells import without_asides, without_slips
from input_pipelines.tables.reading import read_table
from input_pipelines.tables.table import heading_key
from input_pipelines.tables.writing import unguarded
from keras_attr.errors import InputError, first_few
from keras_attr.label_cells import is_blank

_HEADINGS = ("description", "descriptions", "text", "caption", "prompt")


def read_descriptions(path: Path) -> dict[str, list[str]]:
    """A class may have several rows. With a blank description, it goes by its name."""
    if not path.is_file():
        raise InputError(f"The table {path} does not exist.")
    table = read_table(path, "class")
    columns = [name for name in table.columns if heading_key(name) in _HEADINGS]
    columns = columns or list(without_asides(table).columns)
    if len(columns) != 1:
        raise InputError(
            f"{path} needs the columns class and description. "
            f"It has {first_few([table.key_heading, *table.columns], 12)}."
        )
    spelling = without_slips(table.keys)
    described: dict[str, list[str]] = {}
    for name, text in zip(table.keys, table.columns[columns[0]], strict=True):
        texts = described.setdefault(spelling[name], [])
        if not is_blank(text):
            texts.append(" ".join(unguarded(text).split()))
    return described
