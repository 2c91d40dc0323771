"""Opens the data sets and folders that a run names."""

import contextlib
import dataclasses
import logging
import sys
from pathlib import Path
from typing import Literal

import tensorflow_datasets as tfds

from input_pipelines import splits
from input_pipelines.datasets import is_built_in, records
from input_pipelines.folders import read_folder
from input_pipelines.image_set import ImageSet
from input_pipelines.tables import annotations
from input_pipelines.tables.split_table import apply_split_table
from keras_attr.errors import InputError
from keras_attr.preprocessing.files import inspect
from train.experiment.request import Request

_LOG = logging.getLogger(__name__)
_LABELS: dict[str, Literal["required", "ignored"]] = {"transfer": "ignored"}


@dataclasses.dataclass(frozen=True)
class Data:
    """`listed` has every file of the target, copies included, with its split."""

    listed: ImageSet
    sources: tuple[ImageSet, ...] = ()

    @property
    def target(self) -> ImageSet:
        return without_copies(self.listed)


def without_copies(images: ImageSet) -> ImageSet:
    return splits.distinct(images) if images.is_folder else images


def open_target(request: Request, keep_splits: bool = True) -> ImageSet:
    """With its tables applied. `--splits` is always kept."""
    images, unreadable = _open(request, request.dataset, is_target=True)
    if request.splits:
        return apply_split_table(images, request.splits, unreadable, request.allow_missing)
    return images if keep_splits else splits.cleared(images)


def open_source(request: Request, name: str) -> ImageSet:
    return without_copies(_open(request, name, is_target=False)[0])


def _open(request: Request, name: str, is_target: bool) -> tuple[ImageSet, list[str]]:
    task, unreadable = request.task, list[str]()
    table = request.attributes if is_target else None
    if is_built_in(name):
        if not sys.stderr.isatty():
            tfds.disable_progress_bar()
        # TFDS prints its progress where the results belong.
        with contextlib.redirect_stdout(sys.stderr):
            images = records.load(
                name,
                request.data_dir,
                request.cache,
                task in ("gzsl", "fsl"),
                request.allow_missing,
            )
    else:
        if task in ("gzsl", "transfer"):
            table = table or own_table(Path(name), "classes" if task == "gzsl" else "attributes")
        labels = "optional" if task == "da" and is_target else _LABELS.get(task, "required")
        images, unreadable = read_folder(
            Path(name), inspect, labels, request.settings.burst_seconds
        )

    if table and task == "gzsl":
        images = annotations.with_class_attributes(images, table)
    elif table:
        images = annotations.with_image_attributes(images, table, unreadable, request.allow_missing)
    if {"gzsl": images.class_attributes, "transfer": images.attributes}.get(task, ()) is None:
        raise InputError(
            f"{name} has no attributes for --task {task}. Give them with --attributes."
        )
    return images, unreadable


def own_table(folder: Path, stem: str) -> Path:
    names = [f"{stem}{suffix}" for suffix in (".csv", ".tsv", ".xlsx")]
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if not found:
        raise InputError(f"{folder} has no {names[0]} (or .tsv or .xlsx). Add one.")
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    return found[0]
