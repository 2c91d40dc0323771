"""An export's signatures, and running them without TensorFlow."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from keras_attr import parallel
from keras_attr.answers import Outputs
from keras_attr.blas import on_one_blas_thread
from keras_attr.core.head import InferenceGraph
from keras_attr.core.kind import Kind
from keras_attr.core.model import FeaturePipeline
from keras_attr.errors import UnreadableImage
from keras_attr.kinds import KINDS
from keras_attr.names import column_texts
from keras_attr.preprocessing.files import ImageLike
from keras_attr.preprocessing.sizing import Loaded
from keras_attr.store.manifest import Manifest

INPUT = "image_bytes"
_WATCHED = "watched"

Answerer = Callable[[Loaded], Outputs]

# These are true, or 1, for bytes that are no image. All other outputs are blank then.
ALARMS = ("review", "unknown", "unknown_score")


def signatures(kind: Kind) -> dict[str, tuple[str, ...]]:
    """Returns each signature's output names. It gives those that the model has, and `valid`."""
    answer = (*kind.outputs, *ALARMS)
    found = {"serving_default": answer, "scores": (*answer, "scores")}
    found["encode"] = ("code", "embedding", "summary")
    return found | {"explain": ("attention", "attributes")} if kind.shows_attention else found


def fields_of(kind: Kind) -> list[str]:
    """What a file for other programs gives: all of an answer but its text and its input."""
    left_out = ("labels", "classes", "columns", "answers", "image_size")
    return [name for name in (*kind.outputs, *ALARMS) if name not in left_out]


class Reply(NamedTuple):
    """A signature's outputs for one image. With an `error`, they are blank and `valid` is false.

    The CPU engine gives the first backbone's `summary` with every signature, to watch for drift.
    """

    outputs: Outputs
    error: str | None = None
    summary: np.ndarray | None = None


class Runtime(Protocol):
    """Any number of threads may use one."""

    def run(self, signature: str, images: Sequence[ImageLike]) -> Iterator[Reply]: ...


class CpuRuntime:
    """Answers without TensorFlow. `answer` maps one image to a batch of outputs.

    `quick_answer` does the same, but need not give the right views and embedding.
    """

    def __init__(
        self, manifest: Manifest, answer: Answerer, quick_answer: Answerer | None = None
    ) -> None:
        self._answer, self._quick_answer = answer, quick_answer or answer
        self._kind, self._sizing = KINDS[manifest.kind], manifest.sizing
        texts = dict.fromkeys(("labels", "classes"), manifest.classes)
        texts |= column_texts(manifest.classes, manifest.columns)
        self._texts = {name: np.array(values, object) for name, values in texts.items()}
        # However many requests come at once, only this many images are under way. The one to spare
        # keeps a core busy while another waits for Python's lock.
        self._at_once = parallel.worker_count() + 1
        self._places = threading.Semaphore(self._at_once)
        self._first = threading.Lock()

    @classmethod
    def of(
        cls, manifest: Manifest, pipeline: FeaturePipeline, graph: InferenceGraph
    ) -> "CpuRuntime":
        embedder, first_opinion = graph.embedder, graph.first_opinion

        def from_features(features: Outputs) -> Outputs:
            views = embedder(features)
            watched = views["backbone" if "backbone" in embedder.viewed else "summary"]
            return views | graph.answers(views) | {_WATCHED: watched}

        def answer(image: Loaded) -> Outputs:
            return from_features(pipeline(image.pixels, embedder.details) | image.size_feature)

        def with_reader_if_in_doubt(image: Loaded) -> Outputs:
            assert first_opinion and pipeline.reader
            features = pipeline.without_reader(image.pixels, embedder.details)
            features["reading"] = pipeline.blank_reading(1)
            if not first_opinion(embedder.views(features)).is_sure[0]:
                features["reading"] = pipeline.reader(image.pixels)["summary"][None]
            return from_features(features)

        return cls(manifest, answer, with_reader_if_in_doubt if first_opinion else None)

    def run(self, signature: str, images: Sequence[ImageLike]) -> Iterator[Reply]:
        reply = functools.partial(self._reply, signature)
        if len(images) == 1:
            return map(reply, images)
        return parallel.in_order(reply, images, self._at_once)

    def _reply(self, signature: str, image: ImageLike) -> Reply:
        error = None
        answer = self._answer if signature == "encode" else self._quick_answer
        try:
            with self._places, self._sharing_cores():
                batch = answer(self._sizing.load(image))
        except UnreadableImage as unreadable:
            batch, error = self._blank, str(unreadable)
        values = {name: batch[name][0] for name in batch} | self._texts
        if "chosen" in values:
            values["answers"] = np.where(error is None, values["values"][values["chosen"]], "")
        outputs = {
            name: values[name] for name in signatures(self._kind)[signature] if name in values
        }
        if signature == "serving_default" and self._kind.top_k:
            ranked = outputs.pop("priorities", outputs["probabilities"])
            best = np.argsort(-ranked, kind="stable")[: self._kind.top_k]
            outputs["probabilities"] = outputs["probabilities"][best]
            outputs["labels"] = np.full(len(best), "", object) if error else values["labels"][best]
        summary = None if error else values.get(_WATCHED)
        return Reply(outputs | {"valid": np.array(error is None)}, error, summary)

    @contextlib.contextmanager
    def _sharing_cores(self) -> Iterator[None]:
        """A lone image may use all cores for its head. Beside others, it keeps to its own."""
        is_alone = self._first.acquire(blocking=False)
        try:
            with contextlib.nullcontext() if is_alone else on_one_blas_thread:
                yield
        finally:
            if is_alone:
                self._first.release()

    @functools.cached_property
    def _blank(self) -> Outputs:
        """What the SavedModel gives for bytes that are no image."""
        batch = self._answer(self._sizing.filling(np.zeros(self._sizing.shape, np.uint8)))
        return {name: np.full_like(values, name in ALARMS) for name, values in batch.items()}
