"""DINOv2, with or without registers, from a folder in Hugging Face's layout."""

import math
from pathlib import Path

import numpy as np

from keras_attr.errors import UsageError
from keras_attr.onnx_graphs import transformer
from keras_attr.onnx_graphs.graph import Graph
from keras_attr.onnx_graphs.transformer import Block, Tensors
from keras_attr.presets import Source, earlier_layers


def image_graph(source: Source, size: int, int8: bool) -> bytes:
    config, graph = source.config, Graph(int8)
    patch, width = config["patch_size"], config["hidden_size"]
    if size < patch or size % patch:
        raise UsageError(
            f"This DINOv2 needs an image size that is a multiple of {patch}. Received: {size}"
        )
    side, has_registers = size // patch, config["model_type"] == "dinov2_with_registers"
    with transformer.tensors_in(Path(source.location)) as tensors:
        positions = tensors["embeddings.position_embeddings"][0]
        leading = [tensors["embeddings.cls_token"] + positions[0]]
        if config.get("num_register_tokens"):
            leading.append(tensors["embeddings.register_tokens"])
        projection = tensors.layer("embeddings.patch_embeddings.projection")
        x = transformer.patch_tokens(graph, size, source.pixel_norm or "imagenet", projection)
        x = graph.op("Add", x, _resampled(positions[1:], side, antialias=has_registers))
        x = graph.op("Concat", *leading, x, axis=1)
        blocks = (_block(tensors, number) for number in range(config["num_hidden_layers"]))
        layers = transformer.encoded(graph, x, blocks, config["num_attention_heads"], "none")
        norm = tensors.layer("layernorm")
        tapped = {"maps": len(layers)} | earlier_layers(len(layers))
        tokens = {
            n: transformer.layer_norm(graph, layers[depth - 1], norm) for n, depth in tapped.items()
        }
    patches = sum(token.shape[1] for token in leading) + np.arange(side * side)
    for name, normed in tokens.items():
        graph.output(name, graph.op("Gather", normed, patches, axis=1), (side, side, width))
    graph.output("summary", graph.op("Gather", tokens["maps"], np.array(0), axis=1), (width,))
    return graph.serialized()


def _block(tensors: Tensors, number: int) -> Block:
    prefix = f"encoder.layer.{number}"
    attention_scale, mlp_scale = (tensors[f"{prefix}.layer_scale{n}.lambda1"] for n in (1, 2))
    return Block(
        attention_norm=tensors.layer(f"{prefix}.norm1"),
        query=tensors.layer(f"{prefix}.attention.attention.query"),
        key=tensors.layer(f"{prefix}.attention.attention.key"),
        value=tensors.layer(f"{prefix}.attention.attention.value"),
        attention_out=tensors.layer(f"{prefix}.attention.output.dense").times(attention_scale),
        mlp_norm=tensors.layer(f"{prefix}.norm2"),
        mlp_in=tensors.layer(f"{prefix}.mlp.fc1"),
        mlp_out=tensors.layer(f"{prefix}.mlp.fc2").times(mlp_scale),
    )


def _resampled(positions: np.ndarray, side: int, antialias: bool) -> np.ndarray:
    """A square grid's embeddings on another grid, by TensorFlow's bicubic rule, as in Keras."""
    old_side = math.isqrt(len(positions))
    centres = (np.arange(side) + 0.5) * old_side / side - 0.5
    if antialias:
        spread = max(old_side / side, 1)
    else:
        # TensorFlow then looks the kernel up in a table.
        spread, centres = 1, np.round(centres * 1024) / 1024
    distance = np.abs(centres[:, None] - np.arange(old_side)) / spread
    near, far = np.polyval([1.5, -2.5, 0, 1], distance), np.polyval([-0.5, 2.5, -4, 2], distance)
    weights = np.select([distance < 1, distance < 2], [near, far])
    weights /= weights.sum(axis=1, keepdims=True)
    return np.kron(weights, weights) @ positions
