"""Keeps the painted masks, as a PNG file for each image."""

import dataclasses
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from input_pipelines.arrivals import stamp_of
from input_pipelines.image_files import list_folder
from input_pipelines.masks import painted
from input_pipelines.masks.painted import CLASS_LIST, PAINTED_MASKS, Owners, PaintedFile
from keras_attr import atomic
from keras_attr.errors import InputError
from keras_attr.regions import BACKGROUND, MOST_CLASSES, UNLABELLED, Mask, Regions
from train.drawing.marks import MaskMarks
from train.drawing.store import Saved, Store


class MaskStore(Store[MaskMarks]):
    kind = "masks"

    def __init__(self, folder: Path, images: Collection[str]) -> None:
        self.path = folder / PAINTED_MASKS
        self._files = dict[str, tuple[object, PaintedFile, Saved[MaskMarks]]]()  # By path.
        self._path_of = dict[str, str]()
        self._owners, self._images_known = Owners(()), 0
        super().__init__(folder, images)

    def classes(self) -> list[str]:
        has_list = (self._folder / CLASS_LIST).exists() or any(self.path.rglob("*.png"))
        return painted.painted_classes(self._folder) if has_list else [BACKGROUND]

    def _imported(self, image: Path, regions: Regions, names: list[str]) -> MaskMarks:
        assert isinstance(regions, Mask)
        return MaskMarks(regions.size, names, whole=regions)

    def _read_own(self) -> dict[str, Saved[MaskMarks]]:
        if self._images_known != len(self._images):
            images = list(self._images)
            self._owners, self._images_known = Owners(images), len(images)
        listed, classes = (
            list_folder(self.path).images if self.path.is_dir() else [],
            self.classes(),
        )
        files, own, path_of = {}, {}, {}
        for path in (f"{PAINTED_MASKS}/{name}" for name in listed):
            stamp = (stamp_of(self._folder / path), classes)
            if path not in self._files or self._files[path][0] != stamp:
                file = PaintedFile.read(self._folder / path, len(classes))
                self._files[path] = stamp, file, Saved(_marks_in(file, classes), file.revision)
            _, file, saved = files[path] = self._files[path]
            if image := self._owners.of(path, file):
                own[image], path_of[image] = saved, path
        self._files, self._path_of = files, path_of
        return own

    def _write_own(self, changes: Mapping[str, Saved[MaskMarks] | None]) -> None:
        self._read_own()
        old = self.classes()
        used = (name for saved in changes.values() if saved for name in saved.marks.names)
        # A name keeps its number for ever, so that no mask needs to change with the list.
        classes = [*old, *(name for name in dict.fromkeys(used) if name not in old)]
        if len(classes) > MOST_CLASSES:
            raise InputError(f"Masks may have {MOST_CLASSES} classes.")
        if classes != old or not (self._folder / CLASS_LIST).exists():
            lines = "".join(f"{name}\n" for name in classes)
            atomic.write_bytes(self._folder / CLASS_LIST, lines.encode())
        for image, saved in changes.items():
            usual, spare = painted.paths_for(image)
            is_taken = (self._folder / usual).exists()
            path = self._folder / self._path_of.get(image, spare if is_taken else usual)
            if saved:
                atomic.write_bytes(path, _file_of(image, saved, classes).to_png(classes))
            elif image in self._path_of:
                path.unlink()


def _marks_in(file: PaintedFile, classes: list[str]) -> MaskMarks:
    marks = MaskMarks(file.mask.size, classes, file.strokes, file.mask)
    if file.strokes or not file.revision:
        is_painted = file.strokes and file.strokes.amounts(UNLABELLED).any()
        return dataclasses.replace(marks, strokes=file.strokes if is_painted else None)
    return MaskMarks(marks.size, classes, file.mask if marks.names else None)


def _file_of(image: str, saved: Saved[MaskMarks], classes: list[str]) -> PaintedFile:
    marks = saved.marks.numbered_by(classes)
    strokes = marks.strokes or Mask.of(np.full((1, 1), UNLABELLED), marks.size)
    return PaintedFile(marks.whole or strokes, marks.whole and strokes, image, saved.revision)
