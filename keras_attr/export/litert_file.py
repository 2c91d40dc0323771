"""One file for phones: the backbone, the head and the calibration, joined in LiteRT."""

import json

import tensorflow as tf
from keras import ops

from keras_attr.heads import structure
from keras_attr.litert.convert import Tensors, convert
from keras_attr.litert.flatbuffer import chained
from keras_attr.litert.graph import Graph
from keras_attr.litert.metadata import Output, with_metadata
from keras_attr.store import fitted_file, older_formats
from keras_attr.store.runtime import FIELDS
from keras_attr.store.saved_model import load_module
from keras_attr.store.version import Version

# Apps take the best of the first output for the answer, and with costs that is `priorities`.
_BY_CLASS = ("priorities", "probabilities", "present")
_OUTPUTS = tuple(dict.fromkeys(_BY_CLASS + FIELDS))


def litert_file(version: Version) -> bytes:
    """From `pixels` to calibrated answers. It is a zip archive too, which holds `labels.json`."""
    manifest = version.manifest
    version.engine("litert")
    stages = older_formats.stages(version.path, manifest) or [_backbones(version)]
    shapes = {name: shape for stage in stages for name, shape in Graph(stage).output_shapes.items()}
    outputs = ["probabilities"]
    if not (version.is_older and manifest.tags):
        maths = fitted_file.maths_of(version.learned)
        tree, arrays = structure.split(maths)

        def answer(inputs: Tensors) -> Tensors:
            embedder, answers = structure.joined(tree, lambda n: tf.constant(arrays[n]))
            found = answers(inputs if version.is_older else embedder(inputs, ops), ops)
            outputs[:] = [name for name in _OUTPUTS if name in found]
            # MediaPipe refuses bools beside floats, so yes and no are 1 and 0.
            return {name: ops.cast(found[name], "float32") for name in outputs}

        stages.append(convert(answer, shapes))
    described = [Output(name, _labels_of(name, manifest.classes)) for name in outputs]
    files = {"labels.json": json.dumps(manifest.classes)}
    if manifest.warning:
        files["warning.txt"] = manifest.warning
    return with_metadata(chained(stages, outputs), described, files)


def _labels_of(output: str, classes: list[str]) -> list[str]:
    if output in _BY_CLASS:
        return classes
    return [] if output == "heat_map" else [output]


def _backbones(version: Version) -> bytes:
    """With int8 weights only if the model was fitted on the features of such weights."""
    module, size = load_module(version.path), version.manifest.image_size
    is_int8 = version.manifest.run.get("precision") == "int8"
    return convert(
        lambda inputs: module.features(inputs["pixels"]), {"pixels": (size, size, 3)}, is_int8
    )
