"""Runs an export's SavedModel, as TF Serving does."""

import contextlib
import itertools
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attr.answers import Outputs
from keras_attr.errors import UnreadableImage, UsageError, first_line
from keras_attr.kinds import KINDS
from keras_attr.preprocessing.files import ImageLike
from keras_attr.presets import SMALLEST_BATCH
from keras_attr.regions import Size
from keras_attr.rows import floats
from keras_attr.store.integrity import GRAPH, damaged
from keras_attr.store.manifest import EXTRA, Manifest
from keras_attr.store.runtime import Reply
from keras_attr.store.versions import link_or_copy

_BATCH_SIZE = 16


@contextlib.contextmanager
def at_plain_path(version: Path) -> Iterator[Path]:
    """Yields a path without `[]*?`, since TensorFlow reads a checkpoint's path as a pattern."""
    if not set("[]*?\\") & set(version.resolve().as_posix()):
        yield version.resolve()
        return
    with tempfile.TemporaryDirectory() as scratch:
        unread = shutil.ignore_patterns(EXTRA)
        yield shutil.copytree(version, Path(scratch, "1"), False, unread, link_or_copy)


def load_module(version: Path) -> Any:
    if not (version / GRAPH).exists():
        raise UsageError(f"{version} holds no SavedModel. Use the model that it was exported from.")
    with at_plain_path(version) as plain:
        try:
            return tf.saved_model.load(str(plain))
        except Exception as error:  # Each file of a SavedModel has a reader with its own errors.
            raise damaged(version, first_line(error)) from error


class SavedModelRuntime:
    def __init__(self, version: Path, manifest: Manifest) -> None:
        self._manifest, self._module = manifest, load_module(version)
        tiles = manifest.sizing.tiling.tiles if manifest.sizing.tiling else 1
        self._fewest, self._most = (max(n // tiles, 1) for n in (SMALLEST_BATCH, _BATCH_SIZE))

    def run(self, signature: str, images: Sequence[ImageLike]) -> Iterator[Reply]:
        remaining = iter(images)
        while batch := [self._upload(image) for image in itertools.islice(remaining, self._most)]:
            uploads, sizes, errors = zip(*batch, strict=True)
            padded = tf.constant(uploads + (b"",) * (self._fewest - len(uploads)))
            outputs = self._module.signatures[signature](image_bytes=padded)
            arrays = {name: _as_array(value) for name, value in outputs.items()}
            if "present" in KINDS[self._manifest.kind].outputs and "probabilities" in arrays:
                # An older format shifted each tag's probability, to pass its threshold at a half.
                arrays.setdefault("present", arrays["probabilities"] > 0.5)
            for row, (size, error) in enumerate(zip(sizes, errors, strict=True)):
                found = {name: array[row] for name, array in arrays.items()}
                yield Reply(_at_size(found, size) if size else found, error)

    def features(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """What the backbones give for one image, as a batch."""
        found = self._module.features(np.stack([pixels] * self._fewest))
        features = {name: values.numpy()[:1] for name, values in found.items()}
        return features | self._manifest.sizing.filling(pixels).size_feature

    def _upload(self, image: ImageLike) -> tuple[bytes, Size | None, str | None]:
        """Pillow reads more than the graph can, so the graph gets a lossless, resized copy."""
        try:
            pixels, size = self._manifest.sizing.unpadded(image)
        except UnreadableImage as error:
            return b"", None, str(error)
        return tf.io.encode_png(pixels, compression=0).numpy(), size, None


def _at_size(outputs: Outputs, size: Size) -> Outputs:
    """Moves an answer from the resized copy to the image itself."""
    if "boxes" in outputs:
        outputs["boxes"] = outputs["boxes"] * np.tile(floats(size) / outputs["image_size"], 2)
    return outputs | {"image_size": floats(size)} if "image_size" in outputs else outputs


def _as_array(value: Any) -> np.ndarray:
    if value.dtype == tf.string:
        return np.frompyfunc(bytes.decode, 1, 1)(value.numpy())
    return value.numpy()
