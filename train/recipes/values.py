"""Reads and checks a setting's value, whether it came from `--set` or from Python."""

import dataclasses
import math
import typing
from typing import Any, Literal

from keras_attr.errors import InputError

_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_KIND_NAMES = {int: "a whole number", float: "a number", bool: "true or false"}


def within(default: Any, low: float, high: float = math.inf) -> Any:
    """Declares a numeric setting with its limits."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


def checked(field: dataclasses.Field[Any], kind: Any, value: object) -> Any:
    """The value as the field's type `kind`, within the field's limits."""
    return _parse(field.name, kind, value, field.metadata.get("range"))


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
