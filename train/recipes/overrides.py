"""Reads and checks the values of `--set`."""

import dataclasses
import math
import typing
from collections.abc import Mapping
from typing import Any, Literal

from keras_attr.errors import InputError, did_you_mean
from train.recipes.fields import Recipe

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_KIND_NAMES = {int: "a whole number", float: "a number", bool: "true or false"}


def parse_overrides(kind: type[Recipe], given: Mapping[str, object]) -> dict[str, Any]:
    fields = {field.name: field for field in dataclasses.fields(kind)}
    parsed = {}
    for key, value in given.items():
        if key not in fields:
            hint = did_you_mean(key, fields) or f" Settings: {', '.join(sorted(fields))}."
            raise InputError(f"This task has no setting {key!r}.{hint}")
        parsed[key] = _parse(key, fields[key].type, value, fields[key].metadata.get("range"))
    return parsed


def _parse(key: str, kind: Any, value: object, limits: tuple[float, float] | None) -> Any:
    text, origin, choices = str(value).strip(), typing.get_origin(kind), typing.get_args(kind)
    if origin is tuple:
        items = text.strip("()[], ").split(",")
        return tuple(_parse(key, choices[0], item, limits) for item in items)
    if origin is Literal:
        if text.lower() not in choices:
            raise InputError(f"{key} must be one of {', '.join(choices)}. Received: {text!r}")
        return text.lower()
    try:
        parsed = _FLAGS[text.lower()] if kind is bool else kind(text)
        if kind is float and not math.isfinite(parsed):
            raise ValueError
    except (KeyError, ValueError):
        raise InputError(f"{key} must be {_KIND_NAMES[kind]}. Received: {text!r}") from None
    if limits and not limits[0] <= parsed <= limits[1]:
        bound = f"at least {limits[0]}" if parsed < limits[0] else f"at most {limits[1]}"
        raise InputError(f"{key} must be {bound}. Received: {text}")
    return parsed
