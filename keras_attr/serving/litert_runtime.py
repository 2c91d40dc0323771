"""An export's signatures, from its LiteRT form and NumPy."""

import functools
import threading
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from keras_attr import parallel
from keras_attr.classify.familiarity import familiarity
from keras_attr.errors import UnreadableImage, first_line
from keras_attr.litert.graph import Graph
from keras_attr.preprocessing.files import ImageLike, load_image
from keras_attr.serving import litert_form
from keras_attr.serving.manifest import Manifest
from keras_attr.serving.runtime import TOP_K, Classes, Reply, damaged

Values = dict[str, np.ndarray]


class LiteRtRuntime:
    def __init__(self, version: Path, manifest: Manifest) -> None:
        self._manifest = manifest
        self._labels = np.array(manifest.classes, object)
        self._penalties = np.array(manifest.penalties(), np.float32)
        # However many requests come at once, only this many images are held at full size.
        self._cores = threading.Semaphore(parallel.worker_count())
        try:
            self._stages = list(map(Graph, litert_form.read_stages(version, manifest).values()))
            self._classes = None if manifest.tags else litert_form.read_classes(version, manifest)
        except (OSError, ValueError, RuntimeError, EOFError, zipfile.BadZipFile) as error:
            raise damaged(version, first_line(error)) from error

    def classes(self) -> Classes:
        assert self._classes
        return self._classes

    def run(self, signature: str, images: Sequence[ImageLike]) -> Iterator[Reply]:
        reply = functools.partial(self._reply, signature)
        if len(images) == 1:
            return map(reply, images)
        return parallel.in_order(reply, images, parallel.worker_count())

    def _reply(self, signature: str, image: ImageLike) -> Reply:
        try:
            with self._cores:
                values = {"pixels": load_image(image, self._manifest.image_size)}
                for stage in self._stages:
                    values |= stage(values)
        except UnreadableImage as error:
            return Reply(self._blank(signature), str(error))
        return Reply(self._outputs(signature, values) | {"valid": np.array(True)})

    def _outputs(self, signature: str, values: Values) -> Values:
        if self._manifest.tags:
            if signature == "encode":
                return {"code": values["code"]}
            scored = {"labels": self._labels, "probabilities": values["probabilities"]}
            return scored | {"scores": values["scores"]} if signature == "scores" else scored
        if signature == "encode":
            return {name: values[name] for name in ("code", "embedding", "summary")}
        if signature == "explain":
            return self._explained(values)
        scored = self._scored(values)
        if signature == "scores":
            return scored
        best = np.argsort(-scored["probabilities"], kind="stable")[:TOP_K]
        del scored["scores"]
        return scored | {name: scored[name][best] for name in ("labels", "probabilities")}

    def _scored(self, values: Values) -> Values:
        manifest, (table, anchors) = self._manifest, self.classes()
        scores = next(table.chunks(values["embedding"][None]))[0]
        logits = manifest.scale * (scores - self._penalties)
        odds = np.exp(logits - logits.max())
        familiar = familiarity(values["summary"][None], anchors)[0]
        return {
            "labels": self._labels,
            "scores": scores,
            "probabilities": odds / odds.sum(),
            "unknown": np.array(familiar < manifest.least_familiarity),
            "unknown_score": np.array(max(1 - familiar, 0), np.float32),
        }

    def _explained(self, values: Values) -> Values:
        # LiteRT has no empty tensors, so a model without parts gives no attention.
        no_parts = np.zeros((0, *values["maps"].shape[:2]), np.float32)
        shown = {"attention": values.get("attention", no_parts)}
        if self._manifest.class_vector_transform:
            stretch = self._manifest.transform().stretch().astype(np.float32)
            shown["attributes"] = values["embedding"][: len(stretch)] @ stretch
        return shown

    def _blank(self, signature: str) -> Values:
        """What the SavedModel gives for bytes that are no image."""
        shapes = {name: shape for s in self._stages for name, shape in s.output_shapes.items()}
        outputs = self._outputs(signature, {n: np.zeros(s, np.float32) for n, s in shapes.items()})
        blank = {name: np.zeros_like(value) for name, value in outputs.items()}
        if "labels" in outputs:
            names_all = signature == "scores" or self._manifest.tags
            blank["labels"] = self._labels if names_all else np.full_like(outputs["labels"], "")
        if "unknown" in outputs:
            blank |= {"unknown": np.array(True), "unknown_score": np.array(1, np.float32)}
        return blank | {"valid": np.array(False)}
