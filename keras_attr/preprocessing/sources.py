"""The forms in which callers give images."""

import os
from collections.abc import Iterable
from pathlib import Path

from keras_attr.errors import UnreadableImage
from keras_attr.preprocessing.files import ImageLike

Images = ImageLike | Iterable[ImageLike]


def listed(images: Images) -> list[ImageLike]:
    return [images] if isinstance(images, bytes | str | os.PathLike) else list(images)


def content_of(image: ImageLike) -> bytes:
    try:
        return image if isinstance(image, bytes) else Path(image).read_bytes()
    except OSError as error:
        raise UnreadableImage(str(error)) from error


def name_of(image: ImageLike) -> str:
    return "bytes" if isinstance(image, bytes) else os.fspath(image)
