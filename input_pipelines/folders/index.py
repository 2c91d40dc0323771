"""What is known of a folder before any of its images is opened."""

import dataclasses
from pathlib import Path

import numpy as np

from input_pipelines.folders.reading import Reading
from input_pipelines.image_files import as_text
from input_pipelines.image_set import Omission
from input_pipelines.labels import Labels


@dataclasses.dataclass(frozen=True)
class FolderIndex:
    """Each list and array has an entry for every image file, labelled or not."""

    folder: Path
    reading: Reading
    paths: list[str]
    labels: Labels
    labelled: np.ndarray
    splits: np.ndarray
    groups: np.ndarray
    origin: str  # Where the labels come from, such as "the class folders".
    why_unlabelled: str
    left_out: tuple[Omission, ...]
    has_class_folders: bool

    @property
    def names(self) -> list[str]:
        return [as_text(path) for path in self.paths]
