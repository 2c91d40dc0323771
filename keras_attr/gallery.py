"""Pictures of training images, in the owner's cache. No export holds any.

Thumbnails are shown beside new images that resemble them. The images are also kept as the model saw
them, to teach a lesson again to a model that sees differently, and to score a student.
"""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from keras_attr import parallel
from keras_attr.features.cache import FeatureCache, features_folder
from keras_attr.names import content_digest
from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.files import load_image

_NAME_BYTES, _THUMBNAIL_BYTES = 512, 15_872
_PIXELS_AT_ONCE = 64
USUAL_KEPT_IMAGES = 500


@dataclasses.dataclass(frozen=True)
class Example:
    """A training image, to show beside new images that resemble it."""

    name: str
    label: str
    thumbnail: bytes = dataclasses.field(repr=False)  # A JPEG.


class Gallery:
    """Stores thumbnails and pixels under the digest of the image's file.

    Names belong to a `run`, given by its identity, since other data may hold the same file.
    """

    def __init__(self, cache_dir: Path, run: str = "") -> None:
        self._cache_dir, self._run = cache_dir, run
        self._thumbnails = _Blobs(cache_dir, "thumbnails", _THUMBNAIL_BYTES)
        self._names = _Blobs(cache_dir, "names", _NAME_BYTES)

    def add(
        self, digests: Sequence[str], names: Sequence[str], thumbnail: Callable[[int], bytes]
    ) -> None:
        """Stores the names, and calls `thumbnail` for the images that are new."""
        self._thumbnails.add(digests, thumbnail)
        keys = [self._name_key(digest) for digest in digests]
        self._names.add(keys, lambda row: names[row].encode(errors="replace"))

    def example(self, digest: str, label: str) -> Example | None:
        name, thumbnail = self._names.get(self._name_key(digest)), self._thumbnails.get(digest)
        if name is None or thumbnail is None:
            return None
        return Example(name.decode(errors="replace"), label, thumbnail)

    def take_over(self, earlier: "Gallery", digests: Sequence[str]) -> None:
        """Copies these images' names and thumbnails from an earlier run's gallery."""
        found = {digest: example for digest in digests if (example := earlier.example(digest, ""))}
        examples = list(found.values())
        names = [example.name for example in examples]
        self.add(list(found), names, lambda row: examples[row].thumbnail)

    def keep_pixels(
        self, digests: np.ndarray, read: Callable[[int], bytes], size: int, levels: Levels | None
    ) -> None:
        """`read(row)` gives the file of `digests[row]`."""

        def load(row: int) -> np.ndarray:
            return load_image(read(row), size, levels)

        cache = self._pixels(size, levels)
        new = np.flatnonzero(cache.lacks(digests)).tolist()
        for start in range(0, len(new), _PIXELS_AT_ONCE):
            rows = new[start : start + _PIXELS_AT_ONCE]
            pixels = list(parallel.in_order(load, rows, parallel.worker_count()))
            cache.add(digests[rows], {"pixels": np.stack(pixels)})

    def have_pixels(self, digests: Sequence[str], size: int, levels: Levels | None) -> np.ndarray:
        return ~self._pixels(size, levels).lacks(digests)

    def pixels(self, digests: Sequence[str], size: int, levels: Levels | None) -> np.ndarray | None:
        """Returns the stored pixels, or None if any image's are missing."""
        cache = self._pixels(size, levels)
        return None if cache.lacks(digests).any() else cache.read(digests)["pixels"]

    def _pixels(self, size: int, levels: Levels | None) -> FeatureCache:
        folder = features_folder(self._cache_dir, "pixels", size, *levels or ())
        return FeatureCache(folder, {"pixels": ((size, size, 3), "uint8")})

    def _name_key(self, digest: str) -> str:
        return content_digest(f"{self._run} {digest}".encode())


class _Blobs:
    """Bytes of up to `length`, which do not end in a zero. No JPEG or name does."""

    def __init__(self, cache_dir: Path, kind: str, length: int) -> None:
        self._length = length
        folder = features_folder(cache_dir, "pixels", kind)
        self._cache = FeatureCache(folder, {"bytes": ((length,), "uint8")})

    def add(self, keys: Sequence[str], make: Callable[[int], bytes]) -> None:
        if rows := np.flatnonzero(self._cache.lacks(keys)).tolist():
            made = list(parallel.in_order(make, rows, parallel.worker_count()))
            padded = np.array(made, f"S{self._length}").view(np.uint8).reshape(len(made), -1)
            self._cache.add([keys[row] for row in rows], {"bytes": padded})

    def get(self, key: str) -> bytes | None:
        if self._cache.lacks([key])[0]:
            return None
        return self._cache.read([key])["bytes"].tobytes().rstrip(b"\0")
