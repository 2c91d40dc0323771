"""A model in memory: the backbones that encode images, and the state that was fitted."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_attr._types import Answer, Ops, Tensor
from keras_attr.core.head import Head, InferenceGraph
from keras_attr.core.support_set import SupportSet
from keras_attr.features.encoder import Encoder
from keras_attr.features.stored import Arrays, StoredFeatures, joined
from keras_attr.heads.details import details_of
from keras_attr.heads.embedding import LAYERS, Embedder, Views
from keras_attr.names import content_digest
from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.files import ImageLike
from keras_attr.preprocessing.framing import Framing
from keras_attr.preprocessing.sizing import Sizing
from keras_attr.preprocessing.sources import content_of, listed
from keras_attr.preprocessing.tiling import Tiling

_MAPS_AT_ONCE = 32

# From a batch of pixels, whole numbers in float32, to their features.
Network = Callable[[Tensor], dict[str, Tensor]]


class Encoded(NamedTuple):
    """The features of some images. Their maps stay on disk until they are read."""

    stored: StoredFeatures
    summaries: np.ndarray
    image_vectors: np.ndarray | None

    def read(self, rows: np.ndarray, maps: bool = True) -> Arrays:
        """Returns the features of `rows` in float32."""
        features = self.stored.read(rows) if maps else {"summary": self.summaries[rows]}
        features |= {} if self.image_vectors is None else {"reading": self.image_vectors[rows]}
        return {name: values.astype(np.float32) for name, values in features.items()}

    def views(self, embedder: Embedder) -> Views:
        """Returns every image's views, without the attention."""
        rows = np.arange(len(self.summaries))
        if not embedder.parts:
            return embedder.views(self.read(rows, maps=False))
        return joined(list(self._chunks(embedder, rows)))

    def _chunks(self, embedder: Embedder, rows: np.ndarray) -> Iterator[Views]:
        for start in range(0, len(rows), _MAPS_AT_ONCE):
            views = embedder.views(self.read(rows[start : start + _MAPS_AT_ONCE]))
            del views["attention"]
            yield views


@dataclasses.dataclass(frozen=True)
class FeaturePipeline:
    """Turns images into features, with a backbone and perhaps a SigLIP, the `reader`.

    With a `framing`, the backbone sees an image in tiles.
    """

    backbone: Encoder
    reader: Encoder | None = None
    levels: Levels | None = None
    framing: Framing | Tiling | None = None

    @property
    def side(self) -> int:
        """The side in pixels to which images are squashed, or that of a `Tiling`'s tiles."""
        return self.framing.side if isinstance(self.framing, Framing) else self.backbone.image_size

    @property
    def sizing(self) -> Sizing:
        return Sizing.of(self.side, self.levels, self.framing)

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {"backbone": self.backbone} | ({"reader": self.reader} if self.reader else {})

    @property
    def without_reader(self) -> "FeaturePipeline":
        return dataclasses.replace(self, reader=None)

    def blank_reading(self, images: int) -> np.ndarray:
        """Stands in for the reader's features, in an answer that does not depend on them."""
        assert self.reader
        return np.zeros((images, *self.reader.shapes["summary"]), np.float32)

    def pixels(self, image: ImageLike) -> np.ndarray:
        return self.sizing.load(image).pixels

    def __call__(self, pixels: np.ndarray, details: bool = False) -> Arrays:
        """One image's features, as a batch. It does not use the cache.

        With a `Tiling`, the image is taken to fill the canvas.
        """
        networks = {role: functools.partial(_each, net) for role, net in self.encoders.items()}
        features = self.through(networks, pixels[None].astype(np.float32), details)
        return features | self.sizing.filling(pixels).size_feature

    def through(
        self, networks: Mapping[str, Network], pixels: Tensor, details: bool, ops: Ops = np
    ) -> Views:
        """The features of float32 `pixels`, with `networks` in the place of the `encoders`."""
        if self.framing:
            return self.framing.features(
                networks["backbone"], pixels, self.backbone.image_size, ops
            )
        features = networks["backbone"](pixels)
        features |= {"reading": networks["reader"](pixels)["summary"]} if self.reader else {}
        return features | details_of(features, pixels, ops) if details else features

    def encode(
        self,
        digests: np.ndarray,
        read: Callable[[int], bytes],
        *,
        maps: bool = False,
        details: bool = False,
        cache: bool = True,
        progress: bool = True,
    ) -> Encoded:
        options: dict[str, Any] = {"levels": self.levels, "cache": cache, "progress": progress}
        stored = self.backbone.encode(digests, read, maps=maps, details=details, **options)
        by_reader = self.reader and self.reader.encode(digests, read, **options)
        summaries = stored.summaries().astype(np.float32)
        image_vectors = by_reader.summaries().astype(np.float32) if by_reader else None
        return Encoded(stored, summaries, image_vectors)

    def encode_framed(self, pictures: Sequence[np.ndarray]) -> Arrays:
        """The features of images that were brought to size, through the cache."""
        assert self.framing
        tiles = self._tiles(pictures)
        stored = self.backbone.encode(
            np.array([content_digest(tile.tobytes()) for tile in tiles]),
            lambda row: content_of(listed(tiles[row])[0]),
            maps=True,
            more=tuple(name for name in LAYERS[:-1] if name in self.backbone.shapes),
            progress=False,
        ).read(np.arange(len(tiles)))
        features = {name: values.astype(np.float32) for name, values in stored.items()}
        return self.framing.joined(features)

    def _tiles(self, pictures: Sequence[np.ndarray]) -> np.ndarray:
        assert self.framing
        size, cut = self.backbone.image_size, self.framing.cut
        tiles = [cut(picture[None].astype("f"), size).astype(np.uint8) for picture in pictures]
        return np.concatenate(tiles)


def _each(encoder: Encoder, pixels: np.ndarray) -> Arrays:
    found = [encoder(image) for image in pixels.astype(np.uint8)]
    return {name: np.stack([features[name] for features in found]) for name in found[0]}


@dataclasses.dataclass(frozen=True)
class FittedState:
    """All of a model that is fitted: a few megabytes of plain arrays."""

    embedder: Embedder
    head: Head
    support: SupportSet

    @property
    def inference_graph(self) -> InferenceGraph:
        return InferenceGraph(self.embedder, self.head.answers())

    def with_support(self, **changes: Any) -> "FittedState":
        return dataclasses.replace(self, support=dataclasses.replace(self.support, **changes))

    def with_head(self, **changes: Any) -> "FittedState":
        return dataclasses.replace(self, head=dataclasses.replace(self.head, **changes))

    def answer(self, views: Views) -> Answer:
        return self.head.answers()(views | {"embedding": self.embedder.embed(views)})


@dataclasses.dataclass(frozen=True)
class Model:
    pipeline: FeaturePipeline
    state: FittedState

    def embed(self, pixels: np.ndarray) -> Views:
        """One image's views and embedding, as a batch."""
        return self.state.embedder(self.pipeline(pixels, self.state.embedder.details))
