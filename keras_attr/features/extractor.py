"""Images in, a frozen backbone's features out."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from keras_attr.errors import UnreadableImage, UsageError
from keras_attr.features.cache import default_cache_dir
from keras_attr.features.choice import ENGINES, uses_litert
from keras_attr.features.filling import (
    MAPS_AND_SUMMARY,
    SUMMARY,
    Engine,
    first_of_each,
    joined,
    store,
)
from keras_attr.features.litert_engine import LiteRtEngine, NamedBackbone
from keras_attr.names import content_digest
from keras_attr.preprocessing.files import load_image
from keras_attr.preprocessing.sources import Images, content_of, listed, name_of
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar

if TYPE_CHECKING:
    from keras_attr.backbones import Backbone


class Features(NamedTuple):
    """In float16: `summary` `[N, C]`, and `maps` `[N, H, W, C]` if they were asked for."""

    summary: np.ndarray
    maps: np.ndarray | None = None


class FeatureExtractor:
    """Encodes each image once. It shares its cache with every run on the same backbone.

        summaries = FeatureExtractor("dinov2-small").extract(paths).summary

    Args:
        backbone: a name that `load_backbone` takes, or a `Backbone`, which must not change.
        image_size: the side in pixels, for a backbone given by name.
        engine: `"litert"` has int8 weights, and needs TensorFlow only the first time. `"auto"`
            takes it on a CPU, for a pre-trained backbone given by name and without a `precision`,
            and otherwise `"tensorflow"`.
        precision: `"float32"`, `"bfloat16"` or `"auto"`, for a backbone given by name.
        xla: `"on"`, `"off"` or `"auto"`.
        cache_dir: by default `$KERAS_ATTR_CACHE`, or else the user cache.
        progress: show a bar on standard error, once a job has taken a few seconds.
    """

    def __init__(
        self,
        backbone: "str | Backbone" = "dinov2-small",
        image_size: int = 224,
        *,
        engine: str = "auto",
        precision: str = "auto",
        xla: str = "auto",
        cache_dir: str | os.PathLike[str] | None = None,
        progress: bool = True,
    ) -> None:
        self._progress = progress
        if precision not in ("auto", "float32", "bfloat16") or xla not in ("auto", "on", "off"):
            raise UsageError(
                "precision is auto, float32 or bfloat16, and xla is auto, on or off. "
                f"Received: {precision!r} and {xla!r}"
            )
        if engine not in ENGINES:
            raise UsageError(f"engine is one of {', '.join(ENGINES)}. Received: {engine!r}")
        self.image_size = image_size if isinstance(backbone, str) else backbone.image_size
        self._cache_dir = Path(cache_dir or default_cache_dir())
        is_pretrained = isinstance(backbone, str) and backbone != "convnet"
        self._engine: Engine
        if uses_litert(engine, precision, is_pretrained):
            self._engine = _litert_engine(backbone, image_size, self._cache_dir)
        else:
            from keras_attr.features.tensorflow_engine import TensorFlowEngine

            self._engine = TensorFlowEngine(_built(backbone, image_size, precision), xla)

    def extract(self, images: Images, *, maps: bool = False, cache: bool = True) -> Features:
        """Takes images as `ExportedModel` does. An unreadable one raises a `UsageError`."""
        given, keep = listed(images), MAPS_AND_SUMMARY if maps else SUMMARY
        if not given:
            raise UsageError("At least one image is needed. Received none.")

        def pixels(row: int) -> np.ndarray:
            try:
                return load_image(given[row], self.image_size)
            except UnreadableImage as error:
                raise UnreadableImage(f"{name_of(given[row])}: {error}") from error

        if not cache:
            return Features(**joined(list(self._engine.stream(pixels, range(len(given)), keep))))
        digests = np.array([content_digest(content_of(image)) for image in given])
        return self._through_cache(digests, pixels, keep)

    def extract_known(self, digests: np.ndarray, read: Callable[[int], bytes]) -> Features:
        """The summaries of files whose `content_digest` is known. Only new ones are read."""
        return self._through_cache(
            digests, lambda row: load_image(read(row), self.image_size), SUMMARY
        )

    def _through_cache(
        self, digests: np.ndarray, pixels: Callable[[int], np.ndarray], keep: tuple[str, ...]
    ) -> Features:
        stored, rows = self._engine.cache(self._cache_dir, keep), first_of_each(digests)
        rows = rows[stored.lacks(digests[rows])]
        with progress_bar(
            "encode", len(rows), "image", shown=self._progress, delay=SECONDS_UNSHOWN
        ) as bar:
            store(stored, digests[rows], self._engine.stream(pixels, rows.tolist(), keep), bar)
        return Features(**stored.read(digests))


def _litert_engine(backbone: "str | Backbone", image_size: int, cache_dir: Path) -> LiteRtEngine:
    if not isinstance(backbone, str):
        return LiteRtEngine.of(backbone, cache_dir)
    named = NamedBackbone(backbone, image_size, two_stages=False, cache_dir=cache_dir)
    return named.engine(lambda: _built(backbone, image_size, "float32"))


def _built(backbone: "str | Backbone", image_size: int, precision: str) -> "Backbone":
    from keras_attr.backbones import load_backbone
    from keras_attr.features import hardware

    if not isinstance(backbone, str):
        return backbone
    return load_backbone(backbone, image_size, dtype=hardware.dtype_policy(precision))
