"""Makes an example of each box, or tags of a photograph's boxes."""

import dataclasses
import logging

import numpy as np

from input_pipelines.boxes import yolo
from input_pipelines.boxes.cutting import Photograph
from input_pipelines.boxes.formats import Format
from input_pipelines.boxes.labelme import LABELME
from input_pipelines.documents import TooLarge
from input_pipelines.folders.annotated import Annotations, read_annotations
from input_pipelines.folders.index import FolderIndex
from input_pipelines.folders.orientation import View, each_photograph
from input_pipelines.grouping import Grouping
from input_pipelines.image_files import Listing
from input_pipelines.image_set import TEST, ImageSet, Omission
from input_pipelines.packed.files import keep_piece, read_file
from keras_attr.core.groups import Shot, copies_of
from keras_attr.core.labels import UNKNOWN, Labels
from keras_attr.errors import InputError, first_few
from keras_attr.names import content_digest, name_key

_LOG = logging.getLogger(__name__)

_WHOLE_PHOTOGRAPHS = 32


@dataclasses.dataclass
class _Cut:
    """The result of cutting the boxes out of one photograph."""

    digest: str
    labels: dict[str, set[str]] = dataclasses.field(default_factory=dict)  # By each box's path.
    has_empty_box: bool = False
    largest_share: float = 0.0  # Of its area, that one box covers.


def boxes_over_folders(
    index: FolderIndex, listing: Listing, form: Format, files: list[str]
) -> Annotations | None:
    """Returns the boxes if the sub-folders are not classes. If unclear, the user must choose."""
    file = index.folder / files[0]
    is_yolo = form is yolo.YOLO and yolo.is_for_training(index.folder, listing, files)
    try:
        boxes = read_annotations(index, listing, form, files)
    except InputError as error:
        if is_yolo or form is LABELME or isinstance(error, TooLarge):
            raise InputError(f"{error} --labels-from-folders takes the sub-folders.") from error
        _LOG.warning("The classes are the folders, and the boxes cannot be read. %s", error)
        return None
    in_folder = index.labels.class_of_each()
    pairs = {
        (name_key(label), name_key(in_folder[row] or ""))
        for row in boxes.of_photograph
        for label in boxes.labels_of(row)
    }
    labels, folders = {label for label, _ in pairs}, set(map(name_key, index.labels.names))
    differ = len(labels) > 1 and labels.isdisjoint(folders)
    if (is_yolo and not folders <= labels) or (form is LABELME and differ):
        _LOG.info(
            "The classes are those of %s. --labels-from-folders takes the sub-folders.",
            boxes.origin,
        )
        return boxes
    renames_folders = len(pairs) == len(labels) == len({folder for _, folder in pairs})
    if differ and not renames_folders:
        both = (
            f"The sub-folders of {index.folder} ({first_few(index.labels.names, 3)}) and "
            f"{boxes.origin} ({first_few(sorted(labels), 3)}) give different classes. "
            f"--labels-from-folders uses the first, and --labels {file} the second."
        )
        if index.options.kind is None:
            raise InputError(both)
        _LOG.warning("%s The folders are used.", both)
    else:
        _LOG.info("The classes are the folders. --labels %s takes the boxes instead.", file)
    return None


def of_photographs(index: FolderIndex, boxes: Annotations) -> FolderIndex:
    """Returns an index of whole photographs, each tagged with the labels of its boxes."""
    rows = range(len(index.paths))
    labels = Labels.of_tags(
        [boxes.labels_of(r) if r in boxes.of_photograph else None for r in rows]
    )
    if not labels.names:
        raise InputError(f"{index.folder}: {boxes.origin} have no box.")
    return dataclasses.replace(boxes.noted_in(index), labels=labels, labelled=labels.known)


def from_boxes(index: FolderIndex, boxes: Annotations) -> FolderIndex:
    """Turns the index from `of_photographs` into crops, tags or counts, as the task needs."""
    if index.options.kind == "tags":
        _LOG.info("A photograph's tags are the labels of its boxes, from %s.", boxes.origin)
        return index
    if index.options.kind == "numbers":
        _LOG.info("A photograph's number is the count of its boxes, from %s.", boxes.origin)
        counts = {
            row: sum(bool(box.edges) for entry in entries for box in entry.boxes)
            for row, entries in boxes.of_photograph.items()
        }
        labels = Labels.of_numbers([counts.get(row) for row in range(len(index.paths))], "count")
        return dataclasses.replace(index, labels=labels)
    if any(box.edges and not box.is_point for entry in boxes.entries for box in entry.boxes):
        return _crops(index, boxes)
    # CVAT's tags and the like, which are on whole photographs.
    given = [sorted(set(boxes.labels_of(row))) for row in range(len(index.paths))]
    if (several := next((row for row, tags in enumerate(given) if tags[1:]), None)) is None:
        labels = Labels.of_classes([tags[0] if tags else None for tags in given])
        return dataclasses.replace(index, labels=labels, labelled=labels.values != UNKNOWN)
    if index.options.kind == "classes":
        raise InputError(
            f"{index.folder / index.paths[several]} has several labels, and this task needs one "
            "class an image. --task tags learns them as tags."
        )
    return index


def _cut(index: FolderIndex, boxes: Annotations, row: int, view: View) -> _Cut:
    path = index.paths[row]
    try:
        encoded = read_file(index.folder / path)
        photograph, result = Photograph(encoded), _Cut(content_digest(encoded))
        for entry in boxes.of_photograph[row]:
            frame = view.frame_for(photograph.frame, entry)
            for label, edges, *_ in entry.boxes:
                crop = edges and photograph.cut_out(frame.shares(edges, entry.size))
                result.has_empty_box |= bool(edges) and not crop
                if crop:
                    place = "xywh=" + ",".join(map(str, crop.place))
                    piece = keep_piece(index.folder, path, place, crop.image)
                    result.labels.setdefault(piece, set()).add(label)
                    result.largest_share = max(result.largest_share, crop.share)
        return result
    except (OSError, ValueError) as error:
        if getattr(error, "errno", None) and not getattr(error, "filename", None):
            raise  # The cache's disk is full.
        # It stays as one image, to be named and counted with the others that are unreadable.
        return _Cut(path, {path: set(boxes.labels_of(row)[:1])}, largest_share=1.0)


def _whole_photographs(index: FolderIndex, cuts: dict[int, _Cut]) -> ImageSet | None:
    """Picks some photographs that are not held out, and that no box nearly fills."""
    rows = [r for r, cut in cuts.items() if cut.largest_share <= 1 / 3 and index.splits[r] != TEST]
    if not rows:
        return None
    rows.sort(key=lambda row: cuts[row].digest)
    rows = rows[:_WHOLE_PHOTOGRAPHS]
    digests = np.array([cuts[row].digest for row in rows], object)
    return ImageSet(
        name=index.folder.resolve().name,
        read=lambda row: read_file(index.folder / index.paths[rows[row]]),
        images=np.array(index.names, object)[rows],
        digests=digests,
        labels=np.full(len(rows), UNKNOWN),
        splits=index.splits[rows],
        groups=digests,
    )


def _crops(index: FolderIndex, boxes: Annotations) -> FolderIndex:
    rows = [row for row in sorted(boxes.of_photograph) if boxes.labels_of(row)]
    cuts = each_photograph(index, rows, lambda row, view: _cut(index, boxes, row, view), "cut")
    names = index.names
    pieces = [(number, path) for number, cut in enumerate(cuts) for path in cut.labels]
    if not pieces:
        raise InputError(f"{index.folder}: all its boxes are empty, or outside their photographs.")
    given = [cuts[number].labels[path] for number, path in pieces]
    labels = Labels.of_classes([min(found) if len(found) == 1 else None for found in given])
    shots = [Shot(cut.digest, names[row], 0, None) for cut, row in zip(cuts, rows, strict=True)]
    photographs = np.array(copies_of(shots), object)[[number for number, _ in pieces]]
    boxless = tuple(np.delete(np.array(names, object), rows))
    with_empty = tuple(names[row] for cut, row in zip(cuts, rows, strict=True) if cut.has_empty_box)
    _LOG.info(
        "%s: each of the %s boxes of %s photographs is one example, cut out with a margin. The "
        "model names such crops, and does not find them in a photograph. --task boxes finds "
        "them, and --task tags learns tags for whole photographs.",
        *(index.folder, f"{len(pieces):,}", f"{len(rows):,}"),
    )
    crops = index.of_pieces([rows[number] for number, _ in pieces], [path for _, path in pieces])
    return dataclasses.replace(
        crops,
        labels=labels,
        labelled=labels.values != UNKNOWN,
        photographs=_whole_photographs(index, dict(zip(rows, cuts, strict=True))),
        why_unlabelled="the same box has two labels",
        groupings=[Grouping("the photograph", photographs, True, given=True), *crops.groupings],
        left_out=(
            *index.left_out,
            Omission("a photograph without a box", boxless),
            Omission("an empty box in it; its others are used", with_empty),
        ),
    )
