"""Reads what formats 1 and 2 stored, and writes such an export again with other classes.

There, everything up to the embedding lies in the SavedModel's variables, and from format 2 on also
in a row of LiteRT stages. Format 2 kept thumbnails and names of training images, which no version
that is written now does.
"""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_attr.answers import Outputs
from keras_attr.core.head import Head
from keras_attr.core.model import FittedState
from keras_attr.core.support_set import SupportImages, SupportSet
from keras_attr.errors import UsageError, first_line
from keras_attr.gallery import Example, Gallery
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.embedding import Embedder, no_attention
from keras_attr.heads.novelty import Anchors
from keras_attr.kinds.classes.head import Classes
from keras_attr.names import content_digest
from keras_attr.rows import class_means, unit_rows
from keras_attr.store.integrity import damaged
from keras_attr.store.manifest import EXTRA, Manifest
from keras_attr.store.support_file import TRAINED_ON

EXAMPLES = Path(EXTRA, "examples.npz")
_LITERT = Path(EXTRA, "litert")
_CLASSES = _LITERT / "classes.npz"
_VARIABLES = Path("variables", "variables")
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


def has_head(manifest: Manifest) -> bool:
    """Whether its head can be read. An older model of tags has it inside its graph."""
    return bool(manifest.encoders) or not manifest.tags


def stages(version: Path, manifest: Manifest) -> list[bytes]:
    return [(version / _LITERT / f"{name}.tflite").read_bytes() for name in manifest.litert_stages]


def answerer(version: Path, manifest: Manifest) -> Callable[[np.ndarray], Outputs]:
    """Returns the function that `CpuRuntime` needs, made of the LiteRT stages."""
    from keras_attr.litert.graph import Graph

    graphs = [Graph(stage) for stage in stages(version, manifest)]
    answers = None if manifest.tags else Classes.of(manifest, *_table(version, manifest)).answers()

    def answer(pixels: np.ndarray) -> Outputs:
        values = {"pixels": pixels}
        for graph in graphs:
            values |= graph(values)
        batch = {name: value[None] for name, value in values.items()}
        if answers is None:
            # Each tag's probability was shifted, to pass its threshold at a half.
            batch.pop("summary")
            return batch | {"present": batch["probabilities"] > 0.5}
        # LiteRT has no empty tensors, so a model without parts gives no attention.
        return {"attention": no_attention(batch["maps"])} | batch | answers(batch)

    return answer


def read_classes(version: Path, manifest: Manifest) -> Classes:
    if manifest.tags:
        raise UsageError(
            f"{version} is a model of tags from an earlier release, whose tags cannot be read. "
            "`keras-attr export RUN_FOLDER` writes a version that can be taught and explained."
        )
    table, anchors = _table(version, manifest)
    if manifest.format > 2:
        return Classes.of(manifest, table, anchors)
    head = Classes.of(manifest, table, Anchors(anchors.vectors, _owners(version, manifest)))
    return dataclasses.replace(head, evidence=read_record(version / EXTRA, head.names).evidence)


@dataclasses.dataclass(frozen=True)
class Record:
    """A run folder's `training`, or an export's extra assets. `examples` follow the kept rows."""

    support: SupportSet
    evidence: dict[str, float]
    examples: list[Example]


def read_record(folder: Path, classes: list[str]) -> Record:
    trained_on = dict.fromkeys((folder / TRAINED_ON.name).read_text("ascii").split())
    if not (folder / EXAMPLES.name).exists():
        # Format 1 kept no counts, so they are taken as even.
        evidence = dict.fromkeys(classes, max(len(trained_on) / len(classes), 1.0))
        return Record(SupportSet(trained_on), evidence, [])
    with np.load(folder / EXAMPLES.name) as arrays:
        evidence = dict(zip(arrays["classes"].tolist(), arrays["evidence"].tolist(), strict=True))
        columns = (arrays[key].tolist() for key in ("names", "labels", "thumbnails"))
        examples = list(map(Example, *columns))
        if not examples:
            return Record(SupportSet(trained_on), evidence, [])
        # The files' own digests were not stored beside them.
        digests = [content_digest(example.thumbnail) for example in examples]
        images = SupportImages.of(digests, arrays["labels"], {"summary": arrays["summaries"]})
    return Record(SupportSet(trained_on, images), evidence, examples)


def of_run(
    embedder: Embedder, head: Head, task: str, folder: Path | None, gallery: Gallery
) -> FittedState:
    """Builds the state from what a run's `model.keras` gave, and the record in `folder`."""
    record = read_record(folder, head.names) if folder else Record(SupportSet(), {}, [])
    show_in(gallery, record.support.images.digests.tolist(), record.examples)
    if isinstance(head, Classes):
        vectors = head.anchors.vectors
        anchors = Anchors(vectors, guessed_owners(vectors, head.seen or head.names, task))
        head = dataclasses.replace(head, anchors=anchors, evidence=record.evidence)
    return FittedState(embedder, head, record.support)


def show_in(gallery: Gallery, digests: Sequence[str], examples: list[Example]) -> None:
    gallery.add(
        digests, [example.name for example in examples], lambda row: examples[row].thumbnail
    )


def write_classes(version: Path, copy: Path, head: Classes) -> None:
    """Overwrites the classes in a copy's variables, without loading or tracing its graph."""
    import tensorflow as tf

    values, answers = _variables(version, lambda key: True), head.answers()
    state = {"labels": head.names, "anchors": answers.novelty.anchors}
    state |= {name: getattr(answers, name) for name in ("vectors", "bias", "penalties")}
    values |= {name + _VALUE: value for name, value in state.items()}
    tf.raw_ops.SaveV2(
        prefix=str(copy / _VARIABLES),
        tensor_names=list(values),
        shape_and_slices=[""] * len(values),
        tensors=[tf.convert_to_tensor(value) for value in values.values()],
    )
    if (version / _CLASSES).exists():
        np.savez(
            copy / _CLASSES, vectors=answers.vectors, bias=answers.bias, anchors=state["anchors"]
        )


def guessed_owners(anchors: np.ndarray, names: Sequence[str], task: str) -> list[str]:
    """The class of each anchor of a model that was never taught, by the order of their making."""
    if task != "da" or len(anchors) < len(names):
        return list(names) if len(names) == len(anchors) else [""] * len(anchors)
    # The target's anchors came first, and each goes to the source's anchor that is nearest.
    return [names[label] for label in (anchors @ anchors[-len(names) :].T).argmax(axis=1)]


def _owners(version: Path, manifest: Manifest) -> list[str]:
    """Guesses each anchor's class, which these formats did not store."""
    anchors = _table(version, manifest)[1].vectors
    shown = [name for name, how in manifest.taught.items() if how != "attributes"]
    added = [name for name, how in manifest.taught.items() if how != "more examples"]
    of_run = manifest.seen or [name for name in manifest.classes if name not in added]
    first = guessed_owners(anchors[: len(anchors) - len(shown)], of_run, manifest.task)
    if any(first):
        return first + shown
    images = read_record(version / EXTRA, manifest.classes).support.images
    if not len(images):
        return [""] * len(anchors)
    means = unit_rows(class_means(unit_rows(images.wide_views()["summary"]), images.labels))
    return np.unique(images.labels)[(anchors @ means.T).argmax(axis=1)].tolist()


def _table(version: Path, manifest: Manifest) -> tuple[ClassTable, Anchors]:
    names = ("vectors", "bias", "anchors")
    if manifest.litert_stages:
        with np.load(version / _CLASSES) as arrays:
            vectors, bias, anchors = (arrays[name] for name in names)
    else:
        values = _variables(version, lambda key: key.removesuffix(_VALUE) in names)
        vectors, bias, anchors = (values[name + _VALUE] for name in names)
    owners = manifest.anchor_owners or [""] * len(anchors)
    return ClassTable(vectors, bias, manifest.metric), Anchors(anchors, owners)


def _variables(version: Path, is_wanted: Callable[[str], bool]) -> dict[str, Any]:
    import tensorflow as tf

    from keras_attr.store.saved_model import at_plain_path

    with at_plain_path(version) as plain:
        try:
            reader = tf.train.load_checkpoint(str(plain / _VARIABLES))
            keys = filter(is_wanted, reader.get_variable_to_shape_map())
            return {key: reader.get_tensor(key) for key in keys}
        except (tf.errors.OpError, ValueError, IndexError) as error:
            raise damaged(version, first_line(error)) from error
