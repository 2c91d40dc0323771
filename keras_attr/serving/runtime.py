"""What runs an export: its LiteRT form or its SavedModel. Both give the same signatures."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from keras_attr.classify.class_table import ClassTable
from keras_attr.errors import UsageError
from keras_attr.features.choice import ENGINES
from keras_attr.preprocessing.files import ImageLike
from keras_attr.serving.manifest import Manifest

TOP_K = 5
INPUT = "image_bytes"


class Reply(NamedTuple):
    """A signature's outputs for one image. With an `error`, they are blank and `valid` is false."""

    outputs: dict[str, np.ndarray]
    error: str | None = None


class Classes(NamedTuple):
    """What teaching changes, beside the manifest."""

    table: ClassTable
    anchors: np.ndarray


class Runtime(Protocol):
    """Any number of threads may use one."""

    def run(self, signature: str, images: Sequence[ImageLike]) -> Iterator[Reply]: ...

    def classes(self) -> Classes: ...


def signature_names(manifest: Manifest) -> tuple[str, ...]:
    shared = ("serving_default", "scores", "encode")
    return shared if manifest.tags else (*shared, "explain")


def runs_on_litert(version: Path, manifest: Manifest, engine: str) -> bool:
    if engine not in ENGINES:
        raise UsageError(f"engine is one of {', '.join(ENGINES)}. Received: {engine!r}")
    if engine == "litert" and not manifest.litert_stages:
        raise UsageError(
            f"{version} has no LiteRT form. `keras-attr export RUN_FOLDER` writes a version that "
            "has one."
        )
    return engine != "tensorflow" and bool(manifest.litert_stages)


def open_runtime(version: Path, manifest: Manifest, on_litert: bool) -> Runtime:
    if on_litert:
        from keras_attr.serving.litert_runtime import LiteRtRuntime

        return LiteRtRuntime(version, manifest)
    from keras_attr.serving.saved_model import SavedModelRuntime

    return SavedModelRuntime(version, manifest)


def damaged(version: Path, cause: str) -> UsageError:
    return UsageError(
        f"{version} is damaged: {cause}\n`keras-attr export RUN_FOLDER` writes the model again."
    )
