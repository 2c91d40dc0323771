"""An image's pixels and patches, at the scale that its things need."""

import functools
from typing import NamedTuple

import numpy as np

from keras_attr import presets
from keras_attr.core.model import FeaturePipeline
from keras_attr.dense.planning import MOST_TILES, stride_of
from keras_attr.features.encoder import Encoder
from keras_attr.heads.embedding import PATCHES
from keras_attr.preprocessing.files import load_resized, upright_size
from keras_attr.preprocessing.tiling import OVERLAP, Tiling

_TILE_SIDE = 24  # In patches. One size serves all images, since each size is a graph to build.


class Maps(NamedTuple):
    """`patches` `[h, w, C]` are in float16, and lie edge to edge over `pixels` `[H, W, 3]`."""

    pixels: np.ndarray
    patches: np.ndarray

    @property
    def extent(self) -> np.ndarray:
        """The width and height, in patches."""
        return np.array(self.patches.shape[1::-1], np.float32)

    @property
    def stride(self) -> int:
        return len(self.pixels) // len(self.patches)


class MapEncoder:
    def __init__(self, backbone: Encoder) -> None:
        self._given, self.stride = backbone, stride_of(backbone)

    def encode(self, content: bytes, side: float) -> Maps:
        """Gives the image's longer side so many patches, or as many as the most tiles allow."""
        size, tile = np.array(upright_size(content)), self._backbone.image_size
        step = tile // self.stride - OVERLAP
        while True:
            extent = np.round(side * size / size.max()).clip(1).astype(int)
            columns, rows = np.ceil((extent - OVERLAP) / step).clip(1).astype(int).tolist()
            if rows * columns <= MOST_TILES:
                break
            side *= 0.95
        (width, height), tiling = extent.tolist(), Tiling(tile, self.stride, rows, columns)
        picture = load_resized(content, (width * self.stride, height * self.stride), None)
        pipeline = FeaturePipeline(self._backbone, framing=tiling)
        patches = PATCHES.views(pipeline.encode_framed([tiling.padded(picture)]))["patches"]
        return Maps(np.asarray(picture), patches[0, :height, :width].astype(np.float16))

    @functools.cached_property
    def _backbone(self) -> Encoder:
        given = self._given
        is_free = given.image_size == presets.DEFAULT_IMAGE_SIZE and given.takes_other_sizes
        return given.like(str(given.origin), _TILE_SIDE * self.stride) if is_free else given
