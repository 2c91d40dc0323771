"""Tables as CSV and Markdown files."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from input_pipelines.tables.writing import to_csv
from keras_attr import atomic

Rows = list[list[Any]]


def write_table(rows: Rows, folder: Path, name: str) -> None:
    atomic.write_bytes(folder / f"{name}.csv", to_csv(rows).encode())
    atomic.write_bytes(folder / f"{name}.md", markdown(rows).encode())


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
