"""Encodes a data set's images and a few changed copies of each, for a decoder to learn from."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance

from keras_attr.core.dataset import Dataset
from keras_attr.core.model import FeaturePipeline
from keras_attr.dense.decoder import applied
from keras_attr.heads.embedding import PATCHES, Dense, Views
from keras_attr.heads.whitening import principal_axes
from keras_attr.preprocessing.tiling import Tiling
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar
from keras_attr.regions import Size
from keras_attr.rows import floats, thinned, unit_rows

_CHANNELS, _WHITENING = 256, 0.25
_SURVEYED_IMAGES, _SAMPLED_PATCHES, _TURNED_IMAGES = 12, 8000, 2
_PATCHES_OF_COPIES = 120_000
_ZOOMS = (1.0, 0.8, 1.25, 0.65, 1.5, 0.9, 1.1, 0.5)
_LIGHT = 0.15
_TILES_AT_ONCE = 12


class Place(NamedTuple):
    """Where an image's top left corner lies on the canvas. A negative side is mirrored."""

    left: int
    top: int
    width: int
    height: int

    @property
    def size(self) -> Size:
        return abs(self.width), abs(self.height)

    @property
    def corner(self) -> tuple[int, int]:
        return self.left + min(self.width, 0), self.top + min(self.height, 0)

    def edges(self, shares: np.ndarray) -> np.ndarray:
        """Moves boxes `[N, 4]` from shares of the image to the canvas."""
        corners = shares.reshape(-1, 2, 2) * [self.width, self.height] + [self.left, self.top]
        return floats(np.sort(corners, axis=1).reshape(-1, 4))

    def mirrored(self, picture: Image.Image) -> Image.Image:
        if self.width < 0:
            picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        return picture.transpose(Image.Transpose.FLIP_TOP_BOTTOM) if self.height < 0 else picture


class Scene(NamedTuple):
    """An image or a copy of it, on the canvas. `patches` are reduced, and in float16."""

    row: int
    place: Place
    pixels: np.ndarray
    patches: np.ndarray


class Scenes:
    """Nothing here is learned from labels, so all folds share it.

    Attributes:
        of_patches, of_colours: bring both to about unit size. The first keeps the main axes.
        may_turn_over: whether the images look as usual upside down, as those from above do.
        summaries, sizes: by row, of the images that have been encoded.
    """

    def __init__(
        self, dataset: Dataset, pipeline: FeaturePipeline, rows: np.ndarray, most_copies: int
    ) -> None:
        assert isinstance(pipeline.framing, Tiling)
        self._dataset, self._pipeline, self.tiling = dataset, pipeline, pipeline.framing
        self.summaries, self.sizes = dict[int, np.ndarray](), dict[int, Size]()
        self._scenes = dict[tuple[int, int], Scene]()
        patches = np.prod(self.tiling.canvas) / self.tiling.stride**2
        self.copies = int(np.clip(round(_PATCHES_OF_COPIES / patches / len(rows)), 1, most_copies))
        names = " ".join(dataset.labels.names).lower()
        self._may_mirror = not re.search(r"left|right|clockwise", names)
        self._survey(thinned(rows, _SURVEYED_IMAGES).tolist())

    def originals(self, rows: np.ndarray) -> Iterator[Scene]:
        """Yields each image as the model will meet it."""
        keys = [(row, 0) for row in rows.tolist()]
        new = self._encoded([key for key in keys if key not in self._scenes])
        return (self._scenes.get(key) or next(new) for key in keys)

    def with_copies(self, rows: np.ndarray) -> list[Scene]:
        keys = list(itertools.product(rows.tolist(), range(self.copies)))
        lacking = [key for key in keys if key not in self._scenes]
        self._scenes |= zip(lacking, self._encoded(lacking), strict=True)
        return [self._scenes[key] for key in keys]

    def views(self, scene: Scene) -> Views:
        """What a head that has not been given `of_patches` and `of_colours` answers from."""
        return {
            "patches": floats(scene.patches[None]),
            "canvas": applied(self.of_colours, floats(scene.pixels[None])),
            "summary": self.summaries[scene.row][None],
            "image_size": floats([self.sizes[scene.row]]),
        }

    def _survey(self, rows: list[int]) -> None:
        drawn, rng = [self._drawn(row, 0) for row in rows], np.random.default_rng(0)
        patches, colours, summaries, stride = [], [], [], self.tiling.stride
        each = _SAMPLED_PATCHES // len(rows)
        for (place, pixels), views in zip(drawn, self._views(p for _, p in drawn), strict=True):
            rows_used, columns_used = -(-place.height // stride), -(-place.width // stride)
            used = views["patches"][:rows_used, :columns_used].reshape(rows_used * columns_used, -1)
            patches.append(used[rng.permutation(len(used))[:each]])
            colours.append(thinned(pixels[: place.height, : place.width].reshape(-1, 3), each))
            summaries.append(views["summary"])
        self.of_patches = main_axes(np.concatenate(patches), _CHANNELS)
        self.of_colours = main_axes(floats(np.concatenate(colours)), 3, least_variance=4.0)
        self.may_turn_over = False
        if self.copies > 1 and len(rows) > 1:
            self.may_turn_over = self._look_usual_upside_down(drawn, unit_rows(np.array(summaries)))

    def _look_usual_upside_down(
        self, drawn: Sequence[tuple[Place, np.ndarray]], summaries: np.ndarray
    ) -> bool:
        """Whether turning an image over changes it far less than taking another image does."""
        turned = [pixels.copy() for _, pixels in drawn[:_TURNED_IMAGES]]
        for pixels, (place, _) in zip(turned, drawn, strict=False):
            pixels[: place.height] = pixels[: place.height][::-1]
        found = unit_rows(np.array([views["summary"] for views in self._views(iter(turned))]))
        distances = 1 - found @ summaries.T
        return bool(np.diagonal(distances).mean() < 0.3 * distances.mean())

    def _encoded(self, keys: Sequence[tuple[int, int]]) -> Iterator[Scene]:
        drawn, again = itertools.tee(self._drawn(*key) for key in keys)
        found = zip(keys, drawn, self._views(pixels for _, pixels in again), strict=True)
        with progress_bar("encode", len(keys), "image", delay=SECONDS_UNSHOWN) as bar:
            for (row, copy), (place, pixels), views in found:
                if not copy:
                    self.summaries[row] = views["summary"]
                bar.update()
                patches = applied(self.of_patches, views["patches"]).astype(np.float16)
                yield Scene(row, place, pixels, patches)

    def _views(self, canvases: Iterator[np.ndarray]) -> Iterator[Views]:
        at_once = max(_TILES_AT_ONCE // self.tiling.tiles, 1)
        while batch := list(itertools.islice(canvases, at_once)):
            views = PATCHES.views(self._pipeline.encode_framed(batch))
            for row in range(len(batch)):
                yield {name: views[name][row] for name in ("patches", "summary")}

    def _drawn(self, row: int, copy: int) -> tuple[Place, np.ndarray]:
        """Copy 0 is the image itself. The others depend on its file, so the cache serves them."""
        picture, self.sizes[row] = self.tiling.fitted(
            self._dataset.read(row), self._pipeline.levels
        )
        if not copy:
            return Place(0, 0, *picture.size), self.tiling.padded(picture)
        rng = np.random.default_rng([copy, int(self._dataset.digests[row][:8], 16)])
        size = np.round(np.multiply(picture.size, _ZOOMS[copy] * rng.uniform(0.93, 1.07, 2))).clip(
            1
        )
        corner = np.round(rng.random(2) * (self.tiling.canvas - size))
        mirrors = np.array([copy % 2 and self._may_mirror, copy // 2 % 2 and self.may_turn_over])
        place = Place(*map(int, (*(corner + mirrors * size), *np.where(mirrors, -size, size))))
        picture = place.mirrored(picture.resize(place.size, Image.Resampling.BILINEAR))
        for enhancer in (ImageEnhance.Brightness, ImageEnhance.Contrast):
            picture = enhancer(picture).enhance(1 + rng.uniform(-_LIGHT, _LIGHT))
        return place, self.tiling.padded(picture, place.corner)


def main_axes(
    sample: np.ndarray, count: int, whitening: float = _WHITENING, least_variance: float = 1e-9
) -> Dense:
    """Partly whitens. Weak axes may tell the classes apart, but they are noisy too."""
    centre = sample.mean(axis=0)
    variances, axes = principal_axes(sample - centre, count)
    variances = variances[: axes.shape[1]] + 1e-4 * variances.mean() + least_variance
    factors = variances**-whitening
    kernel = floats(axes * factors / np.sqrt(np.mean(variances * factors**2)))
    return Dense(kernel, floats(-centre @ kernel))
