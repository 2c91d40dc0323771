"""What is known of a folder before any of its images is opened."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from input_pipelines.folders.reading import Reading
from input_pipelines.grouping import Grouping
from input_pipelines.image_files import as_text
from input_pipelines.image_set import ImageSet, Omission
from input_pipelines.tables.image_labels import PlacedTable
from keras_attr.core.labels import Labels


@dataclasses.dataclass(frozen=True)
class FolderIndex:
    """Each list and array has an entry for every image file, labelled or not."""

    folder: Path
    reading: Reading
    paths: list[str]
    labels: Labels
    labelled: np.ndarray
    splits: np.ndarray
    origin: str  # Where the labels come from, such as "the class folders".
    why_unlabelled: str
    left_out: tuple[Omission, ...]
    has_class_folders: bool
    masks: Sequence[str] = ()  # They are not among the paths.
    tables: Sequence[PlacedTable] = ()  # Those that gave the labels.
    groupings: Sequence[Grouping] = ()
    has_boxes: bool = False  # They give classes or tags, whichever is asked for.
    photographs: ImageSet | None = None  # Some of those that the boxes were cut from.
    # By path, why a clip gave no frames.
    faults: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return [as_text(path) for path in self.paths]

    def not_leaving_out(self, used: Collection[str]) -> "FolderIndex":
        left_out = (
            one._replace(names=tuple(name for name in one.names if name not in used))
            for one in self.left_out
        )
        return dataclasses.replace(self, left_out=tuple(left_out))

    def of_pieces(self, rows: list[int], paths: list[str]) -> "FolderIndex":
        """Each of `paths` is a frame or a box of that row's file, and takes all that is known."""
        return dataclasses.replace(
            self,
            paths=paths,
            labels=dataclasses.replace(self.labels, values=self.labels.values[rows]),
            labelled=self.labelled[rows],
            splits=self.splits[rows],
            groupings=[grouping.take(np.array(rows)) for grouping in self.groupings],
        )
