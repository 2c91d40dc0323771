"""Builds a folder of tiny images and tables, and reads it back."""

import zlib
from pathlib import Path

import numpy as np

from input_pipelines.folders import ReadOptions, read_folder
from tests.support import encoded


def build(images, **tables):
    for name in images.split():
        pixels = np.frombuffer(zlib.crc32(name.encode()).to_bytes(4), "uint8").reshape(2, 2)
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_bytes(encoded(pixels))
    for name, text in tables.items():
        Path("data", name).parent.mkdir(parents=True, exist_ok=True)
        Path("data", name).write_text(text, "utf-8")


def read(**options):
    return read_folder(Path("data"), ReadOptions(**options))


def read_crops(folder=Path("data"), **options):
    return read_folder(folder, ReadOptions(kind="classes", **options))


def labels(images):
    """By file name: the class or the set of tags, and the split if there is one."""
    if images.attributes is None:
        found = [images.classes[label] for label in images.labels]
    else:
        found = [set(np.array(images.attribute_names)[row == 1]) for row in images.attributes]
    return {
        Path(name).stem: (label, split) if split else label
        for name, label, split in zip(images.images, found, images.splits, strict=True)
    }
