"""The JSON of TF Serving's REST API."""

import binascii
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_attr.errors import UsageError
from keras_attr.store.runtime import INPUT, Reply
from train.web.hosting import parse_object
from train.web.served_model import OpenVersion

_DTYPES = {"f": "DT_FLOAT", "i": "DT_INT32", "b": "DT_BOOL", "O": "DT_STRING", "U": "DT_STRING"}
# Each value of a list or an object takes dozens of bytes once it is parsed.
_MOST_VALUES = 100_000
_IMAGE_FORM = f'Each image is {{"b64": "..."}}, and all are alone or all under the name "{INPUT}".'


def take_json(content: bytearray) -> dict[str, Any]:
    """Parses the body and then empties `content`, so that a large one is not held twice."""
    if sum(map(content.count, (b",", b"[", b"{"))) > _MOST_VALUES:
        raise UsageError(
            f"The request has more than {_MOST_VALUES:,} values. Send each image's file as "
            '{"b64": "..."}, and not its pixels as numbers.'
        )
    body = parse_object(content)
    content.clear()
    return body


@dataclasses.dataclass(frozen=True)
class PredictRequest:
    signature: str
    images: list[bytes]
    in_rows: bool

    @classmethod
    def parse(cls, body: dict[str, Any], signatures: Sequence[str]) -> "PredictRequest":
        signature = body.get("signature_name") or "serving_default"
        if signature not in signatures:
            raise UsageError(
                f'Serving signature name: "{signature}" not found in signature def. '
                f"It has {', '.join(signatures)}."
            )
        in_rows = "instances" in body
        if in_rows == ("inputs" in body):
            raise UsageError("The request needs either 'instances' or 'inputs', and not both.")
        values = body["instances"] if in_rows else body["inputs"]
        if not in_rows and isinstance(values, dict):
            values = values.get(INPUT)  # TF Serving ignores any other names here.
        if not isinstance(values, list) or not values:
            raise UsageError(f"Give a list of images. {_IMAGE_FORM}")
        if in_rows and all(isinstance(value, dict) and value.keys() == {INPUT} for value in values):
            values = [value[INPUT] for value in values]
        return cls(signature, list(map(_bytes_of, values)), in_rows)

    def response(self, replies: Sequence[Reply]) -> dict[str, Any]:
        rows = [{name: value.tolist() for name, value in r.outputs.items()} for r in replies]
        if self.in_rows:
            return {"predictions": rows}
        return {"outputs": {name: [row[name] for row in rows] for name in rows[0]}}


def status(numbers: Sequence[int], newest: OpenVersion) -> dict[str, Any]:
    def of(number: int) -> dict[str, Any]:
        # Clients refuse fields that TF Serving lacks, so a warning goes in its only free text.
        warning = newest.manifest.warning if number == newest.number else None
        fine = {"error_code": "OK", "error_message": warning or ""}
        return {"version": str(number), "state": "AVAILABLE", "status": fine}

    return {"model_version_status": list(map(of, numbers))}


def metadata(name: str, version: OpenVersion) -> dict[str, Any]:
    signatures = {}
    for signature, blank in version.blanks.items():
        signatures[signature] = {
            "inputs": {INPUT: _tensor_info(INPUT, np.array(b"", object))},
            "outputs": {key: _tensor_info(key, value) for key, value in blank.items()},
            "method_name": "tensorflow/serving/predict",
        }
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version.number)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def _tensor_info(name: str, one_row: np.ndarray) -> dict[str, Any]:
    sizes = [{"size": str(size), "name": ""} for size in (-1, *one_row.shape)]
    return {
        "dtype": _DTYPES[one_row.dtype.kind],
        "tensor_shape": {"dim": sizes, "unknown_rank": False},
        "name": f"{name}:0",
    }


def _bytes_of(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="replace")  # To TF Serving, a plain string is its own bytes.
    if not (isinstance(value, dict) and value.keys() == {"b64"} and isinstance(value["b64"], str)):
        raise UsageError(_IMAGE_FORM)
    text = "".join(value["b64"].split())
    try:
        return binascii.a2b_base64(text + "=" * (-len(text) % 4), strict_mode=True)
    except ValueError as error:
        raise UsageError(
            f"Unable to base64 decode an image: {error}. TF Serving takes the standard alphabet, "
            "with + and /, and not the URL-safe one."
        ) from error
