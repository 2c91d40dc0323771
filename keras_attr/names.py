"""When two names, or two files, count as the same."""

import hashlib
import unicodedata
from collections.abc import Mapping, Sequence


def name_key(name: str) -> str:
    """Equal for names that differ only in case, spacing or Unicode form."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


def content_digest(encoded: bytes) -> str:
    return hashlib.sha256(encoded).hexdigest()[:32]


def printable(text: object) -> str:
    """Escapes control characters, so that a name cannot move the cursor or recolour text."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def column_texts(labels: Sequence[str], columns: Mapping[str, str]) -> dict[str, list[str]]:
    """The `columns` in order, and each label's part in `values`. Labels are "column: value"."""
    if not columns:
        return {}
    return {
        "columns": list(dict.fromkeys(columns[label] for label in labels)),
        "values": [label[len(columns[label]) + 2 :] for label in labels],
    }


def rounded(value: float) -> str:
    """Formats to four significant digits, or as a whole number from 1,000 on."""
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"
