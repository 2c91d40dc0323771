"""Writes tables in which users' text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_csv(rows: Iterable[Sequence[object]]) -> str:
    """Writes CSV, with an apostrophe before text that a spreadsheet would run as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [
            f"'{c}" if isinstance(c, str) and c.lstrip("'").startswith(_FORMULA_STARTS) else c
            for c in row
        ]
        for row in rows
    )
    return text.getvalue()


def unescaped(name: str) -> str:
    """Undoes what `to_csv` does to a formula."""
    guarded = name.startswith("'") and name.lstrip("'").startswith(_FORMULA_STARTS)
    return name[1:] if guarded else name
