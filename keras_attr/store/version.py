"""One stored version, opened piece by piece."""

import contextlib
import functools
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import safetensors

from keras_attr import atomic
from keras_attr.errors import UsageError, first_line
from keras_attr.features.cache import checksum
from keras_attr.features.choice import ENGINES
from keras_attr.features.encoder import Encoder
from keras_attr.gallery import Gallery
from keras_attr.heads.embedding import Embedder
from keras_attr.heads.structure import Maths
from keras_attr.memory import Memory
from keras_attr.model import Learned, Sight
from keras_attr.store import fitted_file, older_formats
from keras_attr.store.manifest import EXTRA, Manifest
from keras_attr.store.memory_file import MEMORY, TRAINED_ON, read_memory, write_memory
from keras_attr.store.runtime import CpuRuntime, Outputs, Runtime
from keras_attr.store.versions import damaged

_DAMAGE = (OSError, ValueError, KeyError, RuntimeError, EOFError, zipfile.BadZipFile)


def graph_name(role: str) -> str:
    return f"{EXTRA}/{role}.onnx"


def write_learned(folder: Path, learned: Learned, manifest: Manifest) -> None:
    """All of a version that is its own. A run folder holds the same."""
    content = fitted_file.encoded(learned, manifest.pixel_levels)
    atomic.write_bytes(folder / fitted_file.FITTED, content)
    write_memory(folder, learned.memory)
    manifest.write(folder)


class Version:
    def __init__(self, path: Path) -> None:
        self.path, self.manifest = path, Manifest.read(path)
        self.is_older = not self.manifest.encoders

    def engine(self, asked: str) -> str:
        """What runs it, if `asked` is one of `ENGINES`."""
        if asked not in ENGINES:
            raise UsageError(f"engine is one of {', '.join(ENGINES)}. Received: {asked!r}")
        on_cpu = "litert" if self.manifest.litert_stages else None if self.is_older else "onnx"
        if asked not in ("auto", "tensorflow") and not on_cpu:
            raise UsageError(
                f"{self.path} runs only on TensorFlow. `keras-attr export RUN_FOLDER` writes a "
                "version that does without."
            )
        return on_cpu if on_cpu and asked != "tensorflow" else "tensorflow"

    def runtime(self, engine: str) -> Runtime:
        if self.engine(engine) == "tensorflow":
            from keras_attr.store.saved_model import SavedModelRuntime

            return SavedModelRuntime(self.path, self.manifest)
        if self.is_older:
            with self._reading():
                return CpuRuntime(self.manifest, older_formats.answerer(self.path, self.manifest))
        sight, (embedder, answers) = self.sight, self.maths

        def answer(pixels: np.ndarray) -> Outputs:
            views = embedder(sight(pixels, embedder.details))
            return views | answers(views)

        return CpuRuntime(self.manifest, answer)

    @functools.cached_property
    def sight(self) -> Sight:
        encoders = {}
        for role, own in self.manifest.encoders.items():
            facts = own["fingerprint"], own["precision"], own["origin"]
            try:
                encoders[role] = Encoder.stored(self.path / graph_name(role), *facts)
            except UsageError as error:
                raise damaged(self.path, first_line(error)) from error
        return self.manifest.sight(encoders)

    @functools.cached_property
    def maths(self) -> Maths:
        with self._reading():
            return fitted_file.decoded((self.path / fitted_file.FITTED).read_bytes())

    @functools.cached_property
    def trained_on(self) -> frozenset[str]:
        with self._reading():
            return frozenset((self.path / TRAINED_ON).read_text("ascii").split())

    @functools.cached_property
    def memory(self) -> Memory:
        with self._reading():
            return read_memory(self.path) if (self.path / MEMORY).exists() else self._record.memory

    @functools.cached_property
    def learned(self) -> Learned:
        """An older format's embedder is out of reach, and only its runtime can embed an image."""
        if not self.is_older:
            return Learned(self.maths.embedder, self.manifest.head(self.maths.answers), self.memory)
        with self._reading():
            head = older_formats.read_classes(self.path, self.manifest)
        return Learned(Embedder(), head, self.memory)

    def gallery(self, cache_dir: Path) -> Gallery:
        """With the thumbnails that an older format holds itself."""
        gallery = Gallery(cache_dir, self.manifest.identity)
        if (self.path / older_formats.EXAMPLES).exists():
            digests = self.memory.kept.digests.tolist()
            older_formats.show_in(gallery, digests, self._record.examples)
        return gallery

    def checked(self, name: str) -> Path:
        """One of the files that versions share."""
        with self._reading():
            if checksum(self.path / name) != self.manifest.shared[name]:
                raise ValueError(f"{name} has changed since it was written")
        return self.path / name

    @functools.cached_property
    def _record(self) -> older_formats.Record:
        return older_formats.read_record(self.path / EXTRA, self.manifest.classes)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (UsageError, PermissionError):
            raise
        except (*_DAMAGE, safetensors.SafetensorError) as error:
            raise damaged(self.path, first_line(error)) from error
