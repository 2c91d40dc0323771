"""Tables as CSV and Markdown files."""

import hashlib
import itertools
import logging
import os
import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from input_pipelines.tables.writing import to_csv
from keras_attr import atomic

Rows = list[list[Any]]

_LOG = logging.getLogger(__name__)
_CHECKSUMS = ".keras-attr-tables"


def write_table(rows: Rows, folder: Path, name: str) -> None:
    write_result(folder / f"{name}.csv", to_csv(rows).encode())
    write_result(folder / f"{name}.md", markdown(rows).encode())


def write_result(path: Path, content: bytes) -> None:
    """Replaces only a file whose checksum it recorded. Beside any other, it takes a number."""
    record = path.with_name(_CHECKSUMS)
    written = record.read_bytes().split() if record.exists() else []
    written.append(_checksum(path, content))
    for number in itertools.count(1):
        free = path if number == 1 else path.with_stem(f"{path.stem}-{number}")
        if not os.path.lexists(free):
            break
        if free.is_file() and _checksum(path, free.read_bytes()) in written:
            break
    if free != path:
        _LOG.warning("%s may be your own file, so it is kept. The result is in %s.", path, free)
    # The record comes first, so that an interrupted write leaves no table that it lacks.
    atomic.write_bytes(record, b"\n".join(dict.fromkeys(written)))
    atomic.write_bytes(free, content)


def _checksum(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(os.fsencode(path.name) + content).hexdigest().encode()


def markdown(rows: Rows) -> str:
    def text(cell: object) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", " ".join(str(cell).split()))

    lines = [[text(cell) for cell in row] for row in rows]
    lines.insert(1, ["---"] * len(rows[0]))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def mean_and_spread(scores: Sequence[float], decimals: int = 1) -> str:
    """The spread is the standard deviation. No scores give an empty cell."""
    spread = f" ± {statistics.stdev(scores):.{decimals}f}" if len(scores) > 1 else ""
    return f"{statistics.mean(scores):.{decimals}f}{spread}" if scores else ""
