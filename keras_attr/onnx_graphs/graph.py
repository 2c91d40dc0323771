"""An ONNX graph under construction, whose products with weights may be in int8."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

# Only standard operators are used, so that other runtimes read the file too.
_OPSET = 20
_IR_VERSION = 9


class Graph:
    """Values are known by name. An array given in place of a name becomes a constant.

    In int8, the input of a product is rounded to 256 levels over its whole range. `by_token` first
    gives every token the same range, so that a few huge ones do not cost the others their
    precision. That takes a little time. After a GELU it always pays.
    """

    def __init__(self, int8: bool, by_token: bool = False) -> None:
        self._int8, self._by_token = int8, by_token
        self._model = _model_of(helper.make_graph([], "keras_attr", [], []))
        self._graph = self._model.graph

    def input(self, name: str, dtype: str, shape: tuple[int, ...]) -> str:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(helper.make_tensor_value_info(name, kind, (1, *shape)))
        return name

    def output(self, name: str, value: str, shape: tuple[int, ...], dtype: str = "float32") -> None:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.node.append(helper.make_node("Identity", [self.reshape(value, *shape)], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, kind, (1, *shape)))

    def serialized(self) -> bytes:
        return self._model.SerializeToString()

    def pruned(self) -> onnx.ModelProto:
        """Returns the model without unused nodes and weights, of which runtimes would warn."""
        needed, nodes = {output.name for output in self._graph.output}, []
        for node in reversed(self._graph.node):
            if needed.intersection(node.output):
                needed.update(filter(None, node.input))
                nodes.append(node)
        weights = [tensor for tensor in self._graph.initializer if tensor.name in needed]
        ends = self._graph.input, self._graph.output
        return _model_of(helper.make_graph(nodes[::-1], self._graph.name, *ends, weights))

    def op(self, kind: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        return self.op_with_outputs(1, kind, *inputs, **attributes)[0]

    def op_with_outputs(
        self, count: int, kind: str, *inputs: str | np.ndarray, **attributes: Any
    ) -> list[str]:
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [f"{kind}_{len(self._graph.node)}_{number}" for number in range(count)]
        self._graph.node.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def constant(self, array: np.ndarray) -> str:
        name = f"constant_{len(self._graph.initializer)}"
        narrow = array.astype(np.float32, copy=False) if array.dtype.kind == "f" else array
        self._graph.initializer.append(numpy_helper.from_array(narrow, name))
        return name

    def include(self, other: onnx.ModelProto, prefix: str) -> Callable[[str], dict[str, str]]:
        """Takes over another graph's weights. Each call of the result applies it to a value."""
        inner = version_converter.convert_version(other, _OPSET).graph
        weights = {tensor.name: f"{prefix}/{tensor.name}" for tensor in inner.initializer}
        for tensor in inner.initializer:
            tensor.name = weights[tensor.name]
        self._graph.initializer.extend(inner.initializer)

        def apply(x: str) -> dict[str, str]:
            # An optional input that is left out has an empty name.
            names = weights | {inner.input[0].name: x, "": ""}
            call = f"{prefix}_{len(self._graph.node)}"
            for node in inner.node:
                names |= {name: f"{call}/{name}" for name in node.output if name}
                inputs, outputs = ([names[n] for n in side] for side in (node.input, node.output))
                self._graph.node.append(helper.make_node(node.op_type, inputs, outputs))
                self._graph.node[-1].attribute.extend(node.attribute)
            return {output.name: names[output.name] for output in inner.output}

        return apply

    def reshape(self, x: str | np.ndarray, *shape: int) -> str:
        """The shape leaves out the batch axis."""
        return self.op("Reshape", x, np.array([1, *shape], np.int64))

    def as_float(self, x: str) -> str:
        return self.op("Cast", x, to=onnx.TensorProto.FLOAT)

    def dense(self, x: str, kernel: np.ndarray, bias: np.ndarray, after_gelu: bool = False) -> str:
        if not self._int8:
            return self.op("Add", self.op("MatMul", x, kernel), bias)
        if not (self._by_token or after_gelu):
            return self.op("Add", self._int8_product(x, kernel), bias)
        # GELU gives nothing below −0.17, which saves a pass over its many values.
        sizes, least = (x, 0.17) if after_gelu else (self.op("Abs", x), 1e-6)
        peak = self.op("Max", self.op("ReduceMax", sizes, np.array([-1])), np.array(least))
        product = self._int8_product(self.op("Div", x, peak), kernel)
        return self.op("Add", self.op("Mul", product, peak), bias)

    def _int8_product(self, x: str, kernel: np.ndarray) -> str:
        """Multiplies in int8, by the exact sequence that ONNX Runtime fuses into one kernel."""
        whole_numbers, steps = rounded_to_int8(kernel)
        levels, step, zero = self.op_with_outputs(3, "DynamicQuantizeLinear", x)
        product = self.as_float(self.op("MatMulInteger", levels, whole_numbers, zero))
        return self.op("Mul", product, self.op("Mul", step, steps))


def _model_of(graph: onnx.GraphProto) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def rounded_to_int8(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers `[inputs, outputs]`, and the step of each output.

    Without VNNI, x86 adds the products of two neighbouring inputs in 16 bits, which saturate
    unless 255 · |w₁ + w₂| < 2¹⁵. Bounding those sums by 128 keeps more precision than the usual
    remedy, weights of 7 bits.
    """
    largest = np.abs(np.concatenate([kernel, kernel[1:] + kernel[:-1]])).max(axis=0)
    steps = np.where(largest > 0, largest / 127, 1)
    return np.round(kernel / steps).astype(np.int8), steps
