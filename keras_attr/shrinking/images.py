"""Gathers what a student learns from: the teacher's labelled images, a pile, and crops of those."""

import dataclasses
import functools
import itertools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_attr import parallel
from keras_attr.core.dataset import Dataset
from keras_attr.core.groups import copies_by_views, joined_groups
from keras_attr.core.labels import UNKNOWN, Labels
from keras_attr.core.model import Model
from keras_attr.features.stored import first_of_each, joined
from keras_attr.gallery import Gallery
from keras_attr.heads.embedding import Views
from keras_attr.kinds import KINDS
from keras_attr.names import content_digest
from keras_attr.preprocessing.cropping import random_crop
from keras_attr.preprocessing.sources import content_of, listed
from keras_attr.rows import numbered

_LOG = logging.getLogger(__name__)
MOST_PILE_IMAGES = 3000  # The teacher must encode each, and the head gains little from more.


class File(NamedTuple):
    name: str
    digest: str
    read: Callable[[], bytes]

    @classmethod
    def of_row(cls, dataset: Dataset, row: int) -> "File":
        read = functools.partial(dataset.read, row)
        return cls(dataset.file_names[row], dataset.digests[row], read)

    @classmethod
    def of_pixels(cls, pixels: np.ndarray) -> "File":
        content = content_of(listed(pixels)[0])
        return cls("a stored image", content_digest(content), lambda: content)


@dataclasses.dataclass(frozen=True)
class Images:
    """One row an image, the `labelled` ones first.

    Attributes:
        files: None for a labelled image of which only the views are left.
        views: the teacher's.
    """

    teacher: Model
    labelled: Dataset
    digests: np.ndarray
    files: Sequence[File | None]
    groups: np.ndarray
    views: Views

    def __len__(self) -> int:
        return len(self.files)

    @property
    def have_files(self) -> np.ndarray:
        return np.flatnonzero([file is not None for file in self.files])

    def apart_from(self, rows: np.ndarray, among: np.ndarray) -> np.ndarray:
        """Returns those of `among` that share no group with any of `rows`."""
        return among[~np.isin(self.groups[among], self.groups[rows])]

    def dataset(self, rows: np.ndarray) -> Dataset:
        """The files of `rows`, to be encoded."""
        return _dataset_of([file for row in rows if (file := self.files[row])], self.teacher)

    def without_labels(self) -> "Images":
        """Returns a copy in which the labelled images count as a part of the pile."""
        return dataclasses.replace(self, labelled=self.labelled.take(np.zeros(0, int)))

    def with_crops(self, rows: np.ndarray, count: int) -> "Images":
        """Adds so many crops of `rows`, each in its original's group."""
        if count <= 0 or not len(rows):
            return self
        originals, pipeline = np.resize(rows, count), self.teacher.pipeline
        dataset = self.dataset(originals)

        def crop(number: int) -> File:
            rng = np.random.default_rng([number, int(dataset.digests[number][:8], 16)])
            pixels = random_crop(dataset.read(number), pipeline.side, pipeline.levels, rng)
            return File.of_pixels(pixels)

        crops = list(parallel.in_order(crop, range(count), parallel.worker_count()))
        return self.joined(crops, self.groups[originals])

    def joined(self, files: Sequence[File], groups: np.ndarray) -> "Images":
        """Has the teacher encode these files, and appends them."""
        state, dataset = self.teacher.state, _dataset_of(files, self.teacher)
        views = KINDS[state.head.kind].views(self.teacher, dataset)
        views = {name: views[name] for name in state.embedder.viewed}
        return dataclasses.replace(
            self,
            digests=np.concatenate([self.digests, dataset.digests]),
            files=[*self.files, *files],
            groups=np.concatenate([self.groups, groups]),
            views=joined([self.views, views]) if len(self) else views,
        )


def gather(teacher: Model, piles: Sequence[Dataset], cache_dir: Path) -> Images:
    """A labelled image's file comes from the `piles` if it is there, and else from the cache."""
    labelled, given, group_of = _labelled(teacher), dict[str, File](), dict[str, str]()
    for number, pile in enumerate(piles):
        for row in first_of_each(pile.digests).tolist():
            given.setdefault(pile.digests[row], File.of_row(pile, row))
            group_of.setdefault(pile.digests[row], f"{number} {pile.groups[row]}")
    files = _labelled_files(labelled.digests.tolist(), given, teacher, cache_dir)
    images = Images(
        teacher, labelled, labelled.digests, files, labelled.groups, labelled.views or {}
    )
    # Digests are as good as random, so the first are a fair sample.
    new = sorted(given.keys() - set(labelled.digests))
    if len(new) > MOST_PILE_IMAGES:
        _LOG.info("Of the pile's %d images, a random %d are used.", len(new), MOST_PILE_IMAGES)
    if not (new := new[:MOST_PILE_IMAGES]):
        return images
    groups = labelled.groups.max(initial=0) + 1 + numbered(np.array([group_of[d] for d in new]))
    return _with_copies_grouped(images.joined([given[digest] for digest in new], groups), group_of)


def _labelled(teacher: Model) -> Dataset:
    """The teacher's support set, if the teacher can be fitted again on that."""
    embedder, head, support = teacher.state.embedder, teacher.state.head, teacher.state.support
    if not (embedder.details and set(embedder.viewed) <= support.images.views.keys()):
        nothing = np.zeros(0, int)
        return Dataset(np.zeros(0, str), Labels(tuple(head.names), nothing), nothing, nothing)
    dataset, columns = Dataset.of_support(support, head.names), head.metadata().columns
    return dataclasses.replace(dataset, columns=[columns[name] for name in head.names if columns])


def _labelled_files(
    digests: list[str], given: dict[str, File], teacher: Model, cache_dir: Path
) -> list[File | None]:
    gallery, pipeline = Gallery(cache_dir), teacher.pipeline
    lacking = [digest for digest in digests if digest not in given]
    kept = gallery.have_pixels(lacking, pipeline.side, pipeline.levels)
    cached = list(itertools.compress(lacking, kept))
    pixels = gallery.pixels(cached, pipeline.side, pipeline.levels)
    found = {} if pixels is None else dict(zip(cached, map(File.of_pixels, pixels), strict=True))
    return [given.get(digest) or found.get(digest) for digest in digests]


def _with_copies_grouped(images: Images, group_of: dict[str, str]) -> Images:
    """A student must not be scored on an image whose copy or burst it has learned from."""
    known = len(images.labelled)
    if not known:
        return images
    pairs = copies_by_views(images.views, images.groups, known)
    first_row: dict[str, int] = {}
    for row, digest in enumerate(images.digests.tolist()):
        pairs.append((first_row.setdefault(group_of.get(digest, digest), row), row))
    links = [(images.groups[first], images.groups[second]) for first, second in pairs]
    return dataclasses.replace(images, groups=np.array(joined_groups(images.groups, links)))


def _dataset_of(files: Sequence[File], teacher: Model) -> Dataset:
    digests = np.array([file.digest for file in files])
    return Dataset(
        digests,
        Labels((), np.full(len(files), UNKNOWN)),
        digests,
        np.arange(len(files)),
        read=lambda row: files[row].read(),
        file_names=np.array([file.name for file in files], object),
        levels=teacher.pipeline.levels,
    )
