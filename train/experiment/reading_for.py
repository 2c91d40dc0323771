"""Reads a folder's labels in the form that a stored model answers in."""

import contextlib
import dataclasses
from pathlib import Path

from input_pipelines.columns import by_column
from input_pipelines.defects import as_good_or_defect, by_kind_of_defect, by_regions, require_named
from input_pipelines.folders import open_images, read_folder
from input_pipelines.folders.index import ReadOptions
from input_pipelines.folders.indexing import index_folder
from input_pipelines.for_fitting import label_type
from input_pipelines.image_set import ImageSet
from keras_attr.errors import InputError
from keras_attr.kinds import KINDS
from keras_attr.store.manifest import Manifest


def read_for(
    manifest: Manifest, folder: Path, options: ReadOptions, to_teach: bool = False
) -> ImageSet:
    form = KINDS[manifest.kind].labels
    options = dataclasses.replace(options, kind=label_type(form))
    return _READERS.get(form, _read_as_it_is)(manifest, folder, options, to_teach)


def _read_as_it_is(
    manifest: Manifest, folder: Path, options: ReadOptions, to_teach: bool
) -> ImageSet:
    return read_folder(folder, options)


def _read_tags(manifest: Manifest, folder: Path, options: ReadOptions, to_teach: bool) -> ImageSet:
    """A lesson may have a sub-folder for each tag, which says nothing of the other tags."""
    if to_teach:
        index = index_folder(folder, dataclasses.replace(options, kind=None))
        if index.labels.kind != "tags" and not index.has_boxes:
            options = dataclasses.replace(options, kind="classes")
    return read_folder(folder, options)


def _read_columns(
    manifest: Manifest, folder: Path, options: ReadOptions, to_teach: bool
) -> ImageSet:
    if not options.names_labels:
        # A table may have more columns than the model answers, or fewer.
        columns = tuple(dict.fromkeys(manifest.columns.values()))
        with contextlib.suppress(InputError):
            return _read_columns(
                manifest, folder, dataclasses.replace(options, columns=columns), to_teach
            )
        if index_folder(folder, ReadOptions()).labels.kind == "classes":
            options = dataclasses.replace(options, from_folders=True)
    return by_column(read_folder(folder, options), options.columns, manifest.classes)


def _read_good_or_defect(
    manifest: Manifest, folder: Path, options: ReadOptions, to_teach: bool
) -> ImageSet:
    options = dataclasses.replace(options, labels_optional=True)
    index = index_folder(folder, dataclasses.replace(options, kind=None))
    if index.labels.kind in ("boxes", "masks"):
        images = by_regions(open_images(index, 0))
    else:
        images = read_folder(folder, options, 0)
    good_names = manifest.run.get("good_names", ())
    if to_teach:
        require_named(images, good_names)
        return by_kind_of_defect(images, good_names)
    return as_good_or_defect(images, good_names)


_READERS = {"tags": _read_tags, "columns": _read_columns, "good_or_defect": _read_good_or_defect}
