"""An exported model, from Python."""

import dataclasses
import functools
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from keras_attr.classify.class_vectors import Row
from keras_attr.classify.familiarity import anchors_of, familiarity
from keras_attr.errors import UnreadableImage, UsageError
from keras_attr.features.cache import default_cache_dir
from keras_attr.names import content_digest
from keras_attr.preprocessing.files import ImageLike
from keras_attr.preprocessing.sources import AnyImage, Images, content_of, listed, name_of
from keras_attr.preprocessing.thumbnails import thumbnail
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar
from keras_attr.serving import litert_form, teaching, versions
from keras_attr.serving.answers import Explanation, Prediction, reasons_for
from keras_attr.serving.manifest import EXTRA, Manifest
from keras_attr.serving.runtime import (
    TOP_K,
    Classes,
    Reply,
    Runtime,
    open_runtime,
    runs_on_litert,
    signature_names,
)
from keras_attr.serving.training_record import Example, TrainingRecord
from keras_attr.words.prompts import Descriptions, described_classes
from keras_attr.words.text_encoder import TextEncoder

_LOG = logging.getLogger(__name__)
_NEAREST = 4
_MOST_KEPT_EXAMPLES = 20


def load(path: str | os.PathLike[str], *, engine: str = "auto") -> "ExportedModel":
    """Opens one version's folder, or the newest version in a model's folder.

    `engine="auto"` runs the export's LiteRT form if it has one, which needs no TensorFlow.
    `"tensorflow"` runs the SavedModel itself, as TF Serving does, and can use a GPU.
    """
    return ExportedModel(path, engine=engine)


class ExportedModel:
    """`path` is this version's folder. Any number of threads may share one.

    An image is a path, encoded bytes, an open file, a PIL image or a uint8 array in RGB order.
    """

    def __init__(self, path: str | os.PathLike[str], *, engine: str = "auto") -> None:
        self.path = versions.resolve(Path(path))
        self._manifest = Manifest.read(self.path)
        self._on_litert = runs_on_litert(self.path, self._manifest, engine)

    @property
    def engine(self) -> str:
        return "litert" if self._on_litert else "tensorflow"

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

    @property
    def unknown_threshold(self) -> float | None:
        """The `unknown_score` above which an image is unknown. None if it flags no image."""
        least_cosine = self._manifest.unknown_below
        return None if least_cosine is None else 1 - least_cosine

    def predict(
        self,
        images: Images,
        top_k: int | None = None,
        *,
        unknown_threshold: float | None = None,
        progress: bool = True,
    ) -> list[Prediction]:
        """One prediction an image: by default its best five classes, or all attributes.

        `progress` shows a bar on standard error, once the job has taken a few seconds.
        """
        if top_k is not None and top_k < 1:
            raise UsageError(f"top_k must be at least 1. Received: {top_k}")
        if unknown_threshold is not None and self._manifest.tags:
            raise UsageError("A model of tags flags no image as unknown, so it takes no threshold.")
        if unknown_threshold is not None and not 0 <= unknown_threshold <= 2:
            raise UsageError(f"The unknown threshold lies in 0–2. Received: {unknown_threshold}")
        top_k = top_k or (None if self._manifest.tags else TOP_K)
        given, names, predictions = listed(images), self.classes, []
        for image, (outputs, error) in zip(
            given, self._run("scores", given, progress), strict=True
        ):
            if error is not None:
                predictions.append(Prediction([], [], True, error))
                continue
            order = np.argsort(-outputs["probabilities"], kind="stable")[:top_k]
            unknown = bool(outputs.get("unknown", False))
            score = float(outputs["unknown_score"]) if "unknown_score" in outputs else None
            if unknown_threshold is not None:
                score = self._unknown_score(image) if score is None else score
                unknown = bool(score > unknown_threshold)
            predictions.append(
                Prediction(
                    [names[at] for at in order],
                    outputs["probabilities"][order].tolist(),
                    unknown,
                    unknown_score=score,
                )
            )
        return predictions

    def encode(self, images: Images) -> np.ndarray:
        """The codes, `[N, D]`."""
        return self._collect("encode", images)["code"]

    def explain(self, image: AnyImage) -> Explanation:
        if self._manifest.tags:
            raise UsageError("A transfer model has no parts to show.")
        image = listed(image)[0]  # An open file can be read only once.
        shown = self._collect("explain", image)
        ranked = self.predict(image, top_k=2)[0].labels
        reasons, taught = [], self._manifest.taught
        described = [name for name in ranked if taught.get(name, "attributes") == "attributes"]
        if self._manifest.attribute_names and len(described) == 2:
            winner, rival = self._runtime.classes().table.vectors[
                [self.classes.index(name) for name in ranked]
            ]
            reasons = reasons_for(shown["attributes"][0], winner, rival, self._manifest.transform())
        nearest = self._record.nearest(self._collect("encode", image)["summary"][0], _NEAREST)
        runner_up = next(iter(ranked[1:]), None)
        return Explanation(ranked[0], runner_up, shown["attention"][0], reasons, nearest)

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
        append: bool = False,
        names: Iterable[str] = (),
        descriptions: Mapping[str, str | Sequence[str]] | None = None,
        export_dir: str | os.PathLike[str] | None = None,
    ) -> "ExportedModel":
        """Adds, replaces or removes classes, and returns the version that it writes.

        Args:
            attributes: class name to {attribute: value}, in the units of the training table.
            examples: class name to a few images.
            remove: class names.
            append: add the examples of a known class to what it has, and do not replace it.
            names: of new classes, for a model that reads words.
            descriptions: class name to a sentence or several, for such a model.
            export_dir: the model's folder to write to; by default this version's.
        """
        lesson = teaching.Lesson(
            attributes or {},
            {name: listed(images) for name, images in (examples or {}).items()},
            [remove] if isinstance(remove, str) else list(remove),
            append,
            described_classes(names, descriptions or {}),
        )
        lesson.check(self._manifest)
        folder = Path(export_dir or versions.model_folder(self.path))
        known = self._runtime.classes()
        editor, anchors = (
            teaching.ClassEditor(self._manifest, known.table, self._record),
            [known.anchors],
        )
        for name in lesson.remove:
            editor.remove(name)
        if lesson.attributes:
            editor.describe(lesson.attributes)
        for name, images in lesson.examples.items():
            encoded = self._collect("encode", images)
            shown = self._record_of(name, images, encoded["summary"])
            editor.show(name, encoded["embedding"], shown, append)
            anchors.append(anchors_of(encoded["summary"], np.zeros(len(images))))
        if trust := self._manifest.trust():
            named = editor.read(lesson.described, functools.partial(_text_vectors, trust.reader))
            if len(named):
                width, threshold = known.anchors.shape[1], self._manifest.unknown_below
                anchors.append(trust.named_anchors(named, width, threshold))
        manifest, table, record = editor.finish()
        manifest = dataclasses.replace(manifest, parent=versions.number(self.path), copy_of=None)

        classes = Classes(table, np.concatenate(anchors))
        with versions.locked(folder):
            self._warn_of_newer_versions(folder)
            version = versions.publish(
                folder, lambda new: self._copy(new, manifest, classes, record)
            )
        return ExportedModel(version, engine=self.engine)

    def _copy(
        self, copy: Path, manifest: Manifest, classes: Classes, record: TrainingRecord
    ) -> None:
        """Writes this version again, with other classes."""
        from keras_attr.serving import saved_model, warmup  # They import TensorFlow.

        saved_model.copy_with(self.path, copy, saved_model.class_state(manifest, classes))
        manifest.write(copy)
        record.write(copy / EXTRA)
        warmup.write_warmup(copy, signature_names(manifest))
        if manifest.litert_stages:
            litert_form.write_stages(copy, litert_form.read_stages(self.path, manifest))
            litert_form.write_classes(copy, classes)

    def _warn_of_newer_versions(self, folder: Path) -> None:
        found = [version.resolve() for version in versions.versions(folder)]
        if self.path.resolve() in found[:-1]:
            _LOG.warning(
                "This teaches version %s, so what came after it, up to version %s, is not in the "
                "new version.",
                *(self.path.resolve().name, found[-1].name),
            )

    @functools.cached_property
    def _runtime(self) -> Runtime:
        return open_runtime(self.path, self._manifest, self._on_litert)

    @functools.cached_property
    def _record(self) -> TrainingRecord:
        return TrainingRecord.read(self.path / EXTRA)

    def _record_of(
        self, label: str, images: Sequence[ImageLike], summaries: np.ndarray
    ) -> TrainingRecord:
        """With thumbnails only if the model keeps those of its own training images."""
        kept = images[:_MOST_KEPT_EXAMPLES] if self._record.examples else []
        examples = [
            Example(Path(name_of(image)).name, label, thumbnail(image), summary)
            for image, summary in zip(kept, summaries, strict=False)
        ]
        digests = frozenset(content_digest(content_of(image)) for image in images)
        return TrainingRecord(digests, examples=examples)

    def _unknown_score(self, image: ImageLike) -> float:
        """For an export of format 1, whose signatures lack it."""
        summary = self._collect("encode", image)["summary"]
        return 1 - float(familiarity(summary, self._runtime.classes().anchors)[0])

    def _collect(self, signature: str, images: Images) -> dict[str, np.ndarray]:
        given, values = listed(images), []
        if not given:
            raise UsageError("At least one image is needed. Received none.")
        for image, (outputs, error) in zip(given, self._run(signature, given), strict=True):
            if error is not None:
                raise UnreadableImage(f"{name_of(image)}: {error}")
            values.append(outputs)
        return {name: np.array([outputs[name] for outputs in values]) for name in values[0]}

    def _run(
        self, signature: str, images: Sequence[ImageLike], progress: bool = True
    ) -> Iterator[Reply]:
        replies, shown = self._runtime.run(signature, images), progress and len(images) > 1
        with progress_bar(
            "predict", len(images), "image", shown=shown, delay=SECONDS_UNSHOWN
        ) as bar:
            for reply in replies:
                bar.update()
                yield reply


def _text_vectors(reader: str, names: Sequence[str], descriptions: Descriptions) -> np.ndarray:
    return TextEncoder(reader, default_cache_dir()).class_vectors(names, descriptions)
