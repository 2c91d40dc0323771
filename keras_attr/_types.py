"""Type names shared by the package."""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any
Shape: TypeAlias = Any
Config: TypeAlias = dict[str, Any]
# `numpy`, `keras.ops` or `onnx_graphs.ops`. Maths that takes one runs on arrays, and makes graphs.
Ops: TypeAlias = Any


# A head's outputs by name, each with the batch as its first axis.
Answer = dict[str, Tensor]
