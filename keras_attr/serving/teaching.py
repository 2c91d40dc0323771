"""Edits a class table: the part of teaching that involves no image and no file."""

import dataclasses
import difflib
from collections.abc import Iterable, Mapping

import numpy as np

from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.class_vectors import Row
from keras_attr.errors import UsageError
from keras_attr.names import name_key
from keras_attr.serving.manifest import Manifest


def check_lesson(
    manifest: Manifest, attributes: Iterable[str], examples: Iterable[str], remove: Iterable[str]
) -> None:
    """Refuses what cannot be taught, before any image is encoded."""
    attributes, examples, remove = list(attributes), list(examples), list(remove)
    if manifest.tags:
        raise UsageError("A transfer model has attributes and no classes, so it cannot be taught.")
    if not (attributes or examples or remove):
        raise UsageError("Nothing to teach: give attributes, examples or classes to remove.")
    if attributes and manifest.class_vector_transform is None:
        raise UsageError("Only a zero-shot model learns from attributes. Give examples.")
    if examples and manifest.metric == "dot":
        raise UsageError("This model's dense classifier cannot learn a class from examples.")
    keys = [name_key(name) for name in (*attributes, *examples, *remove)]
    for name in (*attributes, *examples, *remove):
        if not name.strip() or keys.count(name_key(name)) > 1:
            raise UsageError(f"Class {name!r} must have a name, and be given only once.")
    known = {name_key(name) for name in manifest.classes}
    for name in remove:
        if name_key(name) not in known:
            near = difflib.get_close_matches(name, manifest.classes, n=1, cutoff=0.4)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise UsageError(f"The model has no class {name!r} to remove.{hint}")


def apply_lesson(
    manifest: Manifest,
    table: ClassTable,
    attributes: Mapping[str, Row],
    embeddings: Mapping[str, np.ndarray],
    remove: Iterable[str],
) -> tuple[Manifest, ClassTable]:
    spelling = {name_key(name): name for name in (*manifest.seen, *manifest.classes)}
    rows = dict(zip(manifest.classes, zip(table.vectors, table.bias, strict=True), strict=True))
    taught, changes = dict(manifest.taught), []

    def put(given: str, vector: np.ndarray, bias: float, origin: str, detail: str) -> None:
        name = spelling.get(name_key(given), given)
        if name in rows and np.allclose(rows[name][0], vector, atol=1e-6):
            return
        changes.append(f"{'replaced' if name in rows else 'added'} {name}, from {detail}")
        rows[name], taught[name] = (vector, bias), origin

    for name in (spelling[name_key(given)] for given in remove):
        del rows[name]
        taught.pop(name, None)
        changes.append(f"removed {name}")
    if attributes:
        transform = manifest.transform()
        transform.check_units(attributes)
        transform.check_words(attributes)
        for name, vector in zip(attributes, transform(attributes), strict=True):
            if not vector.any():
                raise UsageError(f"Class {name!r} has no attribute that sets it apart.")
            put(name, vector, 0.0, "attributes", "its attributes")
    shots, biases = np.transpose(manifest.example_bias or [(1, 0.0)])
    for name, examples in embeddings.items():
        mean = ClassTable.of_means(examples, np.zeros(len(examples)), table.metric).vectors[0]
        bias = float(np.interp(len(examples), shots, biases))
        put(name, mean, bias, "examples", f"{len(examples)} example(s)")

    if not rows:
        raise UsageError("That would leave the model with no class.")
    _refuse_twins({name: vector for name, (vector, _) in rows.items()}, taught)
    vectors, offsets = (np.array(column, np.float32) for column in zip(*rows.values(), strict=True))
    edited = dataclasses.replace(manifest, classes=list(rows), taught=taught, changes=changes)
    return edited, ClassTable(vectors, offsets, table.metric)


def _refuse_twins(vectors: dict[str, np.ndarray], taught: Iterable[str]) -> None:
    stacked = np.array(list(vectors.values()))
    for name in taught:
        alike = np.abs(stacked - vectors[name]).max(axis=1) < 1e-6
        if twins := [other for other, same in zip(vectors, alike, strict=True) if same][1:]:
            first = list(vectors)[int(alike.argmax())]
            raise UsageError(f"Classes {first!r} and {twins[0]!r} would be indistinguishable.")
