"""Finds the image that a table's row means."""

import collections
import functools
import posixpath
import re
from collections.abc import Iterable, Sequence

from input_pipelines.image_files import unpacked_path
from input_pipelines.tables import label_studio
from input_pipelines.tables.table import Table
from keras_attr.errors import InputError, first_few
from keras_attr.names import name_key

ABSENT = -1


class ImageNames:
    """Looks images up by names that may lack a suffix, or have fewer or other folders."""

    def __init__(self, names: Iterable[str], left_out: Sequence[str] = ()):
        """A row for an image that was `left_out` finds nothing, and is no mistake."""
        self.names = list(names)
        self._left_out = ImageNames(left_out) if left_out else None
        self._exact = {name: row for row, name in enumerate(self.names)}
        self._keys = [_path_key(name) for name in self.names]
        self._by_tail = collections.defaultdict(list)
        self._by_stem = collections.defaultdict(list)
        for row, key in enumerate(self._keys):
            for tail in _tails(key):
                self._by_tail[tail].append(row)
                self._by_stem[posixpath.splitext(tail)[0]].append(row)
            # A spreadsheet turns 007 into 7.
            stem = posixpath.splitext(posixpath.basename(key))[0]
            if stem.isdecimal():
                self._by_stem[f"/{stem.lstrip('0')}"].append(row)

    def knows(self, name: str) -> bool:
        return bool(self.candidates(name))

    def candidates(self, name: str, subdirs: Sequence[str] = ()) -> list[int]:
        """The rows that `name` may mean. `subdirs` are the folders that it should lie in."""
        paths = label_studio.paths_in(name)
        for path in (name, *paths):
            if found := self._of_path(path, subdirs):
                return found
        if not paths:
            return []
        # Uploads have no folders, and a server's folders mean nothing if ours are all one.
        file_name = posixpath.basename(paths[-1])
        if file_name != paths[-1] and not self._is_flat:
            return []
        found = self._by_uploaded_name.get(name_key(label_studio.as_uploaded(file_name)), [])
        starts = tuple(f"{_path_key(subdir)}/" for subdir in subdirs) or ""
        return [row for row in found if self._keys[row].startswith(starts)]

    @functools.cached_property
    def _is_flat(self) -> bool:
        return len({posixpath.dirname(key) for key in self._keys}) == 1

    @functools.cached_property
    def _by_uploaded_name(self) -> dict[str, list[int]]:
        rows = collections.defaultdict(list)
        for row, key in enumerate(self._keys):
            rows[label_studio.as_uploaded(posixpath.basename(key))].append(row)
        return rows

    def _of_path(self, name: str, subdirs: Sequence[str]) -> list[int]:
        for path in [f"{subdir}/{name}" for subdir in subdirs] or [name]:
            if path in self._exact:
                return [self._exact[path]]
        key, starts = _path_key(name), tuple(f"{_path_key(subdir)}/" for subdir in subdirs)
        whole = {key, *(start + key for start in starts)}
        found = self._by_tail.get(key) or self._by_stem.get(key) or []
        if not found and (number := re.fullmatch(r"0*(\d*)(\.0)?", key)):
            found = self._by_stem.get(f"/{number[1]}", [])
        for tail in () if found else _tails(key)[1:]:
            # Only an image's whole path counts here: dog/1.jpg must not find cat/1.jpg.
            whole = {tail, *(start + tail for start in starts)}
            if found := [row for row in self._by_tail.get(tail, []) if self._keys[row] in whole]:
                break
        if starts:
            found = [row for row in found if self._keys[row].startswith(starts)]
        return [row for row in found if self._keys[row] in whole] or found

    def rows_of(self, table: Table, subdirs: Sequence[Sequence[str]] = ()) -> list[int]:
        """Returns each row's image, or ABSENT. `subdirs` has an entry for each row."""
        rows = []
        for entry, name in enumerate(table.keys):
            found = self.candidates(name, subdirs[entry] if subdirs else ())
            if len(found) > 1:
                raise InputError(
                    f"{table.where(entry)}: {name!r} could be "
                    f"{first_few(sorted(self.names[row] for row in found), 3)}. "
                    "Write the folder and the suffix too."
                )
            rows.append(found[0] if found else ABSENT)
        return rows

    def absent(self, table: Table, rows: Sequence[int], allow_missing: bool) -> list[str]:
        """The names that found no image, which are an error unless they are allowed."""
        lacking = [entry for entry, row in enumerate(rows) if row == ABSENT]
        if self._left_out:
            lacking = [entry for entry in lacking if not self._left_out.knows(table.keys[entry])]
        names = list(dict.fromkeys(table.keys[entry] for entry in lacking))
        if lacking and (not allow_missing or len(lacking) == len(rows)):
            raise InputError(
                f"{table.where(lacking[0])}: {len(names):,} of the listed images cannot be found: "
                f"{first_few(names)}. The images have names like {self.names[0]!r}."
                + (" --allow-missing goes on with the rest." if len(lacking) < len(rows) else "")
            )
        return names


def _path_key(name: str) -> str:
    return name_key(unpacked_path(posixpath.normpath(name.replace("\\", "/")))).lstrip("/")


def _tails(path: str) -> list[str]:
    """Returns a/b/c, b/c and c for the path a/b/c."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
