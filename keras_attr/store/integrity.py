"""Which files of a version this package wrote, and whether they are still as it wrote them."""

import contextlib
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy

from keras_attr.errors import UsageError, first_line
from keras_attr.store.checksums import CHECKSUMS, current_checksum, read_checksums
from keras_attr.store.fitted_file import FITTED
from keras_attr.store.manifest import EXTRA, Manifest
from keras_attr.store.support_file import MEMORY, TRAINED_ON

GRAPH = "saved_model.pb"

_FIRST_FORMAT_WITH_CHECKSUMS = 4
_USUAL_NAMES = re.compile(
    r"(saved_model|fingerprint)\.pb|variables/variables\.(index|data-\d+-of-\d+)"
    r"|assets/fitted\.safetensors"
    r"|assets\.extra/((manifest|checksums)\.json|(memory|examples|litert/classes)\.npz"
    r"|trained_on\.txt|tf_serving_warmup_requests|(litert/)?(backbone|reader|head)\.(onnx|tflite))"
)
_DAMAGE = (OSError, ValueError, KeyError, TypeError, RuntimeError, EOFError)
_DAMAGED_ARRAYS = (zipfile.BadZipFile, zlib.error, safetensors.SafetensorError)


def damaged(version: Path, cause: str) -> UsageError:
    return UsageError(
        f"{version} is damaged: {cause}\n`keras-attr export RUN_FOLDER` writes the model again."
    )


@contextlib.contextmanager
def reporting_damage(version: Path, name: str | Path = "") -> Iterator[None]:
    """Reports whatever a reader of the version's files raises as damage."""
    try:
        yield
    except (UsageError, PermissionError):
        raise
    except (*_DAMAGE, *_DAMAGED_ARRAYS) as error:
        cause = "it is missing." if name and not (version / name).exists() else first_line(error)
        raise damaged(version, f"{name}: {cause}" if name else cause) from error


def checked_manifest(version: Path, with_backbone: bool = True) -> Manifest:
    """Raises unless every file is sound. Reading a version's lessons needs no backbone."""
    manifest, checksums = Manifest.read(version), {}
    if manifest.format >= _FIRST_FORMAT_WITH_CHECKSUMS or (version / CHECKSUMS).exists():
        with reporting_damage(version, CHECKSUMS):
            checksums = read_checksums(version)
    else:
        _check_structure(version, manifest)
    for name, wanted in (manifest.shared | checksums).items():
        if with_backbone or name not in manifest.shared:
            with reporting_damage(version, name):
                if current_checksum(version / name) != wanted:
                    raise ValueError("it has changed since it was written.")
    return manifest


def written_files(version: Path, manifest: Manifest) -> list[Path]:
    """Lists the files that keras-attr wrote, relative to the version."""
    listed = set(manifest.shared)
    with contextlib.suppress(*_DAMAGE):
        listed |= read_checksums(version).keys()
    files = (path.relative_to(version) for path in version.rglob("*") if path.is_file())
    return [
        file
        for file in files
        if file.as_posix() in listed or _USUAL_NAMES.fullmatch(file.as_posix())
    ]


def _check_structure(version: Path, manifest: Manifest) -> None:
    """Checks a version of a format without checksums, as far as that is possible."""
    needed = [TRAINED_ON, *([MEMORY] if manifest.format > 2 else [])]
    if manifest.encoders:
        with reporting_damage(version, FITTED):
            safetensors.numpy.load((version / FITTED).read_bytes())
    else:
        needed += [Path(GRAPH), Path("variables", "variables.index")]
        needed += [Path("variables", "variables.data-00000-of-00001")]
        needed += [Path(EXTRA, "litert", f"{stage}.tflite") for stage in manifest.litert_stages]
    for name in needed:
        with reporting_damage(version, name):
            (version / name).stat()
    for path in (version / EXTRA).rglob("[!.]*.npz"):
        with reporting_damage(version, path.relative_to(version)), zipfile.ZipFile(path) as archive:
            if archive.testzip():
                raise ValueError("it has changed since it was written.")
    if (version / MEMORY).exists():
        with reporting_damage(version, TRAINED_ON), np.load(version / MEMORY) as arrays:
            digests = (version / TRAINED_ON).read_text("ascii").split()
            if len(digests) != len(arrays["trained_as"]) or len(set(map(len, digests))) > 1:
                raise ValueError("it has changed since it was written.")
