"""One ONNX file: the version's own backbone graphs, with its head written after them."""

import json

import numpy as np
import onnx

from keras_attr.core.model import Network
from keras_attr.features.encoder import Encoder
from keras_attr.heads import structure
from keras_attr.kinds import KINDS
from keras_attr.names import column_texts
from keras_attr.onnx_graphs import ops
from keras_attr.onnx_graphs.graph import Graph
from keras_attr.onnx_graphs.ops import Value
from keras_attr.store.runtime import fields_of
from keras_attr.store.version import Version

PRODUCER = "keras-attr"


def onnx_file(version: Version) -> bytes:
    """Returns the ONNX model, from `pixels` to answers. Each entry of its metadata is JSON."""
    manifest, pipeline, graph = version.manifest, version.pipeline, Graph(int8=False)
    shape = pipeline.sizing.shape
    pixels = Value(graph, graph.input("pixels", "uint8", shape), np.zeros((1, *shape), np.uint8))
    networks = {role: _network(graph, role, encoder) for role, encoder in pipeline.encoders.items()}
    tree, arrays = structure.split(version.inference_graph)
    embedder, answers = structure.joined(tree, lambda name: ops.constant(graph, arrays[name]))
    with np.errstate(all="ignore"):  # Only the examples' shapes matter.
        features = pipeline.through(networks, ops.cast(pixels, "float32"), embedder.details, ops)
        if pipeline.sizing.tiling:
            size = graph.input("image_size", "float32", (2,))
            features["image_size"] = Value(graph, size, np.ones((1, 2), np.float32))
        found = answers(embedder(features, ops), ops)

    outputs = {name: found[name] for name in fields_of(KINDS[manifest.kind]) if name in found}
    metadata = {"labels": manifest.classes, "levels": manifest.levels, "warning": manifest.warning}
    if texts := column_texts(manifest.classes, manifest.columns):
        values = ops.constant(graph, np.array(list(map(_encodable, texts["values"])), object))
        outputs["answers"] = ops.take(values, found["chosen"], axis=0)
        metadata["columns"] = texts["columns"]
    for name, value in outputs.items():
        graph.output(name, value.name, value.shape[1:], value.example.dtype.name)
    model = graph.pruned()
    model.producer_name = PRODUCER
    onnx.helper.set_model_props(model, {k: json.dumps(v) for k, v in metadata.items() if v})
    return model.SerializeToString()


def _network(graph: Graph, role: str, encoder: Encoder) -> Network:
    apply = graph.include(onnx.load(encoder.graph_file()), role)

    def features_of_one(pixels: Value) -> dict[str, Value]:
        return {
            name: Value(graph, output, np.zeros((1, *encoder.shapes[name]), np.float32))
            for name, output in apply(ops.cast(pixels, "uint8").name).items()
        }

    def features(pixels: Value) -> dict[str, Value]:
        if pixels.shape[0] == 1:
            return features_of_one(pixels)
        tiles = [features_of_one(pixels[row : row + 1]) for row in range(pixels.shape[0])]
        return {name: ops.concatenate([tile[name] for tile in tiles]) for name in tiles[0]}

    return features


def _encodable(text: str) -> bytes:
    """A name from a folder need not be valid Unicode."""
    return text.encode(errors="replace")
