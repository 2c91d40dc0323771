"""The parts that DINOv2 and SigLIP share, written from Hugging Face's tensors."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors

from keras_attr.errors import UsageError, first_line
from keras_attr.onnx_graphs.graph import Graph
from keras_attr.presets import PIXEL_NORMS

_EPSILON = 1e-6


class Affine(NamedTuple):
    """A dense layer's kernel `[inputs, outputs]` or a norm's gains, and the bias."""

    weight: np.ndarray
    bias: np.ndarray

    def times(self, factor: np.ndarray | float) -> "Affine":
        return Affine(self.weight * factor, self.bias * factor)


class Block(NamedTuple):
    attention_norm: Affine
    query: Affine
    key: Affine
    value: Affine
    attention_out: Affine
    mlp_norm: Affine
    mlp_in: Affine
    mlp_out: Affine


class Tensors:
    """A safetensors file, in float32. A name may leave out a prefix, such as a classifier adds."""

    def __init__(self, file: Any) -> None:
        self._file, self._names = file, sorted(file.keys(), key=len)

    def __getitem__(self, name: str) -> np.ndarray:
        found = next((full for full in self._names if f".{full}".endswith(f".{name}")), name)
        return self._file.get_tensor(found).astype(np.float32, copy=False)

    def layer(self, name: str) -> Affine:
        return Affine(self[f"{name}.weight"].T, self[f"{name}.bias"])


@contextlib.contextmanager
def tensors_in(folder: Path) -> Iterator[Tensors]:
    path = folder / "model.safetensors"
    try:
        with safetensors.safe_open(path, "np") as file:
            yield Tensors(file)
    except (OSError, safetensors.SafetensorError) as error:
        raise UsageError(f"Cannot read the weights in {path}: {first_line(error)}") from error


def patch_tokens(graph: Graph, size: int, pixel_norm: str, projection: Affine) -> str:
    """From the graph's input, `pixels`, to a token for each patch, row by row."""
    patch, _, _, width = projection.weight.shape
    side, (mean, deviation) = size // patch, np.array(PIXEL_NORMS[pixel_norm])
    # The kernel and bias take over the normalisation of the pixels.
    kernel = projection.weight.transpose(1, 0, 2, 3) / deviation[:, None]
    bias = projection.bias - (kernel * mean[:, None]).sum(axis=(0, 1, 2))
    x = graph.input("pixels", "uint8", (size, size, 3))
    x = graph.op("Transpose", graph.reshape(x, side, patch, side, -1), perm=[0, 1, 3, 2, 4])
    x = graph.as_float(graph.reshape(x, side * side, -1))
    # This product is small, and every later one would inherit its rounding: it stays in float32.
    return graph.op("Add", graph.op("MatMul", x, kernel.reshape(-1, width)), bias)


def encoded(graph: Graph, x: str, blocks: Iterable[Block], heads: int, gelu: str) -> list[str]:
    """The tokens after each block. `gelu` is the approximation: `"none"` or `"tanh"`."""
    after_each = []
    for block in blocks:
        width = len(block.query.bias)
        parts = (block.query.times((width // heads) ** -0.5), block.key, block.value)
        joined = Affine(np.hstack([p.weight for p in parts]), np.hstack([p.bias for p in parts]))
        projected = _norm_and_dense(graph, x, block.attention_norm, joined)
        query, key, value = graph.op_with_outputs(3, "Split", projected, axis=-1, num_outputs=3)
        attended = attention(graph, query, key, value, heads, width)
        x = graph.op("Add", x, graph.dense(attended, *block.attention_out))
        x = with_mlp(graph, x, block.mlp_norm, block.mlp_in, block.mlp_out, gelu)
        after_each.append(x)
    return after_each


def attention(
    graph: Graph, query: str | np.ndarray, key: str, value: str, heads: int, width: int
) -> str:
    """Attends with a query that is already scaled. It is as fast as ONNX's `Attention`."""

    def by_head(x: str | np.ndarray, axes: list[int]) -> str:
        return graph.op("Transpose", graph.reshape(x, -1, heads, width // heads), perm=axes)

    scores = graph.op("MatMul", by_head(query, [0, 2, 1, 3]), by_head(key, [0, 2, 3, 1]))
    mixed = graph.op("MatMul", graph.op("Softmax", scores), by_head(value, [0, 2, 1, 3]))
    return graph.reshape(graph.op("Transpose", mixed, perm=[0, 2, 1, 3]), -1, width)


def with_mlp(graph: Graph, x: str, norm: Affine, first: Affine, second: Affine, gelu: str) -> str:
    hidden = graph.op("Gelu", _norm_and_dense(graph, x, norm, first), approximate=gelu)
    return graph.op("Add", x, graph.dense(hidden, *second, after_gelu=True))


def layer_norm(graph: Graph, x: str, norm: Affine) -> str:
    return graph.op("LayerNormalization", x, *norm, epsilon=_EPSILON)


def _norm_and_dense(graph: Graph, x: str, norm: Affine, dense: Affine) -> str:
    """Shares each channel's scale between the norm and the kernel, so that both round well."""
    kernel = norm.weight[:, None] * dense.weight
    reach = np.maximum(np.abs(dense.weight).max(axis=1), _EPSILON)
    gains = np.sqrt(np.abs(norm.weight) / reach) + _EPSILON
    x = layer_norm(graph, x, Affine(gains, np.zeros_like(gains)))
    return graph.dense(x, kernel / gains[:, None], dense.bias + norm.bias @ dense.weight)
