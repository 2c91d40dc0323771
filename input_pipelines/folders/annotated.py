"""Finds a folder's files of boxes, and the photograph and the split of each box."""

import collections
import dataclasses
import logging
import posixpath
import re
from collections.abc import Sequence

import numpy as np

from input_pipelines.boxes import yolo
from input_pipelines.boxes.coco import COCO
from input_pipelines.boxes.cvat import CVAT
from input_pipelines.boxes.drawn import DRAWN, DRAWN_BOXES, unfinished_in
from input_pipelines.boxes.formats import Annotated, Box, Format, check_count, naming_faults
from input_pipelines.boxes.label_studio import LABEL_STUDIO
from input_pipelines.boxes.labelme import LABELME
from input_pipelines.boxes.voc import VOC
from input_pipelines.documents import TooLarge, read_lines
from input_pipelines.folders.index import FolderIndex
from input_pipelines.folders.layout import folders_above, is_unlabelled, parent_among, splits_named
from input_pipelines.image_files import Listing, as_text, stem_of
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, Omission
from input_pipelines.masks import painting
from input_pipelines.splits import SPELLINGS
from input_pipelines.tables.image_names import ImageNames
from keras_attr.core.labels import LabelType
from keras_attr.errors import InputError, first_few
from keras_attr.names import counted

_LOG = logging.getLogger(__name__)

MAX_BOXES = 500_000
# Of several in one folder, the first is read.
FORMATS = (CVAT, COCO, VOC, yolo.YOLO, LABELME)


@dataclasses.dataclass(frozen=True)
class Annotations:
    origin: str  # Such as "the COCO labels".
    files: list[str]  # All that were read.
    of_photograph: dict[int, list[Annotated]]  # By row of the index.
    splits: np.ndarray  # For every row.
    absent: Omission

    @property
    def entries(self) -> list[Annotated]:
        return [entry for entries in self.of_photograph.values() for entry in entries]

    @property
    def shapes(self) -> list[Box]:
        return [shape for entry in self.entries for shape in entry.shapes]

    @property
    def kind(self) -> LabelType | None:
        """Masks if most shapes are traced. None if there are only labels of whole photographs."""
        shapes = [shape for shape in self.shapes if not shape.is_ignored] or self.shapes
        # Beside other shapes, lines may be a skeleton or a ruler.
        shapes = [shape for shape in shapes if not painting.is_line(shape)] or shapes
        with naming_faults(self.origin):
            traced = sum(any(outline.is_traced for outline in shape.outlines) for shape in shapes)
        return None if not shapes else "masks" if 2 * traced > len(shapes) else "boxes"

    def with_points_as_boxes(self) -> "Annotations":
        """Where nothing else is labelled, points give a photograph's tags and its count."""
        if any(entry.boxes for entry in self.entries):
            return self
        of_photograph = {
            row: [e._replace(boxes=[m for m in e.marks if m.is_point], marks=()) for e in entries]
            for row, entries in self.of_photograph.items()
        }
        return dataclasses.replace(self, of_photograph=of_photograph)

    def noted_in(self, index: FolderIndex) -> FolderIndex:
        """Notes in the index where its labels and splits come from."""
        index = index.not_leaving_out(set(map(as_text, self.files)))
        is_drawn = DRAWN_BOXES in self.files
        return dataclasses.replace(
            index,
            splits=self.splits,
            origin=self.origin,
            why_unlabelled="not done in the workbench" if is_drawn else f"not in {self.origin}",
            left_out=(*index.left_out, self.absent),
            has_class_folders=False,
            has_boxes=True,
        )

    def labels_of(self, row: int) -> list[str]:
        return [box.label for entry in self.of_photograph.get(row, ()) for box in entry.boxes]


def find_box_files(
    index: FolderIndex, listing: Listing, among: Sequence[Format] = FORMATS
) -> tuple[Format, list[str]] | None:
    """Finds the files of boxes and their format. `--labels` may name any one of them."""
    asked = index.options.table
    if asked and asked.suffix.lower() not in (".xml", ".json", ".txt", ".csv"):
        return None
    others = dataclasses.replace(
        listing, other_files=[path for path in listing.other_files if path != DRAWN_BOXES]
    )
    # What was drawn is laid over any other boxes, so it is looked for last.
    has_drawn = index.options.uses_drawn and DRAWN_BOXES in listing.other_files
    is_alone = has_drawn and (asked or not LABEL_STUDIO.files_in(index.folder, others))
    for form in (*among, DRAWN) if is_alone else among:
        files = form.files_in(index.folder, listing if form is DRAWN else others)
        if files and (
            not asked or any((index.folder / f).resolve() == asked.resolve() for f in files)
        ):
            return form, files
    # One file may also lie outside the folder.
    outside = Listing(other_files=[asked.resolve().as_posix()] if asked else [])
    found = ((form, form.files_in(index.folder, outside)) for form in among)
    return next(((form, files) for form, files in found if files), None)


def read_annotations(
    index: FolderIndex, listing: Listing, form: Format, files: list[str]
) -> Annotations:
    annotated, count = [], 0
    for entry in form.read(index.folder, listing, files):
        annotated.append(entry)
        check_count(index.folder / entry.file, drawn := [*entry.boxes, *entry.marks])
        if (count := count + len(drawn)) > MAX_BOXES:
            raise TooLarge(f"{index.folder} has too many boxes: a folder may have {MAX_BOXES:,}.")
    photographs = _Photographs(index, annotated)
    splits, of_photograph, absent = photographs.splits, collections.defaultdict(list), []
    in_yaml = yolo.split_sources(index.folder, listing) if form is yolo.YOLO else {}
    lists = _apply_splits(index, listing, photographs, in_yaml, form.image_sets)
    for entry in annotated:
        if (row := photographs.row_of(entry)) is None:
            absent.append(entry)
        else:
            of_photograph[row].append(entry)
            splits[row] = splits[row] or photographs.split_of(entry)
    lacking = tuple(
        dict.fromkeys(as_text(entry.names[-1]) for entry in absent if entry.boxes or entry.marks)
    )
    if lacking and not (index.options.allow_missing and of_photograph):
        raise InputError(
            f"{index.folder / absent[0].file}: {len(lacking):,} of the photographs with boxes "
            f"cannot be found: {first_few(lacking)}. The images have names like {index.names[0]!r}."
            + (" --allow-missing goes on with the rest." if of_photograph else "")
        )
    if form is yolo.YOLO and yolo.is_for_training(index.folder, listing, files):
        for row in _backgrounds(index, list(of_photograph), splits):
            of_photograph[row] = []
    omission = Omission("has boxes, but was not found", lacking, missing=True)
    used = [*files, *lists, *filter(yolo.names_classes, listing.other_files)]
    found = Annotations(f"the {form.name} labels", used, of_photograph, splits, omission)
    if form is DRAWN:
        return dataclasses.replace(found, origin=DRAWN_BOXES)
    return _under_drawn(index, listing, found)


def _under_drawn(index: FolderIndex, listing: Listing, found: Annotations) -> Annotations:
    """Replaces the boxes of the photographs that were edited in the workbench."""
    options, files = index.options, [DRAWN_BOXES]
    if DRAWN_BOXES not in listing.other_files or options.table or not options.uses_drawn:
        return found
    if options.kind != "boxes" and (not found.shapes or found.kind == "masks"):
        return found
    drawn, unfinished = read_annotations(index, listing, DRAWN, files), unfinished_in(index.folder)
    reopened = np.isin(index.names, unfinished)
    kept = {row: entries for row, entries in found.of_photograph.items() if not reopened[row]}
    return dataclasses.replace(
        found,
        origin=f"{found.origin} and {DRAWN_BOXES}",
        files=[*found.files, *files],
        of_photograph=kept | drawn.of_photograph,
    )


def _backgrounds(index: FolderIndex, labelled: Sequence[int], splits: np.ndarray) -> list[int]:
    """Finds the photographs that lack a label file, in splits where others have one."""
    places = [
        (re.sub(r"((^|/)images)/.*", r"\1", posixpath.dirname(path)), split)
        for path, split in zip(index.paths, splits, strict=True)
    ]
    known = {places[row] for row in labelled}
    others = sorted(set(range(len(places))) - set(labelled))
    rows = [row for row in others if places[row] in known and not is_unlabelled(index.paths[row])]
    if rows:
        count = counted(len(rows), "photograph")
        _LOG.info(
            "%s: as in YOLO, no label file means nothing is shown, in %s.", index.folder, count
        )
    return rows


class _Photographs:
    def __init__(self, index: FolderIndex, annotated: Sequence[Annotated]) -> None:
        self.names, self._folder = ImageNames(index.names), index.folder
        # Deeper than a folder of classes has them, as in images/train2017.
        subdirs = splits_named(folders_above(index.paths))
        by_subdir = [subdirs.get(parent_among(path, subdirs) or "", "") for path in index.paths]
        self.splits = np.where(index.splits != "", index.splits, np.array(by_subdir, object))
        file_names = ((entry.file, _base(entry.names[-1])) for entry in annotated)
        self._name_counts = collections.Counter(file_names)
        stems = {posixpath.splitext(name)[0] for name in self.names.names}
        # The folders of photographs whose files of boxes lie beside them, or mirror them.
        self._paired_folders = {
            _photographs_folder(entry)
            for entry in annotated
            if entry.names[0] == stem_of(entry.file)
            and posixpath.join(_photographs_folder(entry), as_text(entry.names[0])) in stems
        }

    def split_of(self, entry: Annotated) -> str:
        """Returns the stated split, or the one in a name such as `instances_val2017.json`."""
        words = re.findall("[a-z]+", posixpath.basename(entry.file).lower())
        named = [SPELLINGS[word] for word in words if word in SPELLINGS]
        return entry.split or (named[0] if len(named) == 1 and entry.file.endswith(".json") else "")

    def row_of(self, entry: Annotated) -> int | None:
        names = list(entry.names)
        if self._name_counts[entry.file, _base(names[-1])] == 1:
            names.append(_base(names[-1]))  # Its folders may be another computer's.
        subdir = _photographs_folder(entry)
        subdirs = [subdir] if subdir and subdir in self._paired_folders else []
        rows = next(filter(None, (self.names.candidates(as_text(n), subdirs) for n in names)), [])
        if subdir in self._paired_folders:
            beside = [row for row in rows if posixpath.dirname(self.names.names[row]) == subdir]
            rows = beside or rows
        if len(rows) < 2:
            return next(iter(rows), None)
        folders, split = set(as_text(entry.file).split("/")[:-1]), self.split_of(entry)
        nearness = {
            row: len(folders & set(self.names.names[row].split("/")[:-1]))
            + (bool(split) and self.splits[row] == split)
            for row in rows
        }
        nearest = [row for row in rows if nearness[row] == max(nearness.values())]
        if len(nearest) > 1:
            both = first_few((self.names.names[row] for row in nearest), 3)
            raise InputError(f"{self._folder / entry.file}: {names[0]!r} could be {both}.")
        return nearest[0]


def _photographs_folder(entry: Annotated) -> str:
    """Returns the label file's folder, with labels/site_a replaced by images/site_a."""
    return re.sub(r"^(.*/)?labels(?=/|$)", r"\1images", as_text(posixpath.dirname(entry.file)))


def _base(name: str) -> str:
    return re.split(r"[/\\]", name)[-1]


def _apply_splits(
    index: FolderIndex,
    listing: Listing,
    photographs: _Photographs,
    in_yaml: dict[str, str],
    image_sets: str,
) -> list[str]:
    """Applies data.yaml and lists such as `ImageSets/Main/train.txt`, and gives their paths."""
    for row, path in enumerate(index.paths):
        if subdir := parent_among(path, in_yaml):
            photographs.splits[row] = photographs.splits[row] or in_yaml[subdir]
    texts = [path for path in listing.other_files if path.lower().endswith(".txt")]
    split_of = {
        path: SPELLINGS[stem]
        for path in texts
        if (stem := posixpath.basename(path).lower().removesuffix(".txt")) in SPELLINGS
        and not re.search(f"ImageSets/(?!{image_sets}/).*/", path)
    }
    split_of |= {path: in_yaml[path] for path in texts if path in in_yaml}
    given = photographs.splits != ""
    # An image in two lists is held out.
    for path in sorted(split_of, key=lambda path: (TRAIN, VALIDATION, TEST).index(split_of[path])):
        for name in filter(None, read_lines(index.folder / path)):
            rows = photographs.names.candidates(name) or photographs.names.candidates(_base(name))
            if len(rows) == 1 and not given[rows[0]]:
                photographs.splits[rows[0]] = split_of[path]
    return [path for path in texts if path in split_of or "ImageSets/" in path]
