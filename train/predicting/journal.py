"""Records which files `--watch` has answered, in step with the output.

A batch's files and its rows are committed to SQLite together, and only then are the rows appended.
After a kill, the output lacks at most the end of the last batch, which the next start appends. So
no row is lost or repeated, and nothing in the output is ever cut or written over.
"""

import contextlib
import json
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from keras_attr.errors import InputError
from train.commands.console import RunFailed
from train.predicting.output import check_unused, encoded, print_now

_TABLES = """
CREATE TABLE IF NOT EXISTS answered (path BLOB PRIMARY KEY, stamp TEXT, digest TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS last_batch (settings TEXT, start INTEGER, text BLOB);
"""


class Entry(NamedTuple):
    path: str
    stamp: str
    digest: str


class Journal:
    """For standard output. It is a temporary file, since what was printed cannot be checked."""

    def __init__(self, header: str) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(_TABLES)
        print_now(header)

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM answered").fetchone()[0])

    def find(self, path: str) -> Entry | None:
        query = "SELECT stamp, digest FROM answered WHERE path = ?"
        row = self._db.execute(query, (os.fsencode(path),)).fetchone()
        return row and Entry(path, *row)

    def write(self, entries: Iterable[Entry], rows: str) -> None:
        with self._db:
            self._add(entries)
        print_now(rows)

    def close(self) -> None:
        self._db.close()

    def _add(self, entries: Iterable[Entry]) -> None:
        rows = ((os.fsencode(path), stamp, digest) for path, stamp, digest in entries)
        self._db.executemany("INSERT OR REPLACE INTO answered VALUES (?, ?, ?)", rows)


class FileJournal(Journal):
    """For a file, beside which it lies. A later start must have the same `settings`.

    With `may_append`, the file may hold something else already, as after the shell's `>>`.
    """

    def __init__(
        self, output: Path, header: str, settings: Mapping[str, object], may_append: bool = False
    ) -> None:
        self._output, self._path = output, output.with_name(f".{output.name}.journal")
        self._settings = json.dumps(settings)
        if not (may_append or self._path.exists()):
            check_unused(output)
        output.parent.mkdir(parents=True, exist_ok=True)
        with self._explaining_errors():
            self._db = sqlite3.connect(self._path, timeout=0)
            try:
                # The lock keeps a second watcher out, and lets WAL work on a network drive.
                pragmas = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                self._db.executescript(f"{pragmas} PRAGMA synchronous = FULL; {_TABLES}")
                self._resume(header, may_append)
            except BaseException:
                self._db.close()
                raise

    def write(self, entries: Iterable[Entry], rows: str) -> None:
        if self._size() != self._end:
            raise RunFailed(f"{self._output} was changed or moved while rows were added to it.")
        text = encoded(rows)
        with self._explaining_errors(), self._db:
            self._add(entries)
            if text:
                self._db.execute("UPDATE last_batch SET start = ?, text = ?", (self._end, text))
        self._append(text)

    def _resume(self, header: str, may_append: bool) -> None:
        self._end = self._size()
        last = self._db.execute("SELECT settings, start, text FROM last_batch").fetchone()
        if not last or not self._end:  # An output that was emptied or removed starts over.
            if not may_append:
                check_unused(self._output)
            last = (self._settings, self._end, encoded(header))
            with self._db:
                self._db.execute("DELETE FROM answered")
                self._db.execute("DELETE FROM last_batch")
                self._db.execute("INSERT INTO last_batch VALUES (?, ?, ?)", last)
        settings, start, text = last
        for name, value in json.loads(self._settings).items():
            if json.loads(settings).get(name) != value:
                raise InputError(
                    f"{self._output} was begun with another {name}. Repeat that command, or write "
                    "to another file."
                )
        with self._output.open("a+b") as file:
            file.seek(start)
            written = file.read(len(text) + 1)
        if self._end < start or not text.startswith(written):
            raise InputError(
                f"{self._output} has changed since its last row was written, so it cannot be "
                "continued. Write to another file, which answers every image again."
            )
        self._append(text[len(written) :])

    def _append(self, text: bytes) -> None:
        if not text:
            return
        with self._output.open("ab") as file:
            file.write(text)
            file.flush()
            # The next batch replaces this one in the journal, so a power cut must not take it.
            os.fsync(file.fileno())
        self._end += len(text)

    def _size(self) -> int:
        return self._output.stat().st_size if self._output.exists() else 0

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise InputError(f"Another predict is writing to {self._output}.") from error
            raise RunFailed(
                f"{self._path}, which lists the answered files, cannot be used: {error}."
            ) from error
