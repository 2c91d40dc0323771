"""Holds new files back until they are written in full."""

import math
import os
import sqlite3
import stat
import time
from collections.abc import Iterator
from typing import NamedTuple

from keras_attr.preprocessing.metadata import JPEG, PNG, separate

# For how many seconds a file must stay unchanged. Only these formats show where they end.
_REST_IF_MARKED, _REST = 0.5, 2.0
_MARKED = (".jpg", ".jpeg", ".jpe", ".jfif", ".png")
_JPEG_SCAN, _JPEG_END, _PNG_END = b"\xff\xda", b"\xff\xd9", b"IEND\xaeB`\x82"


class Arrival(NamedTuple):
    """A file at rest. With `is_overdue`, it has been given its last chance to change."""

    path: str
    stamp: str
    content: bytes
    problem: str | None
    is_overdue: bool


def stamp_of(path: str | os.PathLike[str]) -> str | None:
    """Returns what differs after a file is written to, or None if there is no such file."""
    try:
        facts = os.stat(path)
    except OSError:
        return None
    # A copy may keep the size and the time of modification, but not the time of change.
    stamp = f"{facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"
    return stamp if stat.S_ISREG(facts.st_mode) else None


def is_cut_short(content: bytes) -> bool:
    """Whether a JPEG or PNG lacks its end. It may still decode, if a copy reserved its space."""
    if content.startswith(PNG):
        return content.rfind(_PNG_END) < 0
    if not content.startswith(JPEG):
        return False
    picture, _ = separate(content)  # A thumbnail in the metadata has an end of its own.
    return not 0 <= picture.find(_JPEG_SCAN) < picture.rfind(_JPEG_END)


class Arrivals:
    """The files that wait for their turn. They are listed on disk, since there may be millions."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._db = sqlite3.connect("")  # A temporary file.
        self._db.executescript(
            """
            CREATE TABLE waiting (path BLOB PRIMARY KEY, stamp TEXT, due REAL, is_overdue INTEGER)
                WITHOUT ROWID;
            CREATE INDEX in_turn ON waiting (due, path);
            """
        )

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM waiting").fetchone()[0])

    def add(self, path: str, stamp: str) -> None:
        """Starts the file's wait, unless it is waiting already and has not changed."""
        rest = _REST_IF_MARKED if path.lower().endswith(_MARKED) else _REST
        self._db.execute(
            """
            INSERT INTO waiting VALUES (?, ?, ?, 0) ON CONFLICT (path) DO UPDATE
            SET stamp = excluded.stamp, due = excluded.due, is_overdue = 0
            WHERE stamp != excluded.stamp
            """,
            # Files that are noticed together take turns by name.
            (os.fsencode(path), stamp, math.ceil(10 * (time.monotonic() + rest)) / 10),
        )

    def try_later(self, arrival: Arrival) -> None:
        """Gives an unreadable file time to change. It then comes once more, as overdue."""
        due = time.monotonic() + self._patience
        row = (os.fsencode(arrival.path), arrival.stamp, due)
        self._db.execute("INSERT OR REPLACE INTO waiting VALUES (?, ?, ?, 1)", row)

    def take(self, most_files: int, most_bytes: int) -> Iterator[Arrival]:
        """Reads the files whose turn it is, and takes them off the list."""
        query = "SELECT path, stamp, is_overdue FROM waiting WHERE due <= ? ORDER BY due, path"
        rows = self._db.execute(f"{query} LIMIT ?", (time.monotonic(), most_files)).fetchall()
        for key, stamp, is_overdue in rows:
            self._db.execute("DELETE FROM waiting WHERE path = ?", (key,))
            path = os.fsdecode(key)
            content, problem = _read(path)
            # Looking after the read shows that the content is that of a file at rest.
            if (now := stamp_of(path)) == stamp:
                yield Arrival(path, stamp, content, problem, bool(is_overdue))
            elif now:
                self.add(path, now)
            if (most_bytes := most_bytes - len(content)) < 0:
                break

    def close(self) -> None:
        self._db.close()


def _read(path: str) -> tuple[bytes, str | None]:
    try:
        with open(path, "rb") as file:
            content = file.read()
    except OSError as error:
        return b"", f"this file cannot be opened ({error.strerror})"
    return content, "this image is cut short" if is_cut_short(content) else None
