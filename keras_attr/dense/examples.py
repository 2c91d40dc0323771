"""Keeps a model's images with their boxes or masks, since a lesson trains on all of them again.

They lie in the owner's cache, each under a hash of its content. A version holds only that hash.
"""

import contextlib
import io
import json
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_attr import atomic, parallel
from keras_attr.core.dataset import Dataset
from keras_attr.core.labels import Labels
from keras_attr.core.model import FeaturePipeline
from keras_attr.core.support_set import SupportSet
from keras_attr.errors import UsageError
from keras_attr.features.cache import CACHE_VERSION, trim
from keras_attr.names import content_digest, counted
from keras_attr.preprocessing.tiling import Tiling
from keras_attr.regions import Boxes, Mask, Regions


def keep(dataset: Dataset, rows: np.ndarray, pipeline: FeaturePipeline) -> list[str]:
    """Stores these images at the size at which the model sees them, and returns their hashes."""
    tiling, cache_dir = pipeline.framing, pipeline.backbone.cache_dir
    assert isinstance(tiling, Tiling)

    def stored(row: int) -> str:
        picture, content, regions = io.BytesIO(), io.BytesIO(), dataset.labels.regions_of(row)
        tiling.fitted(dataset.read(row), pipeline.levels)[0].save(picture, "PNG", compress_level=1)
        files = {"picture": picture.getvalue(), dataset.labels.kind: regions.to_bytes()}
        with zipfile.ZipFile(content, "w") as archive:
            for name, file in (
                files | {"names": json.dumps(dataset.labels.names).encode()}
            ).items():
                archive.writestr(zipfile.ZipInfo(name), file)
        key = content_digest(content.getvalue())
        atomic.write_bytes(_path(cache_dir, key), content.getvalue())
        return key

    keys = list(parallel.in_order(stored, rows.tolist(), parallel.worker_count()))
    trim(cache_dir)
    return keys


def kept(support: SupportSet, rows: np.ndarray, names: Sequence[str], cache_dir: Path) -> Dataset:
    """Opens these rows of the support set. Their classes are numbered by `names`."""
    images = support.images.take(rows)
    paths = [_path(cache_dir, support.trained_on[digest] or "") for digest in images.digests]
    if lost := [path for path in paths if not _is_sound(path)]:
        raise UsageError(
            "Teaching trains the model again on all its images, and this machine's cache lacks "
            f"{counted(len(lost), 'of them', 'of them')}. Put the new images with the earlier "
            "ones, and run again."
        )
    regions: list[Regions] = []
    for path in paths:
        with zipfile.ZipFile(path) as archive:
            form = Boxes if "boxes" in archive.namelist() else Mask
            own = form.from_bytes(archive.read("boxes" if form is Boxes else "masks"))
            labels = Labels.of_regions([own], json.loads(archive.read("names")))
        labels = labels.without(support.removed).with_names(names)
        regions.append(labels.regions_of(0))
        names = labels.names

    def read(row: int) -> bytes:
        with zipfile.ZipFile(paths[row]) as archive:
            return archive.read("picture")

    everyone, digests = np.arange(len(images)), images.digests
    labels = Labels.of_regions(regions, names)
    return Dataset(digests, labels, images.group_keys, everyone, read=read, file_names=digests)


def _path(cache_dir: Path, key: str) -> Path:
    return cache_dir / "examples" / f"{CACHE_VERSION}-{key}"


def _is_sound(path: Path) -> bool:
    with contextlib.suppress(OSError):
        os.utime(path)  # The cache drops what was used least recently.
    return path.is_file() and path.name.endswith(content_digest(path.read_bytes()))
