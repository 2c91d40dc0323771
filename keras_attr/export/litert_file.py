"""One file for phones: the backbone, the head and the calibration, joined in LiteRT."""

import json

import tensorflow as tf
from keras import ops

from keras_attr.heads import structure
from keras_attr.kinds import KINDS
from keras_attr.litert.convert import Tensors, convert
from keras_attr.litert.flatbuffer import chained, with_weights_in_bytes
from keras_attr.litert.graph import Graph
from keras_attr.litert.metadata import Output, with_metadata
from keras_attr.onnx_graphs import resnet_int8
from keras_attr.store import older_formats
from keras_attr.store.runtime import fields_of
from keras_attr.store.saved_model import load_module
from keras_attr.store.version import Version, graph_name

# Apps take the best of the first output for the answer, and with costs that is `priorities`.
_BY_CLASS = ("priorities", "probabilities", "present")
_GRIDS_AND_LISTS = ("heat_map", "mask", "boxes", "box_scores", "box_classes")


def litert_file(version: Version) -> bytes:
    """Returns the LiteRT model, from `pixels` to answers. As a zip it holds `labels.json`."""
    manifest = version.manifest
    version.engine("litert")
    stages = older_formats.stages(version.path, manifest) or [_backbones(version)]
    shapes = {name: shape for stage in stages for name, shape in Graph(stage).output_shapes.items()}
    outputs, wanted = ["probabilities"], (*_BY_CLASS, *fields_of(KINDS[manifest.kind]))
    more_inputs = ["image_size"] if manifest.sizing.tiling else []
    if older_formats.has_head(version.manifest):
        inference_graph = version.state.inference_graph
        tree, arrays = structure.split(inference_graph)

        def answer(inputs: Tensors) -> Tensors:
            embedder, answers = structure.joined(tree, lambda n: tf.constant(arrays[n]))
            found = answers(inputs if version.is_older else embedder(inputs, ops), ops)
            outputs[:] = [name for name in dict.fromkeys(wanted) if name in found]
            # MediaPipe refuses bools beside floats, so yes and no are 1 and 0.
            return {name: ops.cast(found[name], "float32") for name in outputs}

        stages.append(convert(answer, shapes | dict.fromkeys(more_inputs, (2,))))
    described = [Output(name, _labels_of(name, manifest.classes)) for name in outputs]
    files = {"labels.json": json.dumps(manifest.classes)}
    if manifest.warning:
        files["warning.txt"] = manifest.warning
    return with_metadata(chained(stages, outputs), described, files, more_inputs)


def _labels_of(output: str, classes: list[str]) -> list[str]:
    if output in (*_BY_CLASS, "counts", "areas"):
        return classes
    return [] if output in _GRIDS_AND_LISTS else [output]


def _backbones(version: Version) -> bytes:
    """Converts the backbones, to int8 only if the model was fitted on int8 features."""
    module, shape = load_module(version.path), version.manifest.sizing.shape
    is_int8 = version.manifest.run.get("precision") == "int8"
    if is_int8 and not version.is_older:
        # LiteRT would round the first stage too, which a ResNet does not bear.
        is_int8 = not resnet_int8.is_in(version.path / graph_name("backbone"))
    content = convert(lambda inputs: module.features(inputs["pixels"]), {"pixels": shape}, is_int8)
    return with_weights_in_bytes(content) if version.manifest.teacher else content
