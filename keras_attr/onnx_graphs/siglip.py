"""SigLIP's two towers, from a folder in Hugging Face's layout."""

from pathlib import Path

import numpy as np

from keras_attr.onnx_graphs import transformer
from keras_attr.onnx_graphs.graph import Graph
from keras_attr.onnx_graphs.transformer import Affine, Block, Tensors
from keras_attr.presets import Source
from keras_attr.siglip_sizes import TowerSizes

_GELU = "tanh"


def image_graph(source: Source, size: int, int8: bool) -> bytes:
    folder, graph = Path(source.location), Graph(int8, by_token=True)
    sizes = TowerSizes.of_images(folder, size)
    with transformer.tensors_in(folder) as tensors:
        projection = tensors.layer("vision_model.embeddings.patch_embedding")
        x = transformer.patch_tokens(graph, size, source.pixel_norm or "signed", projection)
        layers = _encoded(graph, x, tensors, "vision_model", sizes)
        norm = tensors.layer("vision_model.post_layernorm")
        tokens = transformer.layer_norm(graph, layers[-1], norm)
        summary = _pooled(graph, tokens, tensors, sizes)
    side = size // sizes.patch_size
    graph.output("maps", tokens, (side, side, sizes.hidden_size))
    graph.output("summary", summary, (sizes.hidden_size,))
    return graph.serialized()


def text_graph(folder: Path) -> bytes:
    """From the `embeddings` of tokens, padded to full length, to `vector`. It is in float32."""
    sizes, graph = TowerSizes.read(folder, "text"), Graph(int8=False)
    x = graph.input("embeddings", "float32", (sizes.max_position_embeddings, sizes.hidden_size))
    with transformer.tensors_in(folder) as tensors:
        layers = _encoded(graph, x, tensors, "text_model", sizes)
        last = graph.op("Gather", layers[-1], np.array(-1), axis=1)
        last = transformer.layer_norm(graph, last, tensors.layer("text_model.final_layer_norm"))
        vector = graph.dense(last, *tensors.layer("text_model.head"))
    graph.output("vector", vector, (sizes.hidden_size,))
    return graph.serialized()


def _encoded(graph: Graph, x: str, tensors: Tensors, tower: str, sizes: TowerSizes) -> list[str]:
    x = graph.op("Add", x, tensors[f"{tower}.embeddings.position_embedding.weight"])
    names = (f"{tower}.encoder.layers.{number}" for number in range(sizes.num_hidden_layers))
    blocks = (_block(tensors, name) for name in names)
    return transformer.encoded(graph, x, blocks, sizes.num_attention_heads, _GELU)


def _block(tensors: Tensors, prefix: str) -> Block:
    return Block(
        attention_norm=tensors.layer(f"{prefix}.layer_norm1"),
        query=tensors.layer(f"{prefix}.self_attn.q_proj"),
        key=tensors.layer(f"{prefix}.self_attn.k_proj"),
        value=tensors.layer(f"{prefix}.self_attn.v_proj"),
        attention_out=tensors.layer(f"{prefix}.self_attn.out_proj"),
        mlp_norm=tensors.layer(f"{prefix}.layer_norm2"),
        mlp_in=tensors.layer(f"{prefix}.mlp.fc1"),
        mlp_out=tensors.layer(f"{prefix}.mlp.fc2"),
    )


def _pooled(graph: Graph, tokens: str, tensors: Tensors, sizes: TowerSizes) -> str:
    """A learnt probe attends to the patches."""
    prefix, heads, width = "vision_model.head", sizes.num_attention_heads, sizes.hidden_size
    kernels = np.hsplit(tensors[f"{prefix}.attention.in_proj_weight"].T, 3)
    biases = np.split(tensors[f"{prefix}.attention.in_proj_bias"], 3)
    query, key, value = map(Affine, kernels, biases)
    probe = (tensors[f"{prefix}.probe"] @ query.weight + query.bias) * (width // heads) ** -0.5
    keys, values = graph.dense(tokens, *key), graph.dense(tokens, *value)
    x = transformer.attention(graph, probe, keys, values, heads, width)
    x = graph.dense(x, *tensors.layer(f"{prefix}.attention.out_proj"))
    names = ("layernorm", "mlp.fc1", "mlp.fc2")
    norm, first, second = (tensors.layer(f"{prefix}.{name}") for name in names)
    return transformer.with_mlp(graph, x, norm, first, second, _GELU)
