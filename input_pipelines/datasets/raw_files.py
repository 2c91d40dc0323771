"""Finds a data set's raw files: unpacked, as archives, or by downloading them."""

import dataclasses
import hashlib
import os
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Sequence
from pathlib import Path

import tensorflow_datasets as tfds

from keras_attr.errors import InputError

_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz")


@dataclasses.dataclass(frozen=True)
class RawFile:
    folder: str  # Under the data directory.
    filename: str
    url: str | None
    contains: str = ""  # The path that is wanted from an archive, or where else the file may lie.
    sha256: str | None = None
    images_only: bool = False  # A run that allows missing images can do without it.


class RawFiles:
    """The data directory is only read. Downloads go to the cache, and archives to `scratch`."""

    def __init__(
        self, wanted: Sequence[RawFile], data_dir: Path | None, cache_dir: Path, allow_missing: bool
    ) -> None:
        self._data_dir = data_dir
        self._downloads = cache_dir / "downloads"
        self._found: dict[RawFile, Path] = {}
        for raw in wanted:
            path = self._find(raw)
            partial = allow_missing and data_dir is not None and (data_dir / raw.folder).is_dir()
            if path or not (raw.images_only and partial):
                self._found[raw] = path or self._download(raw)

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for folder in sorted({self._folder_of(raw, path) for raw, path in self._found.items()}):
            for parent, _, names in sorted(os.walk(folder, followlinks=True)):
                for file in filter(Path.exists, (Path(parent, name) for name in sorted(names))):
                    status = file.stat()
                    digest.update(repr((str(file), status.st_size, status.st_mtime_ns)).encode())
        return digest.hexdigest()[:16]

    def unpack(self, scratch: Path) -> dict[RawFile, Path]:
        """The wanted path of every file that was found."""
        return {
            raw: _unpacked(raw, path, scratch) if path.name.endswith(_ARCHIVES) else path
            for raw, path in self._found.items()
        }

    def _folder_of(self, raw: RawFile, path: Path) -> Path:
        if self._data_dir and not path.is_relative_to(self._downloads):
            return self._data_dir / raw.folder
        return self._downloads / raw.folder

    def _find(self, raw: RawFile) -> Path | None:
        for root in filter(None, (self._data_dir, self._downloads)):
            folder = root / raw.folder
            for name in filter(None, (raw.contains, raw.filename)):
                if path := _within(folder, name):
                    return path
        return None

    def _download(self, raw: RawFile) -> Path:
        place = (self._data_dir or Path("<data-dir>")) / raw.folder
        advice = f"Put {raw.filename} in {place}, as it is or unpacked (see --data-dir)."
        if raw.url is None:
            raise InputError(f"{raw.filename} has no public download. {advice}")
        target = self._downloads / raw.folder / raw.filename
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._downloads) as scratch:
            try:
                path = Path(tfds.download.DownloadManager(download_dir=scratch).download(raw.url))
            except (OSError, tfds.download.DownloadError) as error:
                raise InputError(
                    f"Cannot download {raw.filename} from {raw.url} ({type(error).__name__}). "
                    + advice
                ) from error
            with path.open("rb") as file:
                if raw.sha256 and hashlib.file_digest(file, "sha256").hexdigest() != raw.sha256:
                    raise InputError(f"{raw.url} gave a file with the wrong checksum. {advice}")
            path.replace(target)
        return target


def _within(folder: Path, name: str) -> Path | None:
    """Unpacking tools often add one folder named after the archive."""
    candidates = [folder / name, *sorted(folder.glob(f"*/{name}"))]
    return next((path for path in candidates if path.exists()), None)


def _unpacked(raw: RawFile, archive: Path, scratch: Path) -> Path:
    folder = scratch / raw.filename
    try:
        if archive.suffix == ".zip":
            shutil.unpack_archive(archive, folder)
        else:
            shutil.unpack_archive(archive, folder, filter="data")
    except (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise InputError(f"{archive} is damaged or incomplete: {error}") from error
    if path := _within(folder, raw.contains):
        return path
    raise InputError(f"{archive} does not hold {raw.contains}.")
