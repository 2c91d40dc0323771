"""Images with their labels and their groups: what every fit learns from."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from keras_attr import parallel
from keras_attr.core.copies import sketch
from keras_attr.core.groups import DoubtfulGroups, Shot, find_groups
from keras_attr.core.labels import UNKNOWN, Labels
from keras_attr.core.model import Encoded, FeaturePipeline
from keras_attr.core.support_set import SupportImages, SupportSet
from keras_attr.errors import UnreadableImage, UsageError
from keras_attr.evaluation.folds import Fold
from keras_attr.gallery import Example
from keras_attr.heads.class_vectors import Row
from keras_attr.heads.embedding import Views, take
from keras_attr.names import content_digest
from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.files import ImageLike, inspect
from keras_attr.preprocessing.sources import content_of, name_of
from keras_attr.preprocessing.thumbnails import thumbnail
from keras_attr.regions import Mask


@dataclasses.dataclass(frozen=True)
class Dataset:
    """One row an image. The images of one group always fall on the same side of a split.

    Attributes:
        train, test: rows. The test rows are scored, and choose nothing.
        folds: to cross-validate on, if they are not to be dealt from `train`.
        read: gives a row's file. Images that are known only by their `views` have none.
        doubtful_groups: wider groups that may or may not be right. The lower score stands.
        weights: how much each image counts, if that differs.
        columns: each tag's label column, if each of those has one value an image.
        class_attributes: each class's row of attributes, for zero-shot.
        unlabelled: more images like these.
        scenes: some of the whole photographs, if these images are boxes that were cut from them.
        masks: by row, where an image's defects lie.
    """

    digests: np.ndarray
    labels: Labels
    groups: np.ndarray
    train: np.ndarray
    test: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, int))
    folds: Sequence[Fold] = ()
    read: Callable[[int], bytes] = bytes
    views: Views | None = None
    file_names: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, object))
    levels: Levels | None = None
    doubtful_groups: DoubtfulGroups | None = None
    weights: np.ndarray | None = None
    columns: Sequence[str] = ()
    class_attributes: Mapping[str, Row] = dataclasses.field(default_factory=dict)
    unlabelled: "Dataset | None" = None
    scenes: "Dataset | None" = None
    masks: Mapping[int, Mask] = dataclasses.field(default_factory=dict)
    is_folder: bool = True  # The user's own images, and no benchmark's.

    def __len__(self) -> int:
        return len(self.digests)

    @classmethod
    def of_files(cls, files: Sequence[ImageLike], labels: Labels | None = None) -> "Dataset":
        """Builds a data set with one group a file. Call `grouped` before fitting on it."""
        if not files:
            raise UsageError("At least one image is needed. Received none.")
        labels = labels or Labels((), np.full(len(files), UNKNOWN))
        if len(labels.values) != len(files):
            raise UsageError(f"There are {len(files)} images and {len(labels.values)} labels.")
        digests = np.array([content_digest(content_of(file)) for file in files])

        def read(row: int) -> bytes:
            with _naming(files[row]):
                inspect(content := content_of(files[row]), header_only=True)
            return content

        names = np.array(list(map(name_of, files)), object)
        return cls(digests, labels, digests, np.arange(len(files)), read=read, file_names=names)

    @classmethod
    def of_views(
        cls, views: Views, labels: Labels | None = None, groups: np.ndarray | None = None
    ) -> "Dataset":
        rows = np.arange(len(views["summary"]))
        labels = labels or Labels((), np.full(len(rows), UNKNOWN))
        return cls(rows.astype(str), labels, rows if groups is None else groups, rows, views=views)

    @classmethod
    def of_support(cls, support: SupportSet, names: Sequence[str]) -> "Dataset":
        """Builds a data set from a model's support set. `names` are those of its head."""
        images = support.images
        return dataclasses.replace(
            cls.of_views(images.wide_views(), images.as_labels(names), images.groups),
            digests=images.digests,
            weights=images.weights,
            unlabelled=cls.of_views(support.unlabelled) if support.unlabelled else None,
        )

    def grouped(
        self, given: Sequence[str | None] | None = None, joins_alike: bool = True
    ) -> "Dataset":
        """Returns a copy without identical rows, in which bursts and copies share a group."""
        if given is not None and len(given) != len(self):
            raise UsageError(f"There are {len(self)} images and {len(given)} groups.")
        _, firsts, file_of = np.unique(self.digests, return_index=True, return_inverse=True)
        # Named by place first, so that the folds are the same for files as for their pixels.
        names = [
            f"{firsts[file]} {digest}" for file, digest in zip(file_of, self.digests, strict=True)
        ]
        if given is not None:
            names = [group or name for group, name in zip(given, names, strict=True)]
        examined = parallel.in_order(self.examine, range(len(self)), parallel.worker_count())
        shots, sketches = zip(*examined, strict=True)
        groups, doubtful = np.array(names, object), None
        if joins_alike:
            groups, doubtful = find_groups(shots, np.array(sketches), names, self.labels.regions)
        keys = np.column_stack([file_of, self.labels.values])
        distinct = np.sort(np.unique(keys, axis=0, return_index=True)[1])
        return dataclasses.replace(self, groups=groups, doubtful_groups=doubtful).take(distinct)

    def examine(self, row: int) -> tuple[Shot, np.ndarray]:
        """Returns an image's metadata and sketch, from which bursts and copies are found."""
        content, name = self.read(row), self.file_names[row]
        with _naming(name):
            small = sketch(content, self.levels)
        label = int(self.labels.strata[row])
        return Shot(self.digests[row], name, label, inspect(content, header_only=True)), small

    def take(self, rows: np.ndarray) -> "Dataset":
        doubtful = self.doubtful_groups
        return dataclasses.replace(
            self,
            digests=self.digests[rows],
            labels=self.labels.take(rows),
            groups=self.groups[rows],
            train=np.flatnonzero(np.isin(rows, self.train)),
            test=np.flatnonzero(np.isin(rows, self.test)),
            folds=(),
            read=lambda row: self.read(int(rows[row])),
            views=self.views and take(self.views, rows),
            file_names=self.file_names[rows] if len(self.file_names) else self.file_names,
            doubtful_groups=doubtful and doubtful._replace(groups=doubtful.groups[rows]),
            weights=None if self.weights is None else self.weights[rows],
            masks={new: self.masks[old] for new, old in enumerate(rows) if old in self.masks},
        )

    def encode(self, pipeline: FeaturePipeline, **options: bool) -> Encoded:
        try:
            return pipeline.encode(self.digests, self.read, **options)
        except UnreadableImage as error:
            name = self.file_names[error.row or 0]
            raise UnreadableImage(f"{name}: {str(error).removeprefix(f'{name}: ')}") from error

    def thumbnail(self, row: int) -> bytes:
        return thumbnail(self.read(row), levels=self.levels)

    def thumbnails(self) -> dict[str, bytes]:
        """Every image's, by its digest."""
        pictures = parallel.in_order(self.thumbnail, range(len(self)), parallel.worker_count())
        return dict(zip(self.digests.tolist(), pictures, strict=True))

    def example(self, row: int, label: str | None = None) -> Example:
        return Example(self.file_names[row], label or self.labels.text(row), self.thumbnail(row))

    def support_images(self, rows: np.ndarray, labels: np.ndarray, views: Views) -> SupportImages:
        """`labels` and `views` have an entry for each of `rows`."""
        weights = None if self.weights is None else self.weights[rows]
        return SupportImages.of(self.digests[rows], labels, views, self.groups[rows], weights)


@contextlib.contextmanager
def _naming(file: ImageLike) -> Iterator[None]:
    try:
        yield
    except UnreadableImage as error:
        raise UnreadableImage(f"{name_of(file)}: {error}") from error
