"""Vertex AI's import files: a table without a header, or JSON Lines."""

import json
import logging
import re
from pathlib import Path
from typing import Any

from input_pipelines.splits import SPELLINGS
from keras_attr.errors import InputError, first_few
from keras_attr.names import printable

_LOG = logging.getLogger(__name__)

_USES = {*SPELLINGS, "unassigned"}
_ADDRESS = "imageGcsUri"
_USE_LABEL = "aiplatform.googleapis.com/ml_use"
_NUMBER = re.compile(r"[01]?\.\d+|[01]\.?")

Record = dict[str, object]


def is_import_table(rows: list[list[str]]) -> bool:
    """Whether the first full row is no header, but has an address, or a split and a file."""
    for row in rows:
        cells = [cell.strip() for cell in row if cell.strip()]
        if any(cell.lower().startswith("gs://") for cell in cells[:2]):
            return True
        if len(set(cells)) > 1:
            return cells[0].lower() in _USES and bool(re.search(r"\.[a-zA-Z]{3,4}$", cells[1]))
    return False


def records_of_rows(path: Path, rows: list[list[str]]) -> list[Record]:
    """Rows are `[split,] address, label, label, …`. Any other, such as a title, is empty."""
    records: list[Record] = []
    for line, row in enumerate(rows, 1):
        cells = [cell.strip() for cell in row if cell.strip()]
        use = cells.pop(0) if cells and cells[0].lower() in _USES else ""
        if (
            not cells
            or cells[0].startswith("```")
            or (not any(records) and not is_import_table([row]))
        ):
            records.append({})
        elif len(cells) > 1 and cells[1].lower().startswith("gs://"):
            raise InputError(
                f"{path}, row {line}: {cells[0]!r} is not training, validation or test."
            )
        elif len(cells) in (6, 10) and all(map(_NUMBER.fullmatch, cells[2:])):
            raise _boxes_refused(path)
        else:
            records.append({"image": cells[0], "split": use, "label": cells[1:]})
    _warn_of_other_columns(path, records)
    return _with_all_labels(records)


def is_import_lines(records: list[Record]) -> bool:
    return any(_ADDRESS in record for record in records)


def records_of_lines(path: Path, lines: list[dict[str, Any]]) -> list[Record]:
    records: list[Record] = []
    for number, line in enumerate(lines, 1):
        if line.get("boundingBoxAnnotations"):
            raise _boxes_refused(path)
        try:
            given = [
                line.get("classificationAnnotation"),
                *line.get("classificationAnnotations", ()),
            ]
            names = [entry["displayName"] for entry in given if entry]
            labels = [str(name) for name in names if name is not None]
            use = str(line.get("dataItemResourceLabels", {}).get(_USE_LABEL, ""))
            records.append(line and {"image": str(line[_ADDRESS]), "split": use, "label": labels})
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{path}, row {number} is not as Vertex AI writes it.") from error
    return _with_all_labels(records)


def _warn_of_other_columns(path: Path, records: list[Any]) -> None:
    """Warns if the last column seems to hold no tags, because its values appear nowhere else."""
    rows = [record["label"] for record in records if record]
    if len(set(map(len, rows))) != 1 or len(rows[0]) < 2:
        return
    *earlier, last = map(set, zip(*rows, strict=True))
    if not last & set().union(*earlier):
        _LOG.warning(
            "%s has no header, so its last column (%s) is read as more labels. If it holds "
            "something else, delete it.",
            *(path, printable(first_few(sorted(last), 3))),
        )


def _with_all_labels(records: list[Any]) -> list[Record]:
    """Gives each address the labels of all its rows, or "?" if it has none."""
    labels: dict[str, dict[str, None]] = {}
    for record in filter(None, records):
        labels.setdefault(record["image"], {}).update(dict.fromkeys(record["label"]))
    has_tags = any(len(tags) > 1 for tags in labels.values())
    for record in filter(None, records):
        tags = list(labels[record["image"]])
        record["label"] = json.dumps(tags) if tags and has_tags else next(iter(tags), "?")
        record["split"] = "" if record["split"].lower() == "unassigned" else record["split"]
    return records


def _boxes_refused(path: Path) -> InputError:
    return InputError(
        f"{path} holds Vertex AI's boxes. Boxes are read as PASCAL VOC, COCO, YOLO or CVAT."
    )
