"""Opens the data sets and folders that a run names."""

import contextlib
import dataclasses
import sys
from pathlib import Path

from input_pipelines import splits
from input_pipelines.datasets import is_built_in
from input_pipelines.folders import read_folder
from input_pipelines.image_set import ImageSet
from input_pipelines.tables import annotations
from input_pipelines.tables.split_table import apply_split_table
from keras_attr.errors import InputError
from keras_attr.preprocessing.files import inspect
from train.commands import console
from train.experiment.request import Request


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
    needs, unreadable = request.needs, list[str]()
    table = request.attributes if is_target else None
    if is_built_in(name):
        images = _open_built_in(request, name)
    else:
        if needs.table:
            table = table or own_table(Path(name), needs.table)
        labels = needs.target_classes if is_target else needs.source_classes
        images, unreadable = read_folder(
            Path(name), inspect, labels, request.settings.burst_seconds
        )

    if table and needs.table == "classes":
        images = annotations.with_class_attributes(images, table)
    elif table:
        images = annotations.with_image_attributes(images, table, unreadable, request.allow_missing)
    found = images.class_attributes if needs.table == "classes" else images.attributes
    if needs.table and found is None:
        raise InputError(
            f"{name} has no attributes for --task {request.task}. Give them with --attributes."
        )
    return images, unreadable


def _open_built_in(request: Request, name: str) -> ImageSet:
    console.import_tensorflow()
    import tensorflow_datasets as tfds

    from input_pipelines.datasets import records

    if not sys.stderr.isatty():
        tfds.disable_progress_bar()
    # TFDS prints its progress where the results belong.
    with contextlib.redirect_stdout(sys.stderr):
        return records.load(
            name,
            request.data_dir,
            request.cache,
            request.needs.published_class_split,
            request.allow_missing,
        )


def own_table(folder: Path, stem: str) -> Path:
    names = [f"{stem}{suffix}" for suffix in (".csv", ".tsv", ".xlsx")]
    found = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if not found:
        raise InputError(f"{folder} has no {names[0]} (or .tsv or .xlsx). Add one.")
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    return found[0]
