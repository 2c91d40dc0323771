"""The forms in which callers give images."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps

from keras_attr.errors import UnreadableImage, UsageError
from keras_attr.preprocessing.files import ImageLike

AnyImage = ImageLike | Image.Image | np.ndarray | BinaryIO
Images = AnyImage | Iterable[AnyImage]

_DEEP_MODES = ("I", "I;16", "I;16B", "I;16L", "F")


class NamedBytes(bytes):
    """A file's content, with the name that messages give it."""

    name: str

    def __new__(cls, content: bytes, name: str) -> "NamedBytes":
        named = super().__new__(cls, content)
        named.name = name
        return named


def listed(images: Images) -> list[ImageLike]:
    """Converts each image to a path or to encoded bytes, so that all are decoded alike."""
    given: Any = [images] if _is_single_image(images) else images
    return [_as_file(image) for image in given]


def content_of(image: ImageLike) -> bytes:
    try:
        return image if isinstance(image, bytes) else Path(image).read_bytes()
    except OSError as error:
        raise UnreadableImage(str(error)) from error


def name_of(image: ImageLike) -> str:
    return getattr(image, "name", "bytes") if isinstance(image, bytes) else os.fspath(image)


def _is_single_image(images: Images) -> bool:
    if isinstance(images, np.ndarray):
        return images.dtype.kind in "biuf" and images.ndim != 4
    single = bytes | bytearray | str | os.PathLike | Image.Image
    return isinstance(images, single) or hasattr(images, "read")


def _as_file(image: Any) -> ImageLike:
    if isinstance(image, bytes | str | os.PathLike):
        return image
    if isinstance(image, bytearray):
        return bytes(image)
    if isinstance(image, np.ndarray):
        return _encoded(_from_array(image))
    if isinstance(image, Image.Image):
        return _encoded(image)
    if hasattr(image, "read") and not isinstance(image, io.TextIOBase):
        return image.read()
    raise UsageError(
        "An image is a path, encoded bytes, a file opened with 'rb', a PIL image or a NumPy "
        f"array. Received: {type(image).__name__}"
    )


def _from_array(pixels: np.ndarray) -> Image.Image:
    # Floats are refused, since nothing says whether they end at 1 or at 255.
    if (
        pixels.dtype != np.uint8
        or pixels.ndim < 2
        or pixels.shape[2:] not in ((), (1,), (3,), (4,))
    ):
        raise UsageError(
            "An image's array is uint8, [H, W] or [H, W, 1, 3 or 4], in RGB order. "
            f"Received: {pixels.dtype} {list(pixels.shape)}"
        )
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _encoded(image: Image.Image) -> bytes:
    upright, buffer = ImageOps.exif_transpose(image), io.BytesIO()
    if upright.mode not in _DEEP_MODES:
        upright = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    upright.info = {}
    # A TIFF's fourth channel might be taken for a band of a satellite image.
    upright.save(buffer, "PNG" if upright.mode == "RGBA" else "TIFF", compress_level=1)
    return buffer.getvalue()
