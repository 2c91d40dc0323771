"""The formats that run without this package: where each goes, and what it cannot hold."""

import abc
import functools
import logging
import zipfile
from pathlib import Path

from keras_attr import atomic
from keras_attr.errors import InputError
from keras_attr.features.cache import default_cache_dir
from keras_attr.preprocessing.contrast import FULL_16_BITS
from keras_attr.store.version import Version
from train.bundles.folder import check_free, write_folder
from train.commands.console import require_serve_extra

_LOG = logging.getLogger(__name__)


class Format(abc.ABC):
    """An export format. Each imports its writer on first use, since that can be slow."""

    title: str
    purpose: str
    suffix: str
    next_step = ""  # With a place for the path.

    @abc.abstractmethod
    def place(self, stem: str, out: Path | None) -> Path:
        """Where the export goes. It raises if something of the user's would be lost there."""

    @abc.abstractmethod
    def export(self, version: Version, name: str, place: Path) -> None:
        """Writes the export, or raises first if the format cannot hold this model."""

    def _refuse_older(self, version: Version) -> None:
        if version.is_older:
            raise InputError(
                f"{version.path} is from an earlier release, and lacks the graph that this format "
                "needs. Export its run's folder instead."
            )


class _File(Format):
    def place(self, stem: str, out: Path | None) -> Path:
        file = Path(out or "", stem + self.suffix) if out is None or out.is_dir() else out
        if file.exists() and not (file.is_file() and self._is_export(file)):
            raise InputError(
                f"{file} exists and is no {self.title} of an export. Choose another --out."
            )
        return file

    def export(self, version: Version, name: str, place: Path) -> None:
        atomic.write_bytes(place, self._content(version))
        if scale := _unusual_scale(version):
            _LOG.warning("%s The file takes 8 bits, so scale each image that way first.", scale)

    @abc.abstractmethod
    def _is_export(self, file: Path) -> bool: ...

    @abc.abstractmethod
    def _content(self, version: Version) -> bytes: ...


class _Folder(Format):
    def place(self, stem: str, out: Path | None) -> Path:
        folder = out or Path(stem + self.suffix)
        check_free(folder)
        return folder


class Onnx(_File):
    title, purpose, suffix = "ONNX file", "one file for ONNX Runtime", ".onnx"

    def _is_export(self, file: Path) -> bool:
        from keras_attr.export.onnx_file import PRODUCER

        with file.open("rb") as content:
            return PRODUCER.encode() in content.read(32)  # The file's second field.

    def _content(self, version: Version) -> bytes:
        from keras_attr.export.onnx_file import onnx_file

        self._refuse_older(version)
        return onnx_file(version)


class LiteRt(_File):
    title, purpose, suffix = "LiteRT file", "one file for phones", ".tflite"

    def _is_export(self, file: Path) -> bool:
        with file.open("rb") as content:
            if content.read(8)[4:] != b"TFL3":
                return False
        try:
            return "labels.json" in zipfile.ZipFile(file).namelist()
        except zipfile.BadZipFile:
            return False

    def _content(self, version: Version) -> bytes:
        from keras_attr.export.litert_file import litert_file

        return litert_file(version)


class Web(_Folder):
    title, purpose, suffix = "Web page", "a page that answers in the browser", "-web"
    next_step = (
        "Put the folder on any web host. To try it, open http://127.0.0.1:8000/ after:\n"
        "  python -m http.server --bind 127.0.0.1 --directory {}"
    )

    def export(self, version: Version, name: str, place: Path) -> None:
        from train.bundles.web_page import write_web_page

        self._refuse_older(version)
        if scale := _unusual_scale(version):
            raise InputError(
                f"{scale} A browser reads only 8 bits, so its answers would be wrong. "
                "--format container holds this model."
            )
        write = functools.partial(write_web_page, version, name, cache_dir=default_cache_dir())
        write_folder(place, write)


class Container(_Folder):
    title, purpose, suffix = "Container", "a server for Docker, without TensorFlow", "-container"
    next_step = (
        "To build and start it:\n"
        "  docker build --tag my-model {}\n"
        "  docker run --rm --publish 127.0.0.1:8501:8501 my-model"
    )

    def export(self, version: Version, name: str, place: Path) -> None:
        from train.bundles.container import write_container

        self._refuse_older(version)
        require_serve_extra()  # It pins the releases that are installed here.
        write = functools.partial(write_container, version, name, cache_dir=default_cache_dir())
        write_folder(place, write)


FORMATS: dict[str, Format] = {
    "litert": LiteRt(),
    "onnx": Onnx(),
    "web": Web(),
    "container": Container(),
}


def _unusual_scale(version: Version) -> str | None:
    """Describes the model's pixel scale, if ordinary decoders would not apply it."""
    levels = version.manifest.pixel_levels
    if not levels or levels == (0, FULL_16_BITS):
        return None
    return (
        f"This model learned from images of more than 8 bits, in which {levels.black:g} is black "
        f"and {levels.white:g} is white."
    )
