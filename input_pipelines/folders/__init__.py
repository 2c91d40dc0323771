"""Reads a user's folder in place, however it is laid out.

`index_folder` works out each image's label and split from names and tables alone, so that a
mistake is reported at once. `open_images` then reads the files.
"""

from pathlib import Path

from input_pipelines.folders.contents import open_images
from input_pipelines.folders.index import FolderIndex, ReadOptions
from input_pipelines.folders.indexing import index_folder
from input_pipelines.image_set import ImageSet
from keras_attr.core.groups import BURST_SECONDS

__all__ = ["FolderIndex", "ReadOptions", "index_folder", "open_images", "read_folder"]


def read_folder(
    folder: Path, options: ReadOptions | None = None, burst_seconds: float = BURST_SECONDS
) -> ImageSet:
    return open_images(index_folder(folder, options or ReadOptions()), burst_seconds)
