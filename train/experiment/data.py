"""Opens the data sets and folders that a run names."""

import contextlib
import dataclasses
import functools
import logging
import sys
from pathlib import Path

import numpy as np

from input_pipelines import splits, summary
from input_pipelines.datasets import is_built_in
from input_pipelines.folders import FolderIndex, ReadOptions, index_folder, open_images
from input_pipelines.folders.table_search import require_class_table
from input_pipelines.grouping import copies_in, with_copies_joined
from input_pipelines.image_set import Cell, ImageSet
from input_pipelines.tables.annotations import with_class_attributes
from input_pipelines.tables.image_labels import with_label_table
from input_pipelines.tables.split_table import apply_split_table
from keras_attr.errors import InputError
from train.curation.spot_checks import with_spot_checks
from train.experiment.request import Request

_LOG = logging.getLogger(__name__)
_MOST_LOGGED_CLASSES = 30


@dataclasses.dataclass(frozen=True)
class Data:
    """`listed` has every file of the target, copies included, with its split."""

    listed: ImageSet
    sources: tuple[ImageSet, ...] = ()
    unlabelled: ImageSet | None = None  # More images like the target's, to learn from.
    closed_form: bool = False  # It is split for a fit without gradient descent.
    good_names: tuple[str, ...] = ()  # For defects: what the user calls the good images.

    @functools.cached_property
    def target(self) -> ImageSet:
        return without_copies(self.listed)


def no_images(request: Request, fewest_names: int) -> Data:
    """Returns an empty data set, for a run that has only names."""
    if len(request.described) < fewest_names:
        raise InputError(f"Give at least {fewest_names} different names, or a DATASET.")
    nothing, names = np.zeros(0, object), tuple(request.described)
    images = ImageSet("names", bytes, nothing, nothing, np.zeros(0, int), nothing, nothing, names)
    return Data(images, closed_form=True)


def class_table(images: ImageSet) -> dict[str, dict[str, Cell]]:
    """Each class's attributes, in the order of the labels."""
    return {name: (images.class_attributes or {})[name] for name in images.classes}


def cautiously_grouped(images: ImageSet) -> ImageSet:
    """Adopts any doubtful groups, for training that is too slow to try both ways."""
    doubtful = images.doubtful_groups
    if doubtful is None:
        return images
    _LOG.info("Images are kept together by %s. --group-column none undoes that.", doubtful.origin)
    return dataclasses.replace(images, groups=doubtful.groups, doubtful_groups=None)


def without_copies(images: ImageSet) -> ImageSet:
    return splits.distinct(images) if images.is_folder else images


def log_data(request: Request, data: Data) -> None:
    for images in filter(None, (data.listed, *data.sources)):
        lines = summary.describe(images, request.needs.label_kind, _MOST_LOGGED_CLASSES)
        _LOG.info("%s", "\n".join(lines))
        summary.warn_of_left_out(images)
    if data.unlabelled:
        _LOG.info("%s", summary.describe_unlabelled(data.unlabelled))


def open_target(request: Request, keep_splits: bool = True) -> ImageSet:
    """Opens the data set and applies its tables. A user's split is always kept."""
    images = _open(request, request.dataset, is_target=True)
    if request.splits:
        return apply_split_table(images, request.splits, request.allow_missing)
    images = with_spot_checks(images, request.dataset, request.read_options)
    return images if keep_splits or images.has_user_split else splits.cleared(images)


def open_source(request: Request, name: str) -> ImageSet:
    return without_copies(_open(request, name, is_target=False))


def open_built_in(
    name: str, options: ReadOptions, data_dir: Path | None, cache: Path, split_classes: bool
) -> ImageSet:
    if not options.shares_flags and not options.table and options.names_labels:
        raise InputError(f"{name} is built in, so only --labels TABLE can replace its labels.")
    import tensorflow_datasets as tfds

    from input_pipelines.datasets import records

    if not sys.stderr.isatty():
        tfds.disable_progress_bar()
    # TFDS prints its progress where the results belong.
    with contextlib.redirect_stdout(sys.stderr):
        images = records.load(name, data_dir, cache, split_classes, options.allow_missing)
    if not options.table:
        return images
    kind = options.kind or "classes"
    return with_label_table(images, options.table, options.columns, kind, options.allow_missing)


def _open(request: Request, name: str, is_target: bool) -> ImageSet:
    needs = request.needs
    classes = needs.target_classes if is_target else needs.source_classes
    options = dataclasses.replace(
        request.read_options_for(is_target),
        kind=needs.label_kind,
        labels_optional=classes != "required",
    )
    attributes = request.attributes if is_target else None
    if needs.label_kind == "tags":
        if attributes and options.table:
            raise InputError("--attributes and --labels both name the table of tags. Give one.")
        table = attributes or options.table
        options = dataclasses.replace(options, table=table, labels_optional=False)

    if is_built_in(name):
        split_classes = needs.published_class_split
        images = open_built_in(name, options, request.data_dir, request.cache, split_classes)
    else:
        if needs.table == "classes":
            attributes = attributes or require_class_table(Path(name))
        images = open_images(_index(request, name, options), request.settings.burst_seconds)
        if request.settings.join_near_duplicates and needs.joins_near_copies and not options.skim:
            # Optional labels only ever score, so they may not shape the groups.
            images = with_copies_joined(images, copies_in(images), not options.labels_optional)
    if attributes and needs.table == "classes":
        images = with_class_attributes(images, attributes)
    found = images.class_attributes if needs.table == "classes" else images.attributes
    if needs.table and found is None:
        raise InputError(
            f"{name} has no attributes for --task {request.task}. Give them with --attributes."
        )
    return images


def _index(request: Request, name: str, options: ReadOptions) -> FolderIndex:
    """Returns the folder's index, reusing the one from choosing the task if it suits."""
    index = request.indexes.get(name)
    if index and index.labels.kind == options.kind:
        return dataclasses.replace(index, options=options)
    return index_folder(Path(name), options)
