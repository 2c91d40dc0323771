"""Runs a frozen backbone with LiteRT and int8 weights. TensorFlow is needed once, to convert it."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from keras_attr import atomic, parallel, presets
from keras_attr.features.cache import CACHE_VERSION, FeatureCache, features_folder
from keras_attr.features.filling import SUMMARY, Arrays
from keras_attr.litert.graph import Graph

if TYPE_CHECKING:
    from keras_attr.backbones import Backbone

_LOG = logging.getLogger(__name__)
_LARGEST_FLOAT16 = np.finfo(np.float16).max


class LiteRtEngine:
    def __init__(self, content: bytes, fingerprint: str) -> None:
        self._graph, self._fingerprint = Graph(content), fingerprint
        self.workers = parallel.worker_count()

    @classmethod
    def of(cls, backbone: "Backbone", cache_dir: Path) -> "LiteRtEngine":
        return cls(converted(backbone, cache_dir), backbone.fingerprint())

    def cache(self, cache_dir: Path, keep: tuple[str, ...]) -> FeatureCache:
        layout = {name: (self._graph.output_shapes[name], "float16") for name in keep}
        folder = features_folder(cache_dir, self._fingerprint[:24], "litert_int8", *keep)
        # Whoever needs only the summaries later then finds them.
        return FeatureCache(
            folder, layout, None if keep == SUMMARY else self.cache(cache_dir, SUMMARY)
        )

    def stream(
        self, pixels: Callable[[int], np.ndarray], rows: Iterable[int], keep: tuple[str, ...]
    ) -> Iterator[Arrays]:
        def encode(row: int) -> Arrays:
            features = self._graph({"pixels": pixels(row)})
            return {name: _narrowed(features[name])[None] for name in keep}

        return parallel.in_order(encode, rows, self.workers)


class NamedBackbone:
    """Remembers which conversion a name led to, so that it is found without building the model."""

    def __init__(self, name: str, image_size: int, two_stages: bool, cache_dir: Path) -> None:
        origin = presets.locate(name, with_weights=True).origin
        key = hashlib.sha256(repr((origin, image_size, two_stages)).encode()).hexdigest()
        self._cache_dir = cache_dir
        # Only a commit on Hugging Face is sure to keep its weights.
        self._link = _stored(cache_dir, key, ".link") if origin.startswith("hf://") else None

    def fingerprint(self) -> str | None:
        """None until it has been converted."""
        if not (self._link and self._link.exists()):
            return None
        known = self._link.read_text("ascii")
        return known if _stored(self._cache_dir, known, ".tflite").exists() else None

    def ready_engine(self) -> LiteRtEngine | None:
        if not (fingerprint := self.fingerprint()):
            return None
        return LiteRtEngine(
            _stored(self._cache_dir, fingerprint, ".tflite").read_bytes(), fingerprint
        )

    def engine(self, build: Callable[[], "Backbone"]) -> LiteRtEngine:
        if ready := self.ready_engine():
            return ready
        backbone = build()
        engine = LiteRtEngine.of(backbone, self._cache_dir)
        if self._link:
            atomic.write_bytes(self._link, backbone.fingerprint().encode())
        return engine


def converted(backbone: "Backbone", cache_dir: Path) -> bytes:
    """A float32 backbone as a LiteRT model with int8 weights, made once."""
    path = _stored(cache_dir, backbone.fingerprint(), ".tflite")
    if not path.exists():
        from keras_attr.litert.convert import convert_backbone

        _LOG.info("Converting the backbone for LiteRT. This is done once.")
        atomic.write_bytes(path, convert_backbone(backbone, int8=True))
    return path.read_bytes()


def _stored(cache_dir: Path, key: str, suffix: str) -> Path:
    return cache_dir / "litert" / f"{CACHE_VERSION}-{key[:24]}{suffix}"


def _narrowed(values: np.ndarray) -> np.ndarray:
    return values.clip(-_LARGEST_FLOAT16, _LARGEST_FLOAT16).astype(np.float16)
