"""Images in, a frozen backbone's features out."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_attr.backbones import Backbone, load_backbone
from keras_attr.errors import UnreadableImage, UsageError
from keras_attr.features import hardware
from keras_attr.features.cache import default_cache_dir
from keras_attr.features.engine import MAPS_AND_SUMMARY, SUMMARY, TensorFlowEngine
from keras_attr.features.filling import first_of_each, joined, store
from keras_attr.names import content_digest
from keras_attr.preprocessing.files import load_image
from keras_attr.preprocessing.sources import Images, content_of, listed, name_of
from keras_attr.progress import progress_bar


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
        precision: `"float32"`, `"bfloat16"` or `"auto"`, for a backbone given by name.
        xla: `"on"`, `"off"` or `"auto"`.
        cache_dir: by default `$KERAS_ATTR_CACHE`, or else the user cache.
    """

    def __init__(
        self,
        backbone: str | Backbone = "dinov2-small",
        image_size: int = 224,
        *,
        precision: str = "auto",
        xla: str = "auto",
        cache_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        if precision not in ("auto", "float32", "bfloat16") or xla not in ("auto", "on", "off"):
            raise UsageError(
                "precision is auto, float32 or bfloat16, and xla is auto, on or off. "
                f"Received: {precision!r} and {xla!r}"
            )
        if isinstance(backbone, str):
            backbone = load_backbone(backbone, image_size, dtype=hardware.dtype_policy(precision))
        self.backbone = backbone
        self._cache_dir = Path(cache_dir or default_cache_dir())
        self._engine = TensorFlowEngine(backbone, xla)

    def extract(self, images: Images, *, maps: bool = False, cache: bool = True) -> Features:
        """Images are paths or encoded bytes. An unreadable one raises a `UsageError`."""
        given, keep = listed(images), MAPS_AND_SUMMARY if maps else SUMMARY
        if not given:
            raise UsageError("At least one image is needed. Received none.")

        def pixels(row: int) -> np.ndarray:
            try:
                return load_image(given[row], self.backbone.image_size)
            except UnreadableImage as error:
                raise UnreadableImage(f"{name_of(given[row])}: {error}") from error

        if not cache:
            return Features(**joined(list(self._engine.stream(pixels, range(len(given)), keep))))
        digests = np.array([content_digest(content_of(image)) for image in given])
        stored, rows = self._engine.cache(self._cache_dir, keep), first_of_each(digests)
        rows = rows[stored.lacks(digests[rows])]
        with progress_bar("encode", len(rows), "image", shown=len(rows) > 100) as bar:
            store(stored, digests[rows], self._engine.stream(pixels, rows.tolist(), keep), bar)
        return Features(**stored.read(digests))
