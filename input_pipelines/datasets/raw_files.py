"""Finds a data set's raw files: unpacked, as archives, or by downloading them."""

import contextlib
import dataclasses
import gzip
import hashlib
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from input_pipelines.datasets.download import DownloadFailed, download, is_error_page
from keras_attr.errors import InputError

_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz")
DAMAGED_ARCHIVE = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError)


@dataclasses.dataclass(frozen=True)
class RawFile:
    folder: str  # Under the data directory.
    filename: str
    url: str | None
    contains: str = ""  # The path that is wanted from an archive, or where else the file may lie.
    sha256: str | None = None
    images_only: bool = False  # A run that allows missing images can do without it.
    reported_dead: bool = False  # Its address is still tried.


class RawFiles:
    """The data directory is only read. Downloads go to the cache, and archives to `scratch`."""

    def __init__(
        self, wanted: Sequence[RawFile], data_dir: Path | None, cache_dir: Path, allow_missing: bool
    ) -> None:
        self._data_dir = data_dir
        self._downloads = cache_dir / "downloads"
        self._found: dict[RawFile, Path] = {}
        absent = []
        for raw in wanted:
            partial = allow_missing and data_dir is not None and (data_dir / raw.folder).is_dir()
            if path := self._find(raw):
                self._found[raw] = path
            elif not (raw.images_only and partial):
                absent.append(raw)
        for number, raw in enumerate(absent):
            self._found[raw] = self._download(raw, self._advice(absent[number:]))

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for folder in sorted({self._folder_of(raw, path) for raw, path in self._found.items()}):
            for parent, _, names in sorted(os.walk(folder, followlinks=True)):
                for file in filter(Path.exists, (Path(parent, name) for name in sorted(names))):
                    status = file.stat()
                    digest.update(repr((str(file), status.st_size, status.st_mtime_ns)).encode())
        return digest.hexdigest()[:16]

    def unpack(self, scratch: Path) -> dict[RawFile, Path]:
        """Unpacks the archives, and returns the wanted path of each file that was found."""
        return {
            raw: self._unpacked(raw, path, scratch) if path.name.endswith(_ARCHIVES) else path
            for raw, path in self._found.items()
        }

    def _folder_of(self, raw: RawFile, path: Path) -> Path:
        if self._data_dir and not path.is_relative_to(self._downloads):
            return self._data_dir / raw.folder
        return self._downloads / raw.folder

    def _find(self, raw: RawFile) -> Path | None:
        cached = self._downloads / raw.folder / raw.filename
        if cached.is_file() and is_error_page(cached):
            cached.unlink()
        for root in filter(None, (self._data_dir, self._downloads)):
            folder = root / raw.folder
            for name in filter(None, (raw.contains, raw.filename)):
                if path := _within(folder, name):
                    return path
        return None

    def _advice(self, absent: Sequence[RawFile]) -> str:
        names: dict[Path, list[str]] = {}
        for raw in absent:
            place = (self._data_dir or Path("<data-dir>")) / raw.folder
            names.setdefault(place, []).append(raw.filename)
        places = "; ".join(f"{', '.join(files)} in {place}" for place, files in names.items())
        return f"Put {places}, packed or unpacked (see --data-dir)."

    def _download(self, raw: RawFile, advice: str) -> Path:
        if raw.url is None:
            raise InputError(f"{raw.filename} has no public download. {advice}")
        target = self._downloads / raw.folder / raw.filename
        unfinished = self._downloads / ".unfinished" / raw.folder / raw.filename
        try:
            download(raw.url, target, raw.sha256, unfinished)
        except DownloadFailed as error:
            dead = "That address is reported dead, so a copy must be found. " * raw.reported_dead
            raise InputError(
                f"Cannot download {raw.filename} from {raw.url}: {error}. {dead}{advice}"
            ) from error
        return target

    def _unpacked(self, raw: RawFile, archive: Path, scratch: Path) -> Path:
        folder = scratch / raw.filename
        try:
            _unpack(archive, folder)
        except DAMAGED_ARCHIVE as error:
            remedy = "Replace it."
            if raw.url and archive.is_relative_to(self._downloads):
                archive.unlink()
                remedy = "The same command downloads it again."
            raise InputError(f"{archive} is damaged or incomplete: {error}. {remedy}") from error
        if path := _within(folder, raw.contains):
            return path
        raise InputError(f"{archive} does not hold {raw.contains}.")


def _within(folder: Path, name: str) -> Path | None:
    """Finds `name` in the folder, or one level down, where unpacking tools often put it."""
    candidates = [folder / name, *sorted(folder.glob(f"*/{name}"))]
    return next((path for path in candidates if path.exists()), None)


def _unpack(archive: Path, folder: Path) -> None:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as packed:
            packed.extractall(folder)
        return
    # Before Python 3.11.4, tarfile has no safe way to extract. So only plain files are written.
    with tarfile.open(archive) as tar:
        for member in tar:
            if Path(member.name).anchor or ".." in Path(member.name).parts:
                raise InputError(f"{archive} holds {member.name!r}, which lies outside it.")
            # A link gives the content that it names, or a KeyError if that is not in the archive.
            with contextlib.suppress(KeyError):
                if content := tar.extractfile(member):
                    (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / member.name).open("wb") as file:
                        shutil.copyfileobj(content, file)
