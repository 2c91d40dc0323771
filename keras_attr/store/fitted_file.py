"""The one small file that holds all that was fitted. NumPy and the SavedModel both read it.

It is a safetensors file. Its metadata has the structure of the `InferenceGraph`.
"""

import json
from pathlib import Path

import numpy as np
import safetensors.numpy

from keras_attr.core.head import Head, InferenceGraph
from keras_attr.core.model import FittedState
from keras_attr.heads.structure import joined, split
from keras_attr.names import column_texts
from keras_attr.preprocessing.contrast import Levels

FITTED = Path("assets", "fitted.safetensors")
LEVELS = "levels"
BETWEEN_LABELS = b"\xff"  # No UTF-8 text has this byte.


def open_shapes(arrays: dict[str, np.ndarray]) -> dict[str, list[int | None]]:
    """Returns the shapes, with None for each size that may differ between versions."""
    shapes: dict[str, list[int | None]] = {
        name: list(array.shape) for name, array in arrays.items()
    }
    for name, shape in shapes.items():
        if "/decoder/" in name and "/output/" not in name:
            continue  # A convolution must know its channels.
        # The attributes are cut from the embedding by the length of `stretch`.
        if name.startswith("/answers") and name != "/answers/stretch":
            shape[:] = [None] * len(shape)
        elif name.endswith(("/axes", "/whitening/factors")):
            shape[-1] = None
    return shapes


def texts_of(head: Head) -> dict[str, list[str]]:
    """The `labels`. With label `columns`, also their names, and each label's `values`."""
    return {"labels": head.names} | column_texts(head.names, head.metadata().columns)


def encoded(state: FittedState, levels: Levels | None) -> bytes:
    structure, arrays = split(state.inference_graph)
    arrays[LEVELS] = np.array(levels or (0, 0), np.float32)
    for key, texts in texts_of(state.head).items():
        content = BETWEEN_LABELS.join(text.encode(errors="replace") for text in texts)
        arrays[key] = np.frombuffer(content, np.uint8)
    return safetensors.numpy.save(arrays, {"structure": json.dumps(structure)})


def decoded(content: bytes) -> InferenceGraph:
    arrays = safetensors.numpy.load(content)
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return joined(json.loads(header["__metadata__"]["structure"]), arrays.__getitem__)
