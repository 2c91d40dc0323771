"""One stored version, opened piece by piece."""

import functools
import logging
from pathlib import Path

from keras_attr import atomic
from keras_attr.core.head import InferenceGraph
from keras_attr.core.model import FeaturePipeline, FittedState
from keras_attr.core.support_set import SupportSet
from keras_attr.errors import UsageError, first_line
from keras_attr.features.encoder import Encoder
from keras_attr.features.hardware import ENGINES
from keras_attr.gallery import Gallery
from keras_attr.heads.embedding import Embedder
from keras_attr.store import fitted_file, older_formats
from keras_attr.store.integrity import checked_manifest, damaged, reporting_damage
from keras_attr.store.manifest import EXTRA, Manifest
from keras_attr.store.runtime import CpuRuntime, Runtime
from keras_attr.store.support_file import MEMORY, TRAINED_ON, read_support_set, write_support_set

_LOG = logging.getLogger(__name__)


def graph_name(role: str) -> str:
    return f"{EXTRA}/{role}.onnx"


def write_state(folder: Path, state: FittedState, manifest: Manifest) -> None:
    """Writes the files that a version shares with no other. A run folder holds the same."""
    content = fitted_file.encoded(state, manifest.pixel_levels)
    atomic.write_bytes(folder / fitted_file.FITTED, content)
    write_support_set(folder, state.support)
    manifest.write(folder)


class Version:
    """Opening checks every file. Without `with_backbone`, it is good only for reading lessons."""

    def __init__(self, path: Path, with_backbone: bool = True) -> None:
        self.path, self.manifest = path, checked_manifest(path, with_backbone)
        self.is_older = not self.manifest.encoders

    def check_answers(self) -> None:
        """Runs the model once, which finds damage in the formats that have no checksums."""
        with reporting_damage(self.path):
            next(self.runtime("auto").run("scores", [b""]))

    def require_teachable(self) -> None:
        if self.manifest.teacher:
            raise UsageError(
                f"{self.path} is a student, and lessons go to its teacher. Teach "
                f"{self.manifest.teacher}, and shrink that again."
            )
        if self.manifest.answers_only:
            raise UsageError(
                f"{self.path} holds only what answering needs, so it cannot be taught. Teach the "
                "model that it was exported from, and export that again."
            )

    def engine(self, asked: str) -> str:
        """Returns the engine that will run it, and refuses one that cannot."""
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
            with reporting_damage(self.path):
                answer = older_formats.answerer(self.path, self.manifest)
            return CpuRuntime(self.manifest, lambda image: answer(image.pixels))
        return CpuRuntime.of(self.manifest, self.pipeline, self.inference_graph)

    @functools.cached_property
    def pipeline(self) -> FeaturePipeline:
        encoders = {}
        for role, stored in self.manifest.encoders.items():
            facts = stored["fingerprint"], stored["precision"], stored["origin"]
            try:
                encoders[role] = Encoder.stored(self.path / graph_name(role), *facts)
            except UsageError as error:
                raise damaged(self.path, first_line(error)) from error
        return self.manifest.pipeline(encoders)

    @functools.cached_property
    def inference_graph(self) -> InferenceGraph:
        with reporting_damage(self.path):
            return fitted_file.decoded((self.path / fitted_file.FITTED).read_bytes())

    @functools.cached_property
    def trained_on(self) -> frozenset[str]:
        if self.manifest.answers_only:
            _LOG.warning(
                "%s does not record its training images, so they cannot be told from new ones.",
                self.path,
            )
            return frozenset()
        with reporting_damage(self.path):
            return frozenset((self.path / TRAINED_ON).read_text("ascii").split())

    @functools.cached_property
    def support(self) -> SupportSet:
        if self.manifest.answers_only:
            return SupportSet()
        with reporting_damage(self.path):
            if (self.path / MEMORY).exists():
                return read_support_set(self.path)
            return self._record.support

    @functools.cached_property
    def state(self) -> FittedState:
        """The fitted state. An older format's has an empty embedder, so use its runtime."""
        if not self.is_older:
            embedder, answers = self.inference_graph
            return FittedState(embedder, self.manifest.head(answers), self.support)
        with reporting_damage(self.path):
            head = older_formats.read_classes(self.path, self.manifest)
        return FittedState(Embedder(), head, self.support)

    def gallery(self, cache_dir: Path) -> Gallery:
        """Opens the gallery, and adds any thumbnails that an older format holds itself."""
        gallery = Gallery(cache_dir, self.manifest.identity)
        if (self.path / older_formats.EXAMPLES).exists():
            digests = self.support.images.digests.tolist()
            older_formats.show_in(gallery, digests, self._record.examples)
        return gallery

    @functools.cached_property
    def _record(self) -> older_formats.Record:
        return older_formats.read_record(self.path / EXTRA, self.manifest.classes)
