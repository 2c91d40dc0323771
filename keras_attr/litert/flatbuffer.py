"""Edits LiteRT files: names their inputs and outputs, joins several, and packs their weights."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from keras_attr.int8_weights import Int8Weights

_NO_TENSOR, _EMPTY_BUFFER = -1, 0
_BY_CHANNEL = 5  # The version of DEQUANTIZE that takes a step for each output.


def with_signature(content: bytes, inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
    """Names the model's inputs and outputs, in their order."""
    model = flatbuffer_utils.read_model_from_bytearray(content)
    graph = model.subgraphs[0]
    return _signed(
        model,
        dict(zip(inputs, graph.inputs, strict=True)),
        dict(zip(outputs, graph.outputs, strict=True)),
    )


def chained(stages: Sequence[bytes], outputs: Sequence[str]) -> bytes:
    """One model, in which each stage reads by name what earlier ones took or gave.

    Whatever else a stage reads becomes an input.
    """
    model, *later = map(flatbuffer_utils.read_model_from_bytearray, stages)
    inputs = _tensors(model.signatureDefs[0].inputs)
    known = inputs | _tensors(model.signatureDefs[0].outputs)
    for stage in later:
        found = _append(model, stage, known)
        inputs |= {
            name: found[name] for name in _tensors(stage.signatureDefs[0].inputs).keys() - known
        }
        known |= found
    model.subgraphs[0].inputs = list(inputs.values())
    return _signed(model, inputs, {name: known[name] for name in outputs})


def with_weights_in_bytes(content: bytes) -> bytes:
    """Stores as int8 the weights that lose nothing by it. A runtime widens them as it loads."""
    model = flatbuffer_utils.read_model_from_bytearray(content)
    graph, widening = model.subgraphs[0], []
    for number, tensor in enumerate(list(graph.tensors)):
        buffer = model.buffers[tensor.buffer]
        if tensor.type != schema.TensorType.FLOAT32 or buffer.data is None:
            continue
        weights = Int8Weights.exact(np.frombuffer(buffer.data, np.float32).reshape(tensor.shape))
        if not weights or sum(other.buffer == tensor.buffer for other in graph.tensors) > 1:
            continue
        steps, narrow = weights.steps.ravel(), copy.copy(tensor)
        narrow.type, narrow.name = schema.TensorType.INT8, tensor.name + b"/int8"
        narrow.quantization = schema.QuantizationParametersT(
            scale=steps, zeroPoint=np.zeros(len(steps), np.int64)
        )
        buffer.data, tensor.buffer = weights.levels.ravel().view(np.uint8), _EMPTY_BUFFER
        widening.append(schema.OperatorT(len(model.operatorCodes), [len(graph.tensors)], [number]))
        graph.tensors.append(narrow)
    if not widening:
        return content
    code = schema.BuiltinOperator.DEQUANTIZE
    model.operatorCodes.append(schema.OperatorCodeT(code, version=_BY_CHANNEL, builtinCode=code))
    graph.operators = widening + graph.operators
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def _append(model: Any, stage: Any, known: Mapping[str, int]) -> dict[str, int]:
    """Gives the tensors of the stage's inputs and outputs, as `model` numbers them."""
    graph, (added,), signature = model.subgraphs[0], stage.subgraphs, stage.signatureDefs[0]
    inputs = _tensors(signature.inputs)
    given = {tensor: known[name] for name, tensor in inputs.items() if name in known}
    numbers = given | {_NO_TENSOR: _NO_TENSOR}
    for number, tensor in enumerate(added.tensors):
        if number not in given:
            numbers[number] = len(graph.tensors)
            tensor.buffer += len(model.buffers)
            graph.tensors.append(tensor)
    for operator in added.operators or ():
        operator.opcodeIndex += len(model.operatorCodes)
        operator.inputs = [numbers[number] for number in operator.inputs]
        operator.outputs = [numbers[number] for number in operator.outputs]
        graph.operators.append(operator)
    model.buffers += stage.buffers
    model.operatorCodes += stage.operatorCodes or []
    return {
        name: numbers[number] for name, number in (inputs | _tensors(signature.outputs)).items()
    }


def _tensors(entries: Sequence[Any]) -> dict[str, int]:
    return {entry.name.decode(): entry.tensorIndex for entry in entries}


def _signed(model: Any, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> bytes:
    def entries(tensors: Mapping[str, int]) -> list[Any]:
        return [schema.TensorMapT(name, number) for name, number in tensors.items()]

    graph = model.subgraphs[0]
    graph.outputs = list(outputs.values())
    for name, number in {**outputs, **inputs}.items():
        graph.tensors[number].name = name
    model.signatureDefs = [
        schema.SignatureDefT(entries(inputs), entries(outputs), "serving_default")
    ]
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))
