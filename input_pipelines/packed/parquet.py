"""Parquet files as Hugging Face's `datasets` writes them: images in a column, names in metadata."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from input_pipelines.packed.archives import ANY_GROWTH_UP_TO, MAX_GROWTH
from input_pipelines.packed.files import keep_piece, span_of
from keras_attr.errors import InputError, first_line

MAX_ROWS = 500_000
MAX_COLUMNS = 2_000
MAX_GROUP_BYTES = 2 * 2**30
MAX_TEXT_BYTES = 256 * 2**20
_IMAGES_AT_ONCE, _ROWS_AT_ONCE = 4, 64


def images_in(folder: Path, path: str) -> list[str]:
    """Stores the file's images and returns their paths. A table of file names has none."""
    paths, room = list[str](), max(MAX_GROWTH * span_of(folder / path).size, ANY_GROWTH_UP_TO)
    with _opened(folder / path) as file:
        if (column := _image_column(file)) is None:
            return []
        for row, cell in enumerate(_cells(file, column)):
            if image := (cell or {}).get("bytes"):
                if (room := room - len(image)) < 0:
                    raise InputError(
                        f"{folder / path} unpacks to over {MAX_GROWTH} times its size."
                    )
                paths.append(keep_piece(folder, path, f"row={row}", image))
    return paths


def records_in(path: Path) -> tuple[list[dict[str, object]], list[str]]:
    """Returns a record for each row, with classes by name, and the declared class columns."""
    with _opened(path) as file:
        schema, images = file.schema_arrow, _image_column(file)
        names = _class_names(schema)
        columns = [field.name for field in schema if _is_plain(field.type)]
        records, size = [], 0
        for batch in file.iter_batches(_ROWS_AT_ONCE, columns=columns, use_threads=False):
            if (size := size + batch.nbytes) > MAX_TEXT_BYTES:
                raise InputError(f"{path} has over {MAX_TEXT_BYTES:,} bytes beside its images.")
            records += batch.to_pylist()
        for row, record in enumerate(records):
            for column in names.keys() & record.keys():
                record[column] = _named(record[column], names[column], f"{path}, row {row}")
        if images is not None:
            keys = _keys(file, images, path)
            records = [{"image": key} | record for key, record in zip(keys, records, strict=False)]
        return records, [column for column in columns if column in names]


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(
            span_of(path).open(), buffer_size=2**20, pre_buffer=False
        )
        facts = file.metadata
        if facts.num_rows > MAX_ROWS or facts.num_columns > MAX_COLUMNS:
            raise InputError(
                f"{path} is too large: it may have {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns."
            )
        sizes = [facts.row_group(group).total_byte_size for group in range(facts.num_row_groups)]
        if max(sizes, default=0) > MAX_GROUP_BYTES:
            raise InputError(
                f"{path} has a row group of over {MAX_GROUP_BYTES:,} bytes. Write smaller ones."
            )
        yield file
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        if getattr(error, "errno", None):
            raise  # The disk's fault, and not the file's.
        raise InputError(f"{path} is not a readable parquet file: {first_line(error)}") from error


def _image_column(file: Any) -> str | None:
    """Finds the column of images. Of several, it takes `image` or else the first."""
    from pyarrow import types

    found = [
        field.name
        for field in file.schema_arrow
        if types.is_struct(field.type)
        and {part.name: "binary" in str(part.type) for part in field.type}
        == {"bytes": True, "path": False}
    ]
    return "image" if "image" in found else next(iter(found), None)


def _cells(file: Any, column: str) -> Iterator[Any]:
    for batch in file.iter_batches(_IMAGES_AT_ONCE, columns=[column], use_threads=False):
        yield from batch.column(0).to_pylist()


def _keys(file: Any, column: str, path: Path) -> Iterator[str]:
    """Yields each row's image name. An image without bytes is a file beside the table."""
    for row, cell in enumerate(_cells(file, column)):
        is_outside = cell and not cell["bytes"] and cell["path"]
        yield str(cell["path"]) if is_outside else f"{path.name}#row={row}"


def _is_plain(kind: Any) -> bool:
    """Whether the type is text, a number, a flag, or a list of texts or integers."""
    from pyarrow import types

    if types.is_list(kind) or types.is_large_list(kind):
        return types.is_integer(kind.value_type) or "string" in str(kind.value_type)[-6:]
    kind = kind.value_type if types.is_dictionary(kind) else kind
    is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)
    return is_number or types.is_string(kind) or types.is_large_string(kind)


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Reads the class names of each column that holds a `ClassLabel` or a list of them."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        inner = {
            column: feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            for column, feature in features.items()
        }
        return {
            column: list(map(str, feature["names"]))
            for column, feature in inner.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError):
        return {}


def _named(value: Any, names: list[str], place: str) -> Any:
    if isinstance(value, list):
        return [name for item in value if (name := _named(item, names, place))]
    if not isinstance(value, int):
        return value
    if value >= len(names):
        raise InputError(f"{place}: the class is number {value}, and {len(names)} have names.")
    return names[value] if value >= 0 else None  # A hidden test label is −1.
