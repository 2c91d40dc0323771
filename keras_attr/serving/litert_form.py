"""The files of an export's LiteRT form.

Its stages run in a row, from pixels to the embedding. The classes lie beside them as arrays, so
that teaching converts nothing.
"""

from pathlib import Path

import numpy as np

from keras_attr.classify.class_table import ClassTable
from keras_attr.serving.manifest import EXTRA, Manifest
from keras_attr.serving.runtime import Classes

_FOLDER = Path(EXTRA, "litert")
_CLASSES = _FOLDER / "classes.npz"


def write_stages(version: Path, stages: dict[str, bytes]) -> None:
    (version / _FOLDER).mkdir(parents=True, exist_ok=True)
    for name, content in stages.items():
        (version / _FOLDER / f"{name}.tflite").write_bytes(content)


def read_stages(version: Path, manifest: Manifest) -> dict[str, bytes]:
    return {n: (version / _FOLDER / f"{n}.tflite").read_bytes() for n in manifest.litert_stages}


def write_classes(version: Path, classes: Classes) -> None:
    table, anchors = classes
    np.savez(version / _CLASSES, vectors=table.vectors, bias=table.bias, anchors=anchors)


def read_classes(version: Path, manifest: Manifest) -> Classes:
    with np.load(version / _CLASSES) as arrays:
        table = ClassTable(arrays["vectors"], arrays["bias"], manifest.metric)
        return Classes(table, arrays["anchors"])
