"""ONNX Runtime for browsers: one pinned release, which npm fetches once into the cache."""

import hashlib
import logging
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

from keras_attr.errors import InputError
from keras_attr.features.cache import cached_folder

_LOG = logging.getLogger(__name__)
_PACKAGE = "onnxruntime-web@1.31.1"
_SHA256 = "bdccdb9fbb9ab537247c0c734e9b1d2b1b338b4f2a09faa58f0dc1cfa27c312c"
# Not every web server knows that `.mjs` is JavaScript.
_FILES = {
    "package/dist/ort.wasm.bundle.min.mjs": "onnxruntime.js",
    "package/dist/ort-wasm-simd-threaded.wasm": "onnxruntime.wasm",
}
_MOST_SECONDS = 600


def copy_runtime(folder: Path, cache_dir: Path) -> None:
    cached = cached_folder(cache_dir, "browser", repr((_SHA256, _FILES)), _fetch)
    for name in _FILES.values():
        shutil.copyfile(cached.path / name, folder / name)


def _fetch(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _download(Path(scratch))
        (package,) = Path(scratch).glob("*.tgz")
        if hashlib.sha256(package.read_bytes()).hexdigest() != _SHA256:
            raise OSError(f"The {_PACKAGE} that npm fetched has the wrong checksum.")
        with tarfile.open(package, "r|gz") as archive:
            for member in archive:
                if member.name in _FILES and (content := archive.extractfile(member)):
                    (folder / _FILES[member.name]).write_bytes(content.read())


def _download(folder: Path) -> None:
    """Fetches the package with npm, which knows the user's proxy. Nothing in it is run."""
    npm = shutil.which("npm")
    if not npm:
        raise InputError(
            f"The first export for the web fetches {_PACKAGE} with npm, which is not on the "
            "PATH. It comes with Node.js."
        )
    _LOG.info("Fetching %s with npm (35 MB). This is done once.", _PACKAGE)
    command = [npm, "pack", _PACKAGE, "--ignore-scripts", "--prefer-offline", "--loglevel=error"]
    try:
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_MOST_SECONDS)
    except subprocess.TimeoutExpired:
        raise OSError(f"npm did not fetch {_PACKAGE} in {_MOST_SECONDS} seconds.") from None
    if done.returncode:
        raise OSError(f"npm could not fetch {_PACKAGE}:\n{done.stderr.decode(errors='replace')}")
