"""An exported model, from Python."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.class_vectors import Row
from keras_attr.classify.familiarity import anchors_of
from keras_attr.errors import UnreadableImage, UsageError, first_line
from keras_attr.names import content_digest
from keras_attr.preprocessing.files import ImageLike, load_image
from keras_attr.preprocessing.sources import Images, content_of, listed, name_of
from keras_attr.serving import teaching, versions
from keras_attr.serving.export import save_version
from keras_attr.serving.manifest import EXTRA, Manifest
from keras_attr.serving.signatures import TOP_K, class_state
from keras_attr.serving.training_record import TrainingRecord

_BATCH_SIZE = 16
_REASONS = 5


@dataclasses.dataclass(frozen=True)
class Prediction:
    """The likeliest `labels`, best first. For an unreadable image they are empty; see `error`."""

    labels: list[str]
    probabilities: list[float]
    unknown: bool = False
    error: str | None = None


@dataclasses.dataclass(frozen=True)
class Explanation:
    """`attention` is `[parts, H, W]`.

    For a zero-shot model, `reasons` gives the attributes that most raised the winner above the
    runner-up, each with what it added to the lead and whether the image seems to have it.
    """

    winner: str
    runner_up: str | None
    attention: np.ndarray
    reasons: list[tuple[str, float, bool]]


def load(path: str | os.PathLike[str]) -> "ExportedModel":
    """Opens one version's folder, or the newest version in a model's folder."""
    return ExportedModel(path)


class ExportedModel:
    """Images are paths or encoded bytes. `path` is this version's folder."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = versions.resolve(Path(path))
        self._manifest = Manifest.read(self.path)

    @property
    def task(self) -> str:
        return self._manifest.task

    @property
    def classes(self) -> list[str]:
        """In table order; for a transfer model, its attributes."""
        return list(self._manifest.classes)

    @property
    def changes(self) -> list[str]:
        """What teaching changed between the parent version and this one."""
        return list(self._manifest.changes)

    def predict(self, images: Images, top_k: int | None = None) -> list[Prediction]:
        """One prediction an image: by default its best five classes, or all attributes."""
        if top_k is not None and top_k < 1:
            raise UsageError(f"top_k must be at least 1. Received: {top_k}")
        top_k = top_k or (None if self._manifest.tags else TOP_K)
        names, predictions = self.classes, []
        for outputs in self._run("scores", images):
            if isinstance(outputs, UnreadableImage):
                predictions.append(Prediction([], [], True, str(outputs)))
                continue
            order = np.argsort(-outputs["probabilities"], kind="stable")[:top_k]
            probabilities = outputs["probabilities"][order].tolist()
            unknown = bool(outputs.get("unknown", False))
            predictions.append(Prediction([names[at] for at in order], probabilities, unknown))
        return predictions

    def encode(self, images: Images) -> np.ndarray:
        """The codes, `[N, D]`."""
        return self._collect("encode", images)["code"]

    def explain(self, image: ImageLike) -> Explanation:
        if self._manifest.tags:
            raise UsageError("A transfer model has no parts to show.")
        shown = self._collect("explain", image)
        ranked = self.predict(image, top_k=2)[0].labels
        names, reasons = self._manifest.attribute_names, []
        if names and len(ranked) == 2:
            predicted = shown["attributes"][0]
            winner, rival = self._table().vectors[[self.classes.index(name) for name in ranked]]
            # Unstretched, the vectors are the table's own attributes again.
            lead = predicted * np.linalg.solve(self._manifest.transform().stretch(), winner - rival)
            best = [at for at in np.argsort(-lead)[:_REASONS] if lead[at] > 0]
            reasons = [(names[at], float(lead[at]), bool(predicted[at] > 0)) for at in best]
        return Explanation(ranked[0], next(iter(ranked[1:]), None), shown["attention"][0], reasons)

    def trained_on(self, images: Images) -> list[bool]:
        """Whether each file, byte for byte, was trained on or taught from."""
        known = self._record.digests
        return [content_digest(content_of(image)) in known for image in listed(images)]

    def teach(
        self,
        *,
        attributes: Mapping[str, Row] | None = None,
        examples: Mapping[str, Images] | None = None,
        remove: Iterable[str] = (),
        export_dir: str | os.PathLike[str] | None = None,
    ) -> "ExportedModel":
        """Adds, replaces or removes classes, and returns the version that it writes.

        Args:
            attributes: class name to {attribute: value}, in the units of the training table.
            examples: class name to a few images.
            remove: class names.
            export_dir: the model's folder to write to; by default this version's.
        """
        attributes, remove = attributes or {}, [remove] if isinstance(remove, str) else list(remove)
        shown = {name: listed(images) for name, images in (examples or {}).items()}
        teaching.check_lesson(self._manifest, attributes, shown, remove)
        folder = Path(export_dir or versions.model_folder(self.path))
        encoded = {name: self._collect("encode", images) for name, images in shown.items()}
        embeddings = {name: outputs["embedding"] for name, outputs in encoded.items()}
        manifest, table = teaching.apply_lesson(
            self._manifest, self._table(), attributes, embeddings, remove
        )
        manifest = dataclasses.replace(manifest, parent=versions.number(self.path))
        anchors = [self._module.anchors.numpy()]
        anchors += [anchors_of(o["summary"], np.zeros(len(o["summary"]))) for o in encoded.values()]
        digests = {content_digest(content_of(image)) for s in shown.values() for image in s}
        record = TrainingRecord(self._record.digests | digests)

        # A copy of its own, since other threads may be predicting with this one.
        module = _load_module(self.path)
        for name, value in class_state(manifest, table, np.concatenate(anchors)).items():
            getattr(module, name).assign(value)
        return ExportedModel(save_version(module, module.signatures, manifest, record, folder))

    @functools.cached_property
    def _module(self) -> Any:
        return _load_module(self.path)

    @functools.cached_property
    def _record(self) -> TrainingRecord:
        return TrainingRecord.read(self.path / EXTRA)

    def _table(self) -> ClassTable:
        module = self._module
        return ClassTable(module.vectors.numpy(), module.bias.numpy(), self._manifest.metric)

    def _collect(self, signature: str, images: Images) -> dict[str, np.ndarray]:
        given, values = listed(images), []
        if not given:
            raise UsageError("At least one image is needed. Received none.")
        for image, outputs in zip(given, self._run(signature, given), strict=True):
            if isinstance(outputs, UnreadableImage):
                raise UnreadableImage(f"{name_of(image)}: {outputs}")
            values.append(outputs)
        return {name: np.array([outputs[name] for outputs in values]) for name in values[0]}

    def _run(self, signature: str, images: Images) -> Iterator[dict[str, Any] | UnreadableImage]:
        remaining = iter(listed(images))
        while batch := [self._upload(image) for image in itertools.islice(remaining, _BATCH_SIZE)]:
            uploads = [b"" if isinstance(one, UnreadableImage) else one for one in batch]
            outputs = self._module.signatures[signature](image_bytes=tf.constant(uploads))
            arrays = {name: value.numpy() for name, value in outputs.items() if name != "labels"}
            for row, one in enumerate(batch):
                failed = isinstance(one, UnreadableImage)
                yield one if failed else {name: array[row] for name, array in arrays.items()}

    def _upload(self, image: ImageLike) -> Any:
        """Pillow reads more than the graph can, so the graph gets a lossless, resized copy."""
        try:
            pixels = load_image(image, self._manifest.image_size)
        except UnreadableImage as error:
            return error
        return tf.io.encode_png(pixels, compression=0).numpy()


def _load_module(version: Path) -> Any:
    try:
        return tf.saved_model.load(str(version))
    except Exception as error:  # Each file of a SavedModel has a reader with errors of its own.
        raise UsageError(
            f"{version} is damaged: {first_line(error)}\n"
            "`keras-attr export RUN_FOLDER` writes the model again."
        ) from error
