"""An `ops` namespace that writes ONNX, so that the heads' own code makes the exported graph.

Every value carries an example, which NumPy computes along the way. That gives its shape and type,
which are fixed, since the graph takes one image. Only what the heads use is here.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

from keras_attr.onnx_graphs.graph import Graph

Axes = int | tuple[int, ...]
Operator = Callable[..., "Value"]


def _operator(kind: str, in_numpy: Callable[..., Any]) -> Operator:
    """Makes an operator that has no attributes, and whose operands share a type."""

    def apply(*operands: Any) -> "Value":
        values = _alike(operands)
        return _node(kind, in_numpy(*(value.example for value in values)), *values)

    return apply


def _reflected(operator: Operator) -> Operator:
    return lambda right, left: operator(left, right)


add, subtract = _operator("Add", np.add), _operator("Sub", np.subtract)
multiply, divide = _operator("Mul", np.multiply), _operator("Div", np.divide)
power, matmul = _operator("Pow", np.power), _operator("MatMul", np.matmul)
negative, abs = _operator("Neg", np.negative), _operator("Abs", np.abs)
exp, log = _operator("Exp", np.exp), _operator("Log", np.log)
sqrt, round = _operator("Sqrt", np.sqrt), _operator("Round", np.round)
maximum, minimum = _operator("Max", np.maximum), _operator("Min", np.minimum)
less, less_equal = _operator("Less", np.less), _operator("LessOrEqual", np.less_equal)
equal, logical_or = _operator("Equal", np.equal), _operator("Or", np.logical_or)
arange, shape = np.arange, np.shape


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph, with the operators of an array."""

    graph: Graph
    name: str
    example: np.ndarray

    __array_ufunc__ = None  # NumPy then leaves `array * value` to this class.
    __add__, __radd__ = add, _reflected(add)
    __sub__, __rsub__ = subtract, _reflected(subtract)
    __mul__, __rmul__ = multiply, _reflected(multiply)
    __truediv__, __rtruediv__ = divide, _reflected(divide)
    __matmul__, __rmatmul__ = matmul, _reflected(matmul)
    __lt__, __gt__ = less, _reflected(less)
    __le__, __ge__ = less_equal, _reflected(less_equal)
    __pow__, __neg__ = power, negative

    @property
    def shape(self) -> tuple[int, ...]:
        return self.example.shape

    def __bool__(self) -> bool:
        raise TypeError("A graph cannot branch on a value: use `ops.where`.")

    def __getitem__(self, key: Any) -> "Value":
        """With whole numbers, slices, `None` and `...`."""
        parts = [part for part in np.index_exp[key] if part is not None]
        if Ellipsis in parts:
            position = parts.index(Ellipsis)
            parts[position : position + 1] = [slice(None)] * (len(self.shape) - len(parts) + 1)
        value = self
        for axis, part in enumerate(parts):
            if part != slice(None):
                value = take(value, np.atleast_1d(np.arange(self.shape[axis])[part]), axis)
        return reshape(value, self.example[key].shape)


def constant(graph: Graph, array: np.ndarray) -> Value:
    return Value(graph, graph.constant(array), array)


def square(x: Value) -> Value:
    return x * x


def tensordot(x: Value, kernel: Any, axes: int) -> Value:
    assert axes == 1
    return matmul(x, kernel)


def cast(x: Value, dtype: str) -> Value:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return _node("Cast", x.example.astype(dtype), x, to=kind)


def where(condition: Value, yes: Any, no: Any) -> Value:
    yes, no = (_as_value(branch, condition.graph, np.dtype("float32")) for branch in (yes, no))
    return _node("Where", np.where(condition.example, yes.example, no.example), condition, yes, no)


def reshape(x: Value, sizes: Sequence[int]) -> Value:
    example = x.example.reshape(sizes)
    return _node("Reshape", example, x, _whole(example.shape), allowzero=int(not example.size))


def transpose(x: Value, axes: Sequence[int] | None = None) -> Value:
    order = list(axes or reversed(range(len(x.shape))))
    return _node("Transpose", x.example.transpose(order), x, perm=order)


def concatenate(pieces: Sequence[Value], axis: int = 0) -> Value:
    example = np.concatenate([piece.example for piece in pieces], axis)
    return _node("Concat", example, *pieces, axis=axis)


def stack(pieces: Sequence[Value], axis: int = 0) -> Value:
    sizes = np.expand_dims(pieces[0].example, axis).shape
    return concatenate([reshape(piece, sizes) for piece in pieces], axis)


def take(x: Value, places: Value | np.ndarray, axis: int) -> Value:
    rows = _as_value(places, x.graph, np.dtype("int64"))
    return _node("Gather", np.take(x.example, rows.example, axis), x, rows, axis=axis)


def argmax(x: Value, axis: int) -> Value:
    return _node("ArgMax", x.example.argmax(axis).astype(np.int64), x, axis=axis, keepdims=0)


def sort(x: Value, axis: int) -> Value:
    count = _whole([x.shape[axis]])
    ascending, _ = x.graph.op_with_outputs(2, "TopK", x.name, count, axis=axis, largest=0)
    return Value(x.graph, ascending, np.sort(x.example, axis))


def top_k(x: Value, count: int) -> tuple[Value, Value]:
    values, places = x.graph.op_with_outputs(2, "TopK", x.name, _whole([count]), axis=-1)
    example = x.example[..., :count]
    return Value(x.graph, values, example), Value(x.graph, places, np.zeros(example.shape, "int64"))


def relu(x: Value) -> Value:
    return _node("Relu", x.example, x)


def depthwise_conv(x: Value, kernel: Value, padding: str, dilation_rate: int) -> Value:
    """For kernels of 3 × 3 and the padding "same"."""
    planes, kernel = transpose(x, (0, 3, 1, 2)), transpose(kernel, (2, 3, 0, 1))
    options = {"dilations": [dilation_rate] * 2, "pads": [dilation_rate] * 4, "group": x.shape[3]}
    return transpose(_node("Conv", planes.example, planes, kernel, **options), (0, 2, 3, 1))


def max_pool(x: Value, side: int, strides: int, padding: str) -> Value:
    """For an odd `side`, strides of 1 and the padding "same"."""
    planes = transpose(x, (0, 3, 1, 2))
    options = {"kernel_shape": [side] * 2, "pads": [side // 2] * 4}
    return transpose(_node("MaxPool", planes.example, planes, **options), (0, 2, 3, 1))


def _reduce(
    kind: str, in_numpy: Callable[..., Any], x: Value, axis: Axes, keepdims: bool = False
) -> Value:
    example = in_numpy(x.example, axis=axis, keepdims=keepdims)
    return _node(kind, example, x, _whole(np.atleast_1d(axis)), keepdims=int(keepdims))


sum = functools.partial(_reduce, "ReduceSum", np.sum)
mean = functools.partial(_reduce, "ReduceMean", np.mean)
max = functools.partial(_reduce, "ReduceMax", np.max)
min = functools.partial(_reduce, "ReduceMin", np.min)


def any(x: Value, axis: int) -> Value:
    return max(cast(x, "float32"), axis) > 0


def _node(
    kind: str, example: Any, first: Value, *more: Value | np.ndarray, **options: Any
) -> Value:
    inputs = [operand.name if isinstance(operand, Value) else operand for operand in (first, *more)]
    return Value(first.graph, first.graph.op(kind, *inputs, **options), np.asarray(example))


def _alike(operands: Sequence[Any]) -> list[Value]:
    """Numbers and arrays become constants, of the type of the value that they meet."""
    known = next(operand for operand in operands if isinstance(operand, Value))
    return [_as_value(operand, known.graph, known.example.dtype) for operand in operands]


def _as_value(operand: Any, graph: Graph, dtype: np.dtype) -> Value:
    return operand if isinstance(operand, Value) else constant(graph, np.asarray(operand, dtype))


def _whole(numbers: Any) -> np.ndarray:
    return np.array(numbers, np.int64)
