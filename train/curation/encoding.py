"""Encodes images and words for `label`, `search` and `audit`."""

import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_attr import presets
from keras_attr.core.model import FeaturePipeline
from keras_attr.core.training import embedder_for
from keras_attr.features.cache import default_cache_dir
from keras_attr.features.encoder import Encoder
from keras_attr.heads.embedding import Embedder, Views
from keras_attr.names import content_digest
from keras_attr.preprocessing.contrast import Levels
from keras_attr.rows import unit_rows
from keras_attr.words.text_encoder import TextEncoder

_ANYTHING_SHARE = 0.5

Read = Callable[[int], bytes]


class Seen(NamedTuple):
    """Only the views of one `viewer` can be compared: it holds the parts that were found."""

    viewer: Embedder
    views: Views


class PileEncoder:
    """The SigLIP that reads words is opened, and downloaded, only once it is asked for."""

    def __init__(
        self, backbone: str | None = None, cache_dir: Path | None = None, progress: bool = True
    ) -> None:
        self._progress = progress
        self._backbone = backbone or presets.DEFAULT_BACKBONE
        self._cache_dir = Path(cache_dir or default_cache_dir())
        self._encoders, self._opening = dict[str, Encoder](), threading.Lock()

    def open(self) -> "PileEncoder":
        """Refuses a backbone that cannot be had."""
        self._encoder(self._backbone)
        return self

    def see(
        self,
        digests: np.ndarray,
        read: Read,
        viewer: Embedder | None = None,
        levels: Levels | None = None,
    ) -> Seen:
        """Without a `viewer`, the parts are found in these images."""
        pipeline = FeaturePipeline(self._encoder(self._backbone), levels=levels)
        encoded = pipeline.encode(digests, read, details=True, progress=self._progress)
        viewer = viewer or embedder_for(encoded, np.arange(len(digests)), seed=0)
        return Seen(viewer, encoded.views(viewer))

    def views_of(self, content: bytes, viewer: Embedder) -> Views:
        """Of one image from outside the pile, which the cache does not keep."""
        pipeline, digests = (
            FeaturePipeline(self._encoder(self._backbone)),
            np.array([content_digest(content)]),
        )
        encoded = pipeline.encode(
            digests, lambda _: content, details=True, cache=False, progress=False
        )
        return encoded.views(viewer)

    def readings(self, digests: np.ndarray, read: Read) -> np.ndarray:
        """Unit vectors that can be compared with those of `words`."""
        features = self._encoder(self._reader).encode(digests, read, progress=self._progress)
        return unit_rows(features.summaries().astype(np.float32))

    def words(self, text: str) -> np.ndarray:
        """Less some of what any words say, or a few plain photographs would lead every search."""
        query, anything = self._texts.class_vectors([text, "thing"], {})
        return unit_rows(query - _ANYTHING_SHARE * anything)

    @functools.cached_property
    def _reader(self) -> str:
        reads_words = self._backbone != "alexnet" and presets.locate(self._backbone, True).is_siglip
        return self._backbone if reads_words else presets.READER

    @functools.cached_property
    def _texts(self) -> TextEncoder:
        return TextEncoder(self._reader, self._cache_dir)

    def _encoder(self, name: str) -> Encoder:
        if name not in self._encoders:
            with self._opening:
                if name not in self._encoders:
                    self._encoders[name] = Encoder.named(name, cache_dir=self._cache_dir)
        return self._encoders[name]
