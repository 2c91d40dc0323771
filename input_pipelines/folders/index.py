"""Holds how a folder is to be read, and what is known of it before any image is opened."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from input_pipelines.grouping import Grouping
from input_pipelines.image_files import as_text
from input_pipelines.image_set import ImageSet, Omission
from input_pipelines.tables.image_labels import PlacedTable
from keras_attr.core.labels import Labels, LabelType
from keras_attr.errors import InputError


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    # What the user said about the labels.
    table: Path | None = None
    columns: tuple[str, ...] = ()
    from_names: bool = False
    from_folders: bool = False
    allow_missing: bool = False
    group_column: str | None = None  # None recognises columns and takes; "none" uses neither.

    # What the caller needs.
    kind: LabelType | None = None  # None lets the data decide.
    labels_optional: bool = False  # Images without a label are kept.
    allow_empty_classes: bool = False
    keep_split: bool = True
    as_found: bool = False  # Copies across splits stay, and any number of files may be unreadable.
    skim: bool = False  # Of a large image only the header is checked, which is many times quicker.
    # The flags may be meant for another folder of the run, so they apply only where they can.
    shares_flags: bool = False
    without_workbench: bool = False  # The boxes and masks that it saved are passed over.

    def __post_init__(self) -> None:
        given = {
            "--labels" if self.table else "--label-column": bool(self.table or self.columns),
            "--labels-from-names": self.from_names,
            "--labels-from-folders": self.from_folders,
        }
        if len(flags := [flag for flag in given if given[flag]]) > 1:
            raise InputError(f"Give either {flags[0]} or {flags[1]}.")
        if self.table and not self.table.is_file():
            raise InputError(f"The table {self.table} does not exist.")

    @property
    def uses_drawn(self) -> bool:
        """Whether the boxes that the workbench saved are read."""
        return self.kind != "masks" and not self.without_workbench

    @property
    def names_labels(self) -> bool:
        """Whether the user said where the labels are."""
        return bool(self.table or self.columns or self.from_names or self.from_folders)


@dataclasses.dataclass(frozen=True)
class FolderIndex:
    """Each list and array has an entry for every image file, labelled or not."""

    folder: Path
    options: ReadOptions
    paths: list[str]
    labels: Labels
    labelled: np.ndarray
    splits: np.ndarray
    origin: str  # Where the labels come from, such as "the class folders".
    why_unlabelled: str
    left_out: tuple[Omission, ...]
    has_class_folders: bool
    # By each mask picture's path, its image's. Masks are not among the paths.
    masks: Mapping[str, str] = dataclasses.field(default_factory=dict)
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
            omission._replace(names=tuple(name for name in omission.names if name not in used))
            for omission in self.left_out
        )
        return dataclasses.replace(self, left_out=tuple(left_out))

    def of_pieces(self, rows: list[int], paths: list[str]) -> "FolderIndex":
        """Returns an index of frames or boxes. Each inherits from its file's entry in `rows`."""
        return dataclasses.replace(
            self,
            paths=paths,
            labels=self.labels.take(np.array(rows, int)),
            labelled=self.labelled[rows],
            splits=self.splits[rows],
            groupings=[grouping.take(np.array(rows)) for grouping in self.groupings],
        )
