"""Names every variable of a training stage, so that a checkpoint outlives changes to a model.

Keras's own names count the layers that a process has made, and so differ from run to run. These
follow the attributes from the model down, as in `encoder/autoencoder/projection`.
"""

import collections
from collections.abc import Iterator, Mapping

import keras
import numpy as np

from keras_attr.models.tracked import TrackedModel

Named = dict[str, keras.Variable]


def named_variables(model: TrackedModel) -> Named:
    """The model's variables and then its optimisers', each in the order that Keras lists them."""
    paths: dict[int, str] = {}
    for path, variable in _walk(model, "", set()):
        paths.setdefault(id(variable), path)
    named = {paths[id(variable)]: variable for variable in model.variables}
    for name, (optimizer, weights) in model.optimized().items():
        counts = collections.Counter[str]()
        for variable in optimizer.variables:
            # The nth momentum belongs to the nth weight, and so does the nth velocity.
            slot = variable.name.rpartition("_")[2]
            if slot in ("momentum", "velocity"):
                named[f"{name}/{slot}/{paths[id(weights[counts[slot]])]}"] = variable
                counts[slot] += 1
            else:
                named[f"{name}/{variable.name}"] = variable
    return named


def by_name(stored: Mapping[str, np.ndarray], names: list[str]) -> dict[str, np.ndarray]:
    """Format 1 stored `variable_0`, `variable_1` and so on, in the order of `named_variables`."""
    if "variable_0" not in stored:
        return dict(stored)
    return {**stored, **{name: stored[f"variable_{index}"] for index, name in enumerate(names)}}


def _walk(value: object, path: str, visited: set[int]) -> Iterator[tuple[str, keras.Variable]]:
    if isinstance(value, keras.Variable):
        yield path.lstrip("/"), value
    elif id(value) not in visited:
        visited.add(id(value))
        for name, child in _children(value):
            yield from _walk(child, f"{path}/{name}", visited)


def _children(value: object) -> list[tuple[object, object]]:
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    if not isinstance(value, keras.Layer):
        return []
    if isinstance(value, keras.Function):
        children = _numbered([(type(layer).__name__, layer) for layer in value.layers])
    else:
        children = [(name, child) for name, child in sorted(vars(value).items()) if name[0] != "_"]
    # What no public attribute leads to, such as a Dense layer's kernel, goes by its own name.
    return children + _numbered([(v.name.rstrip("_0123456789"), v) for v in value.variables])


def _numbered(named: list[tuple[str, object]]) -> list[tuple[object, object]]:
    counts = collections.Counter[str]()
    numbered = list[tuple[object, object]]()
    for name, child in named:
        numbered.append((f"{name}_{counts[name]}", child))
        counts[name] += 1
    return numbered
