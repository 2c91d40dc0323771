"""Prepares a built-in data set once, and opens its TFDS records for random access."""

import importlib
import shutil
import struct
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds

from input_pipelines.datasets import BUILDERS, TFDS_PREFIX
from input_pipelines.datasets.builder import UNSPLIT, Builder
from input_pipelines.datasets.raw_files import RawFiles
from input_pipelines.datasets.tfds_catalog import TfdsCopy
from input_pipelines.image_set import ImageSet
from keras_attr import atomic
from keras_attr.errors import InputError, first_few
from keras_attr.names import content_digest


def load(
    name: str,
    data_dir: Path | None,
    cache_dir: Path,
    split_classes: bool = True,
    allow_missing: bool = False,
) -> ImageSet:
    """`split_classes` asks for the zero-shot split, which is a download of its own."""
    kind = _builder_class(name)
    stem = name.replace(":", "-").replace("/", "-")
    root = cache_dir / "records"
    root.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(root / f"{stem}.lock"):
        raw = RawFiles(kind.raw_files(split_classes), data_dir, cache_dir, allow_missing)
        folder = root / f"{stem}-{raw.fingerprint()}-{kind.VERSION}-tfrecord"
        index = folder / "index.npz"
        if not index.exists():
            # Whatever is there was left by a run that was killed.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        builder = kind(data_dir=folder, file_format="tfrecord")
        if isinstance(builder, TfdsCopy):
            builder.point_at(name.removeprefix(TFDS_PREFIX), data_dir, cache_dir)
        if not index.exists():
            _prepare(name, builder, raw, folder, allow_missing)
            with atomic.replacing(index) as partial:
                np.savez(partial, **_index(builder))
    notes = builder.info.metadata
    _check_complete(name, notes["missing"], notes["unnamed_missing"], allow_missing)
    return _image_set(name, builder, dict(np.load(index)))


def _builder_class(name: str) -> type[Builder]:
    if name.startswith(TFDS_PREFIX):
        return TfdsCopy
    module, _, kind = BUILDERS[name].partition(".")
    return getattr(importlib.import_module(f"input_pipelines.datasets.{module}"), kind)


def _prepare(name: str, builder: Builder, raw: RawFiles, folder: Path, allow_missing: bool) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        try:
            builder.scratch = Path(scratch)
            contents = builder.contents = builder.catalogue(raw.unpack(builder.scratch))
        except FileNotFoundError as error:
            raise InputError(f"{name} is incomplete: {error.filename} is absent.") from error
        absent = [e.name for e in contents.examples if isinstance(e.image, Path) and _gone(e.image)]
        contents.missing = [*contents.missing, *absent]
        _check_complete(name, contents.missing, contents.unnamed_missing, allow_missing)
        skipped = set(absent)
        contents.examples = [e for e in contents.examples if e.name not in skipped]
        if not contents.examples:
            raise InputError(f"{name}: none of its images was found.")
        config = tfds.download.DownloadConfig(try_download_gcs=False)
        builder.download_and_prepare(download_dir=scratch, download_config=config)
        del builder.contents


def _gone(path: Path) -> bool:
    return not path.is_file() or path.stat().st_size == 0


def _check_complete(name: str, missing: Sequence[str], unnamed: int, allow_missing: bool) -> None:
    if (missing or unnamed) and not allow_missing:
        names = f": {first_few(missing)}" if missing else ""
        raise InputError(
            f"{name} lacks {len(missing) + unnamed:,} of its images{names}. "
            "Add them, or pass --allow-missing to go on with the rest."
        )


def _records(builder: Builder, split: str) -> Iterator[tuple[dict[str, Any], bytes]]:
    """Yields each record's position and content, since a TFRecord file has no index."""
    for name in builder.info.splits[split].filenames:
        with Path(builder.data_dir, name).open("rb") as file:
            # A record is its length, a checksum, its content and another checksum.
            while header := file.read(12):
                start, (length,) = file.tell(), struct.unpack("<Q4x", header)
                yield {"files": name, "starts": start, "lengths": length}, file.read(length)
                file.read(4)


def _index(builder: Builder) -> dict[str, Any]:
    rows: list[dict[str, Any]] = []
    for split in sorted(builder.info.splits):
        for place, record in _records(builder, split):
            feature = tf.train.Example.FromString(record).features.feature
            rows.append(
                {
                    "images": feature["name"].bytes_list.value[0].decode(),
                    "digests": content_digest(feature["image"].bytes_list.value[0]),
                    "labels": feature["label"].int64_list.value[0],
                    "splits": "" if split == UNSPLIT else split,
                    "groups": feature["group"].bytes_list.value[0].decode(),
                    "attributes": np.array(feature["attributes"].int64_list.value, np.int8),
                    "keypoints": np.array(feature["keypoints"].float_list.value, np.float32),
                    **place,
                }
            )
    rows.sort(key=lambda row: row["images"])
    return {column: np.array([row[column] for row in rows]) for column in rows[0]}


def _image_set(name: str, builder: Builder, index: dict[str, np.ndarray]) -> ImageSet:
    def read(row: int) -> bytes:
        with Path(builder.data_dir, index["files"][row]).open("rb") as file:
            file.seek(index["starts"][row])
            record = tf.train.Example.FromString(file.read(index["lengths"][row]))
        return record.features.feature["image"].bytes_list.value[0]

    notes, keypoints = builder.info.metadata, index["keypoints"]
    return ImageSet(
        name=name,
        read=read,
        images=index["images"].astype(object),
        digests=index["digests"].astype(object),
        labels=index["labels"],
        splits=index["splits"].astype(object),
        groups=index["groups"].astype(object),
        classes=tuple(notes["classes"]),
        class_attributes=notes["class_attributes"],
        attribute_names=tuple(notes["attribute_names"]),
        attributes=index["attributes"] if index["attributes"].size else None,
        keypoints=keypoints.reshape(len(keypoints), -1, 2) if keypoints.size else None,
        missing=len(notes["missing"]) + notes["unnamed_missing"],
        synthetic=builder.SYNTHETIC,
    )
