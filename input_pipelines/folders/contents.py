"""Opens an indexed folder's files, and makes an `ImageSet` of those that can be used."""

import contextlib
import dataclasses
import itertools
import logging
from typing import NamedTuple

import numpy as np

from input_pipelines import splits
from input_pipelines.folders.index import FolderIndex
from input_pipelines.grouping import with_groupings
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet, Omission
from input_pipelines.packed.files import read_file
from keras_attr import parallel
from keras_attr.core.copies import sketch
from keras_attr.core.groups import BURST_SECONDS, Shot, copies_of, groups_of
from keras_attr.core.labels import UNKNOWN
from keras_attr.errors import InputError, UnreadableImage, first_few
from keras_attr.names import content_digest
from keras_attr.preprocessing.contrast import Extent, levels_of
from keras_attr.preprocessing.files import check_not_blank, extent_in, inspect
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar

_LOG = logging.getLogger(__name__)

_MOST_SKIPPED = 0.05
_SKIMMED_FROM_BYTES = 200_000


class _File(NamedTuple):
    digest: str
    name: str
    row: int  # In the index.
    taken: float | None
    extent: Extent | None
    sketch: np.ndarray | None


def open_images(index: FolderIndex, burst_seconds: float = BURST_SECONDS) -> ImageSet:
    """Reads the files, sorted by content so that names and labels do not decide the batches."""
    options, kind = index.options, index.labels.kind
    files, unreadable = _examined(index)
    order = np.array([file.row for file in files])
    targets = index.labels.values[order]
    labels = targets if kind == "classes" else np.full(len(files), UNKNOWN)
    # Optional labels only ever score, so they may not shape the groups.
    group_labels = np.zeros_like(labels) if options.labels_optional else labels
    pairs = zip(files, group_labels, strict=True)
    shots = [Shot(file.digest, file.name, label, file.taken) for file, label in pairs]
    images = ImageSet(
        name=index.folder.resolve().name,
        read=lambda row: read_file(index.folder / index.paths[order[row]]),
        images=np.array([file.name for file in files], object),
        digests=np.array([file.digest for file in files], object),
        labels=labels,
        splits=index.splits[order] if options.keep_split else np.full(len(files), "", object),
        groups=np.array(groups_of(shots, burst_seconds), object),
        classes=index.labels.names if kind in ("classes", "boxes", "masks") else (),
        regions=index.labels.take(order).regions,
        attribute_names=index.labels.names if kind == "tags" else (),
        attributes=targets if kind == "tags" else None,
        values=targets if kind == "numbers" else None,
        value_name=index.labels.names[0] if kind == "numbers" else "",
        is_folder=True,
        levels=levels_of(file.extent for file in files),
        sketches={file.digest: file.sketch for file in files if file.sketch is not None},
    )
    if index.photographs:
        photographs = dataclasses.replace(index.photographs, levels=images.levels)
        images = dataclasses.replace(images, photographs=photographs)
    used = index.labelled[order] | options.labels_optional
    unlabelled = None if used.all() else images.take(np.flatnonzero(~used))
    images = images.noting(*index.left_out, Omission("unreadable", unreadable, missing=True))
    images = images.without(~used, index.why_unlabelled)
    groupings = [grouping.take(order[used]) for grouping in index.groupings]
    images = with_groupings(images, groupings, group_labels[used])
    images = _without_empty_classes(dataclasses.replace(images, unlabelled=unlabelled), index)
    if options.as_found:
        return images
    with contextlib.suppress(UnreadableImage):  # A dry run has read only its header.
        check_not_blank(map(images.read, range(len(images))), images.levels)
    _warn_of_conflicts(images)
    return _with_given_split(images, np.array(copies_of(shots), object)[used], index)


def _examined(index: FolderIndex) -> tuple[list[_File], tuple[str, ...]]:
    """Checks every file, and returns the readable ones and the names of the others."""
    names, causes = index.names, {}

    def examine(row: int) -> _File | str:
        path = index.folder / index.paths[row]
        try:
            encoded = read_file(path)
            extent, small = extent_in(encoded), None
            # Whatever decodes a file also checks it, so none is decoded twice here.
            if not (extent or index.options.skim):
                small = sketch(encoded)
            is_checked = extent is not None or small is not None
            taken = inspect(encoded, is_checked or len(encoded) >= _SKIMMED_FROM_BYTES)
            return _File(content_digest(encoded), names[row], row, taken, extent, small)
        except (OSError, ValueError) as error:
            causes[names[row]] = index.faults.get(index.paths[row]) or f"{path}: {error}"
            _LOG.warning("Skipping %s", causes[names[row]])
            return names[row]

    examined = []
    with progress_bar("read", len(names), "image", delay=SECONDS_UNSHOWN) as bar:
        for outcome in parallel.in_order(examine, range(len(names)), parallel.worker_count()):
            examined.append(outcome)
            bar.update()
    wanted = index.labelled | index.options.labels_optional
    lost = [outcome for outcome in itertools.compress(examined, wanted) if isinstance(outcome, str)]
    most_lost = wanted.sum() - 1 if index.options.as_found else _MOST_SKIPPED * wanted.sum()
    if lost and len(lost) > most_lost:
        raise InputError(
            f"{index.folder}: {len(lost)} of {wanted.sum()} images are unreadable, which is over "
            f"{_MOST_SKIPPED:.0%}: {first_few(lost)}. {causes[lost[0]]}"
        )
    if not wanted.any():
        raise InputError(f"{index.folder}: none of its images has a label in {index.origin}.")
    files = sorted(file for file in examined if isinstance(file, _File))
    return files, tuple(name for name in examined if isinstance(name, str))


def _without_empty_classes(images: ImageSet, index: FolderIndex) -> ImageSet:
    present = images.classes_in(np.arange(len(images)))
    empty = tuple(np.delete(np.array(images.classes, object), present))
    if not empty or index.options.labels_optional or images.regions is not None:
        return images
    if not (index.options.allow_empty_classes or index.options.allow_missing):
        causes = [
            f" {name} is left out: {omission.reason}."
            for omission in index.left_out
            for name in omission.names
            if empty[0] in name.split("/")
        ]
        raise InputError(
            f"{index.folder}: no readable image in the class folder {first_few(empty)}."
            f"{''.join(causes[:1])} --allow-missing goes on with the other classes."
        )
    images = dataclasses.replace(
        images,
        classes=tuple(images.classes[label] for label in present),
        labels=np.searchsorted(present, images.labels),
    )
    return images.noting(Omission("a class with no readable image", empty))


def _warn_of_conflicts(images: ImageSet) -> None:
    targets = images.labels if images.values is None else images.values
    known = images.labels != UNKNOWN if images.values is None else ~np.isnan(targets)
    for _, same in itertools.groupby(range(len(images)), key=images.digests.__getitem__):
        by_label = {targets[row]: images.images[row] for row in same if known[row]}
        if len(by_label) > 1:
            _LOG.warning("The same file has different labels: %s", first_few(by_label.values()))


def _with_given_split(images: ImageSet, copies: np.ndarray, index: FolderIndex) -> ImageSet:
    """Completes the user's split, and drops training images whose copies are held out."""
    given, folder = set(images.splits), index.folder
    if len(given) == 1:
        return splits.cleared(images)
    if given.isdisjoint({VALIDATION, TEST}):
        return images
    dealt = images.splits.copy()
    if TEST not in given:
        _LOG.info("%s has no labelled test split, so its validation split is scored.", folder)
        dealt[dealt == VALIDATION] = TEST
    elif given.isdisjoint({TRAIN, ""}):
        _LOG.info("%s has no training split, so its validation split trains.", folder)
        dealt[dealt == VALIDATION] = TRAIN
    dealt[dealt == ""] = TRAIN
    images = dataclasses.replace(images, splits=dealt, has_user_split=True)
    images = images.without(splits.leaking(dealt, copies), "a copy of it is held out")
    return _without_cut_groups(images, index)


def _without_cut_groups(images: ImageSet, index: FolderIndex) -> ImageSet:
    """Drops the training images whose group is held out, since they would leak."""
    leaking = splits.leaking(images.splits, images.groups)
    kept = images.without(leaking, "another image of its burst or group is held out")
    lost = set(images.labels[images.rows(TRAIN)]) - set(kept.labels[kept.rows(TRAIN)])
    if lost and not (index.options.allow_empty_classes or index.options.labels_optional):
        of_class = "" if UNKNOWN in lost else f" of {images.classes[min(lost)]}"
        raise InputError(
            f"{index.folder}: every training image{of_class} shows the same thing as a held-out "
            f"one, going by {' and '.join((*images.grouped_by, 'the times of the shots'))}. Drop "
            "your split, and the run makes one that keeps them together. If they are different "
            "things, add --group-column none or --set burst_seconds=0."
        )
    return kept
