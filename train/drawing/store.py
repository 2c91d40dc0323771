"""What the files of boxes and of masks share: another tool's marks, and the workbench's own."""

import abc
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Generic, NamedTuple

from input_pipelines.folders.indexing import index_other_regions
from input_pipelines.folders.unpacking import lacks_images
from keras_attr.core.labels import LabelType
from keras_attr.names import content_digest
from keras_attr.regions import Regions
from train.drawing.marks import Marks


class Saved(NamedTuple, Generic[Marks]):
    """The page makes up a `revision` for each change. Another tool's marks have none."""

    marks: Marks
    revision: str = ""


class Store(abc.ABC, Generic[Marks]):
    """It follows others' edits of its files, and never changes another tool's."""

    kind: LabelType
    path: Path

    def __init__(self, folder: Path, images: Collection[str]) -> None:
        """`images` may grow."""
        self._folder, self._images = folder, images
        self._others: dict[str, Saved[Marks]] = {}
        if index := not lacks_images(folder) and index_other_regions(folder, self.kind):
            names, labels = index.names, index.labels
            for row in filter(labels.known.__getitem__, range(len(names))):
                path = folder / index.paths[row]
                if marks := self._imported(path, labels.regions_of(row), list(labels.names)):
                    self._others[names[row]] = Saved(marks)

    def read(self) -> dict[str, Saved[Marks]]:
        """Returns the marks of the images that are there."""
        both = self._others | self._read_own()
        return {image: saved for image, saved in both.items() if image in self._images}

    def revision(self) -> str:
        own = sorted((image, saved.revision) for image, saved in self._read_own().items())
        return content_digest(repr(own).encode(errors="replace"))

    def write(self, changes: Mapping[str, Saved[Marks]]) -> None:
        """Empty marks leave no trace, unless they must hide another tool's."""
        self._write_own(
            {
                image: None if saved.marks.is_empty and image not in self._others else saved
                for image, saved in changes.items()
            }
        )

    @abc.abstractmethod
    def classes(self) -> list[str]:
        """Returns the names in the file. A class keeps its place, and so its colour."""

    @abc.abstractmethod
    def _imported(self, image: Path, regions: Regions, names: list[str]) -> Marks | None: ...

    @abc.abstractmethod
    def _read_own(self) -> dict[str, Saved[Marks]]: ...

    @abc.abstractmethod
    def _write_own(self, changes: Mapping[str, Saved[Marks] | None]) -> None: ...
