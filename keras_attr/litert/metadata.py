"""The standard TFLite metadata of an image classifier, from which MediaPipe reads class names.

The libraries that write it are unmaintained, or pin old versions of ours. So this builds the few
tables that are needed. Each number below is a field's place in TFLite's `metadata_schema.fbs`.
"""

import io
import zipfile
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import flatbuffers
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

_FEATURE_PROPERTIES, _IMAGE_PROPERTIES = 1, 2
_RGB = 1
_TENSOR_AXIS_LABELS = 2


class Output(NamedTuple):
    """One of a model's outputs, and the name of each of its numbers, if they have names."""

    name: str
    labels: Sequence[str] = ()


def with_metadata(
    content: bytes,
    outputs: Sequence[Output],
    files: Mapping[str, str],
    more_inputs: Sequence[str] = (),
) -> bytes:
    """Adds the metadata, and appends a zip of labels and `files`. `outputs` are in graph order."""
    model = flatbuffer_utils.read_model_from_bytearray(content)
    entry = schema.MetadataT("TFLITE_METADATA", len(model.buffers))
    model.metadata = [*(model.metadata or ()), entry]
    model.buffers.append(schema.BufferT(list(_described(outputs, more_inputs))))
    file = io.BytesIO(flatbuffer_utils.convert_object_to_bytearray(model))
    labels = {_file_of(output): _lines(output.labels) for output in outputs if output.labels}
    with zipfile.ZipFile(file, "a") as archive:
        for name, text in (labels | dict(files)).items():
            archive.writestr(zipfile.ZipInfo(name), text.encode(errors="replace"))
    return file.getvalue()


def _file_of(output: Output) -> str:
    return f"{output.name}.txt"


def _lines(labels: Sequence[str]) -> str:
    """Writes one label a line, without the line breaks that would shift later ones."""
    return "".join(" ".join(label.splitlines()) + "\n" for label in labels)


def _described(outputs: Sequence[Output], more_inputs: Sequence[str]) -> bytes:
    builder = flatbuffers.Builder()
    text = builder.CreateString

    def table(offsets: Mapping[int, int], small: Mapping[int, int] = {}) -> int:
        """`small` are the fields of one byte."""
        builder.StartObject(1 + max([0, *offsets, *small]))
        for place, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(place, offset, 0)
        for place, value in small.items():
            builder.PrependInt8Slot(place, value, 0)
        return builder.EndObject()

    def vector(*offsets: int) -> int:
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    def tensor(output: Output, kind: int, properties: int) -> int:
        content = table({1: properties}, {0: kind})
        fields = {0: text(output.name), 3: content}
        if output.labels:
            fields[6] = vector(table({0: text(_file_of(output))}, {2: _TENSOR_AXIS_LABELS}))
        return table(fields)

    pixels = tensor(Output("pixels"), _IMAGE_PROPERTIES, table({}, {0: _RGB}))
    answers = [tensor(output, _FEATURE_PROPERTIES, table({})) for output in outputs]
    more = [tensor(Output(name), _FEATURE_PROPERTIES, table({})) for name in more_inputs]
    subgraph = table({2: vector(pixels, *more), 3: vector(*answers)})
    least_parser = text("1.0.0")
    builder.Finish(table({0: text("keras-attr"), 3: vector(subgraph), 7: least_parser}), b"M001")
    return bytes(builder.Output())
