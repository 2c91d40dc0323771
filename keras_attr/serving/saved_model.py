"""Runs an export's SavedModel, and writes one again with other classes."""

import itertools
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attr._types import Tensor
from keras_attr.classify.class_table import ClassTable
from keras_attr.errors import UnreadableImage, first_line
from keras_attr.preprocessing.files import ImageLike, load_image
from keras_attr.serving.manifest import Manifest
from keras_attr.serving.runtime import Classes, Reply, damaged

GRAPH = "saved_model.pb"
VARIABLES = Path("variables", "variables")
_BATCH_SIZE = 16


class SavedModelRuntime:
    def __init__(self, version: Path, manifest: Manifest) -> None:
        self._manifest = manifest
        try:
            self._module = tf.saved_model.load(str(version))
        except Exception as error:  # Each file of a SavedModel has a reader with its own errors.
            raise damaged(version, first_line(error)) from error

    def classes(self) -> Classes:
        module = self._module
        table = ClassTable(module.vectors.numpy(), module.bias.numpy(), self._manifest.metric)
        return Classes(table, module.anchors.numpy())

    def run(self, signature: str, images: Sequence[ImageLike]) -> Iterator[Reply]:
        remaining = iter(images)
        while batch := [self._upload(image) for image in itertools.islice(remaining, _BATCH_SIZE)]:
            uploads, errors = zip(*batch, strict=True)
            outputs = self._module.signatures[signature](image_bytes=tf.constant(uploads))
            arrays = {name: _as_array(value) for name, value in outputs.items()}
            for row, error in enumerate(errors):
                yield Reply({name: array[row] for name, array in arrays.items()}, error)

    def _upload(self, image: ImageLike) -> tuple[bytes, str | None]:
        """Pillow reads more than the graph can, so the graph gets a lossless, resized copy."""
        try:
            pixels = load_image(image, self._manifest.image_size)
        except UnreadableImage as error:
            return b"", str(error)
        return tf.io.encode_png(pixels, compression=0).numpy(), None


def class_state(manifest: Manifest, classes: Classes) -> dict[str, Tensor]:
    """The variables that teaching replaces."""
    return {
        "labels": tf.constant(manifest.classes),
        "vectors": tf.constant(classes.table.vectors, tf.float32),
        "bias": tf.constant(classes.table.bias, tf.float32),
        "penalties": tf.constant(manifest.penalties(), tf.float32),
        "anchors": tf.constant(classes.anchors, tf.float32),
    }


def copy_with(version: Path, copy: Path, variables: Mapping[str, Tensor]) -> None:
    """The graph stays as it is, so it is neither loaded nor traced."""
    try:
        reader = tf.train.load_checkpoint(str(version / VARIABLES))
        values = {key: reader.get_tensor(key) for key in reader.get_variable_to_shape_map()}
    except (tf.errors.OpError, ValueError, IndexError) as error:
        raise damaged(version, first_line(error)) from error
    for name, value in variables.items():
        key = f"{name}/.ATTRIBUTES/VARIABLE_VALUE"
        assert key in values
        values[key] = value
    shutil.copyfile(version / GRAPH, copy / GRAPH)
    (copy / VARIABLES).parent.mkdir()
    tf.raw_ops.SaveV2(
        prefix=str(copy / VARIABLES),
        tensor_names=list(values),
        shape_and_slices=[""] * len(values),
        tensors=[tf.convert_to_tensor(value) for value in values.values()],
    )


def _as_array(value: Any) -> np.ndarray:
    if value.dtype == tf.string:
        return np.frompyfunc(bytes.decode, 1, 1)(value.numpy())
    return value.numpy()
