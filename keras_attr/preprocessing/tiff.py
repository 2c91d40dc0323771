"""Reads the TIFFs that Pillow gets wrong: deep ones, and those with bands, channels or slices."""

import functools
import io
import itertools
import json
import logging
import math
import re
from typing import Any

import numpy as np
import tifffile
from PIL import ExifTags

from keras_attr.errors import UnreadableImage

_LOG = logging.getLogger(__name__)
# It reports each odd tag without naming the file. What matters is raised.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = range(3)
_PREMULTIPLIED_ALPHA, _ALPHA = 1, 2
_MOST_PAGES, _MOST_STACKED_PIXELS = 8192, 1_000_000_000
_MOST_BANDS_AS_COLUMNS = 16
# Each of these readers would load every page, whatever their number.
_PLAIN = {"is_lsm": False, "is_ndpi": False, "is_scanimage": False}


class Tiff:
    """Only the headers are read until `read`. Pillow decodes the file if `is_plain`."""

    def __init__(self, encoded: bytes) -> None:
        file: Any = tifffile.TiffFile(io.BytesIO(encoded), **_PLAIN)  # type: ignore[arg-type]
        self._pages, self._first = file.pages, file.pages.first
        first = self._first
        pages = itertools.islice(file.pages, _MOST_PAGES)
        # Thumbnails and the levels of a pyramid have other shapes.
        numbers = [number for number, page in enumerate(pages) if page.hash == first.hash]
        axes = _page_axes(file, len(numbers))
        self._pages_are_rows = "Y" in axes
        self._grid = _slices_by_channels(numbers, axes)
        self._has_unread_pages = self._grid.size < len(numbers) and not self._pages_are_rows
        self._numbers = numbers

        self.size = (first.imagewidth, first.imagelength)
        self._bands = self._grid.shape[1] * first.samplesperpixel
        if self._pages_are_rows:
            self.size, self._bands = (first.imagelength, len(numbers)), first.imagewidth
        self.is_deep = first.dtype not in (np.uint8, bool)
        self.is_premultiplied = first.extrasamples[:1] == (_PREMULTIPLIED_ALPHA,)
        self.orientation = first.tags.valueof(ExifTags.Base.Orientation, 1)
        self.taken = first.tags.valueof(ExifTags.IFD.Exif, {}).get("DateTimeOriginal")

        has_bands = self._bands > (3 if first.photometric == _RGB else 1)
        is_special = first.photometric <= _RGB and (self.is_deep or has_bands)
        self.is_plain = not is_special and self._grid.size == 1
        # A tile is decoded whole, however little of it the image covers.
        overhang = max(math.prod(first.chunks) // first.size, 1)
        copies = 1 if self.is_plain else 2
        self.bytes_per_pixel = copies * overhang * self._bands * first.dtype.itemsize + 4
        if self._grid.size * math.prod(self.size) > _MOST_STACKED_PIXELS and self._grid.size > 1:
            raise UnreadableImage(f"this stack has more than {_MOST_STACKED_PIXELS:,} pixels")

    def read(self) -> tuple[np.ndarray, np.ndarray | None]:
        """At most three bands, `[H, W, bands]`, and any alpha, `[H, W]`."""
        first, alpha = self._first, None
        samples = self._samples()
        colours = 3 if first.photometric == _RGB else 1
        is_tagged = first.extrasamples[:1] in ((_PREMULTIPLIED_ALPHA,), (_ALPHA,))
        if is_tagged and self._bands == colours + 1 and _is_alpha(samples[..., -1]):
            samples, alpha = samples[..., :-1], samples[..., -1]
        elif self._bands > 3:
            _warn_once(
                f"A TIFF has {self._bands} bands or channels. Only the first three are read."
            )
        if first.photometric == _WHITE_IS_ZERO and samples.dtype.kind == "u":
            np.subtract(2**first.bitspersample - 1, samples, out=samples)
        if first.nodata and samples.dtype.kind == "f":
            samples[samples == first.nodata] = np.nan
        return samples[..., :3], alpha

    def note_unread_pages(self) -> None:
        if self._has_unread_pages:
            _warn_once("A TIFF has several pages or times. Only the first is read.")

    def _samples(self) -> np.ndarray:
        if self._pages_are_rows:
            return np.stack([self._page(number)[..., 0] for number in self._numbers])
        if len(self._grid) > 1:
            _warn_once("A TIFF has several slices. Each place is read from its brightest slice.")
        channels = [
            functools.reduce(np.fmax, map(self._page, slices)) for slices in self._grid.T[:4]
        ]
        return channels[0] if len(channels) == 1 else np.concatenate(channels, axis=-1)

    def _page(self, number: int) -> np.ndarray:
        page = self._pages[int(number)].asarray(squeeze=False, maxworkers=1, buffersize=2**24)
        # Its axes are planes, depth, height, width and interleaved samples.
        return page[0, 0] if len(page) == 1 else np.moveaxis(page[:, 0, :, :, 0], 0, -1)


def _page_axes(file: Any, count: int) -> dict[str, int]:
    """What the pages run through, the slowest axis first: T is time, Z slices, and C channels.

    `TiffFile.series` would trust any size that a file claims, and open other files that it names.
    """
    first, axes = file.pages.first, {}
    if count == 1:
        return {}
    if first.is_imagej:
        names = {"T": "frames", "Z": "slices", "C": "channels"}
        axes = {axis: file.imagej_metadata.get(name, 1) for axis, name in names.items()}
    elif order := re.search(r'DimensionOrder="XY([ZCT]{3})"', first.description):
        sizes = dict(reversed(re.findall(r'Size([ZCT])="(\d+)"', first.description)))
        axes = {axis: int(sizes.get(axis, 1)) for axis in reversed(order[1])}
    elif first.description.startswith('{"shape":'):
        array = json.loads(first.description)
        axes = dict(zip(array.get("axes", "").partition("Y")[0], array["shape"], strict=False))
        # Told nothing, tifffile saves [H, W, 2] or [H, W, 5] as a page for each row.
        if not axes and first.ndim == 2 and first.imagewidth <= min(_MOST_BANDS_AS_COLUMNS, count):
            return {"Y": count}
    if math.prod(axes.values()) == count:
        return axes
    are_channels = count <= 3 and first.photometric == _BLACK_IS_ZERO and first.bitspersample >= 8
    return {"C" if are_channels else "T": count}


def _slices_by_channels(numbers: list[int], axes: dict[str, int]) -> np.ndarray:
    """The numbers of the pages to read, `[slices, channels]`."""
    axes = axes | {axis: 1 for axis in "ZC" if axis not in axes}
    grid = np.reshape(numbers, list(axes.values()))
    grid = np.moveaxis(grid, [list(axes).index(axis) for axis in "ZC"], [0, 1])
    return grid.reshape(axes["Z"], axes["C"], -1)[..., 0]


def _is_alpha(band: np.ndarray) -> bool:
    """Whether the band is mostly clear or opaque. Writers tag any fourth band as alpha."""
    opaque = np.iinfo(band.dtype).max if band.dtype.kind in "iu" else 1
    extremes = np.count_nonzero(band == 0) + np.count_nonzero(band == opaque)
    return bool(band.max() == opaque and 2 * extremes >= band.size)


@functools.lru_cache(32)
def _warn_once(message: str) -> None:
    _LOG.warning(message)
