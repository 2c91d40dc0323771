"""Takes what follows a backbone apart into its arrays and their *structure*, and back.

The structure is the tree of objects in the types of JSON, with each array's name in its place.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from keras_attr._types import Tensor

_Class = TypeVar("_Class", bound=type)
Structure = Any

_CLASSES: dict[str, type] = {}
_IDS: dict[type, str] = {}
# A SavedModel finds its arrays by these names, so a field that is renamed keeps its stored one.
_STORED_FIELDS = {"novelty": "strangers", "review_rule": "decider"}
_FIELDS = {stored: field for field, stored in _STORED_FIELDS.items()}


def stored_as(stable_id: str) -> Callable[[_Class], _Class]:
    """Lets a dataclass or named tuple be stored. Users' files hold the id, so it never changes."""

    def register(cls: _Class) -> _Class:
        _CLASSES[stable_id] = cls
        _IDS[cls] = stable_id
        return cls

    return register


def split(root: object) -> tuple[Structure, dict[str, np.ndarray]]:
    arrays = {}

    def described(value: Any, path: str) -> Structure:
        if isinstance(value, np.ndarray):
            arrays[path] = np.ascontiguousarray(value, np.float32)
            return {"array": path}
        if type(value) in _IDS:
            fields = vars(value) if dataclasses.is_dataclass(value) else value._asdict()
            stored = {_STORED_FIELDS.get(name, name): field for name, field in fields.items()}
            inner = {name: described(field, f"{path}/{name}") for name, field in stored.items()}
            return {"kind": _IDS[type(value)], "fields": inner}
        if isinstance(value, tuple):
            return [described(item, f"{path}/{index}") for index, item in enumerate(value)]
        return value

    return described(root, ""), arrays


def joined(structure: Structure, array: Callable[[str], Tensor]) -> Any:
    """Undoes `split`. `array` gives the array or tensor for each name."""
    if isinstance(structure, list):
        return tuple(joined(item, array) for item in structure)
    if not isinstance(structure, dict):
        return structure
    if "array" in structure:
        return array(structure["array"])
    stored = structure["fields"].items()
    fields = {_FIELDS.get(name, name): joined(field, array) for name, field in stored}
    return _CLASSES[structure["kind"]](**fields)
