"""Lists and reads the members of a zip or a tar, as if it were the folder that it unpacks to."""

import bz2
import contextlib
import gzip
import lzma
import posixpath
import re
import stat
import struct
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from input_pipelines.image_files import is_clutter
from input_pipelines.packed.spool import SPOOL, Span, SpanReader
from keras_attr.errors import InputError, first_line
from keras_attr.preprocessing.files import SUFFIXES as IMAGE_SUFFIXES

MAX_MEMBERS = 500_000
MAX_FOLDER_DEPTH = 32
MAX_NESTING = 2  # An archive of archives.
MAX_INDEX_BYTES = 128 * 2**20
# Photographs hardly shrink, so an archive that grows this much, and past that size, is a bomb.
MAX_GROWTH, ANY_GROWTH_UP_TO = 100, 2**30

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZ": bz2, b"\xfd7": lzma}
_ENCRYPTED, _NAMED_IN_UTF_8 = 0x1, 0x800
_ZIP_ENTRY = b"PK\1\2"
_CHUNK = 2**20
_DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, struct.error),
    *(EOFError, NotImplementedError, UnicodeError, OverflowError, RecursionError, OSError),
)


class Archive:
    """A zip or a tar. `names` are relative to its top, or to a folder that wraps it all."""

    def __init__(self, path: Path, span: Span, outer: "Archive | None" = None) -> None:
        self._path, self._lock = path, threading.Lock()
        # Archives within another share its limits, or they would multiply them.
        self._top: Archive = outer._top if outer else self
        self._nesting: int = outer._nesting + 1 if outer else 1
        self._room, self._count = max(MAX_GROWTH * span.size, ANY_GROWTH_UP_TO), 0
        if self._nesting > MAX_NESTING:
            raise InputError(f"{path} lies within {MAX_NESTING} other archives. Unpack them.")
        self.links: list[str] = []
        self.outside: list[str] = []
        self._spooled: dict[str, Span] = {}
        with self._refusing_damage():
            members = self._of_zip(span) if path.suffix.lower() == ".zip" else self._of_tar(span)
            self._members = self._by_plain_name(members)

    @property
    def names(self) -> list[str]:
        return sorted(self._members)

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def size_of(self, name: str) -> int:
        member = self._members[name]
        return member.size if isinstance(member, Span) else member.file_size

    def read(self, name: str) -> bytes:
        member = self._members[name]
        return member.read() if isinstance(member, Span) else b"".join(self._chunks(member))

    def span_of(self, name: str) -> Span:
        """Returns a member's bytes for random access, and unpacks them first if it must."""
        member = self._members[name]
        if isinstance(member, Span):
            return member
        if name not in self._spooled:
            self._spooled[name] = SPOOL.add_stream(self._chunks(member))
        return self._spooled[name]

    def _chunks(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        # In chunks, zipfile stops at the size that was declared, and so counted.
        with self._lock, self._refusing_damage(), self._zip.open(member) as file:
            yield from iter(lambda: file.read(_CHUNK), b"")

    def _of_zip(self, span: Span) -> Iterator[tuple[str, Span | zipfile.ZipInfo]]:
        reader = _IndexReader(span, self._path)
        self._zip = zipfile.ZipFile(reader)
        reader.is_index = False
        members = [member for member in self._zip.infolist() if member.filename[-1:] not in "/\\"]
        self._spend(len(members), sum(member.file_size for member in members))
        for name, member in zip(_zip_names(members), members, strict=True):
            if member.flag_bits & _ENCRYPTED:
                raise InputError(f"{self._path} has a password. Unpack it, and give the folder.")
            # zipfile cannot bound what the other methods unpack to.
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise InputError(
                    f"{self._path} is compressed by another method than the usual Deflate. Unpack "
                    "it, and give the folder."
                )
            if stat.S_ISLNK(member.external_attr >> 16):
                self.links.append(name)
            else:
                yield name, member

    def _of_tar(self, span: Span) -> Iterator[tuple[str, Span | zipfile.ZipInfo]]:
        is_plain = span.part(257, 5).read() == b"ustar"
        if not is_plain and (unpacker := _UNPACKERS.get(span.part(0, 2).read())):
            span = SPOOL.add_stream(self._counted(unpacker.open(span.open())))
        found: dict[str, Span] = {}
        with tarfile.TarFile(fileobj=_IndexReader(span, self._path)) as tar:
            for member in tar:
                self._spend(1, 0)
                if member.isreg() and not member.issparse():
                    found[member.name] = span.part(member.offset_data, member.size)
                elif member.islnk() and member.linkname in found:
                    found[member.name] = found[member.linkname]
                    self._spend(0, found[member.name].size)
                elif not member.isdir():
                    self.links.append(member.name)
            # tarfile takes a header that is damaged or cut off for the end.
            if span.part(tar.offset, tarfile.BLOCKSIZE).read() != bytes(tarfile.BLOCKSIZE):
                raise EOFError("it ends early")
        return iter(found.items())

    def _counted(self, file: IO[bytes]) -> Iterator[bytes]:
        while chunk := file.read(_CHUNK):
            self._spend(0, len(chunk))
            yield chunk

    def _spend(self, members: int, size: int) -> None:
        top = self._top
        top._count += members
        top._room -= size
        if top._count > MAX_MEMBERS:
            raise InputError(_too_many(top._path))
        if top._room < 0:
            raise InputError(
                f"{top._path} unpacks to over {MAX_GROWTH} times its size, which no archive of "
                "photographs does. If you trust it, unpack it and give the folder."
            )

    def _by_plain_name(
        self, members: Iterator[tuple[str, Span | zipfile.ZipInfo]]
    ) -> dict[str, Span | zipfile.ZipInfo]:
        named = {}
        for name, member in members:
            parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
            if len(parts) > MAX_FOLDER_DEPTH:
                raise InputError(f"{self._path} has folders more than {MAX_FOLDER_DEPTH} deep.")
            if ".." in parts or re.match(r"[A-Za-z]:[/\\]", name):
                self.outside.append(name)
            elif parts and not any(map(is_clutter, parts)):
                named["/".join(parts)] = member
        while wrapper := _wrapper(list(named)):
            named = {name.removeprefix(wrapper): member for name, member in named.items()}
        return named

    @contextlib.contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            if isinstance(error, OSError) and error.errno:
                raise  # The disk's fault, and not the archive's.
            raise InputError(f"{self._path} is damaged: {first_line(error)}") from error


class _IndexReader(SpanReader):
    """Limits the size of the index, which zipfile and tarfile would read whole."""

    def __init__(self, span: Span, path: Path) -> None:
        super().__init__(span)
        self._path, self._left, self.is_index = path, 4 * MAX_INDEX_BYTES, True

    def read(self, size: int = -1) -> bytes:
        if not self.is_index:
            return super().read(size)
        self._left -= max(size, 0)
        if size > MAX_INDEX_BYTES or self._left < 0:
            raise InputError(f"{self._path} has too large a list of contents. Unpack it.")
        content = super().read(size)
        if content.count(_ZIP_ENTRY) > MAX_MEMBERS:
            raise InputError(_too_many(self._path))
        return content


def _too_many(path: Path) -> str:
    return f"{path} holds over {MAX_MEMBERS:,} files. Unpack it, and give the folder."


def _zip_names(members: list[zipfile.ZipInfo]) -> list[str]:
    """Decodes the members' names. Without the UTF-8 flag, their code page must be guessed."""
    names = [member.filename for member in members]
    unsure = {
        number: names[number].encode("cp437")
        for number, member in enumerate(members)
        if not (member.flag_bits & _NAMED_IN_UTF_8 or names[number].isascii())
    }
    if unsure:
        import chardet

        parts = dict.fromkeys(part for name in unsure.values() for part in name.split(b"/"))
        words = b" ".join(part for part in parts if not part.isascii())
        eras = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.DOS
        encoding = chardet.detect(words, encoding_era=eras, prefer_superset=True)["encoding"]
        for number, name in unsure.items():
            names[number] = name.decode(encoding or "cp437", "replace")
    return names


def _wrapper(names: list[str]) -> str | None:
    """Returns the only top folder, unless it holds only images and so may be a class."""
    tops = {name[: name.find("/") + 1] for name in names}
    if len(tops) != 1 or not (top := tops.pop()):
        return None
    is_class = all(
        name.count("/") == 1 and posixpath.splitext(name)[1].lower() in IMAGE_SUFFIXES
        for name in names
    )
    return None if is_class else top
