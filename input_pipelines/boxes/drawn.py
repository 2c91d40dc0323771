"""Reads the boxes that the workbench saved. For their images, they overrule any other file."""

from collections.abc import Iterator
from pathlib import Path

from input_pipelines.boxes import coco, formats
from input_pipelines.boxes.formats import Annotated
from input_pipelines.documents import mentions, read_json
from input_pipelines.image_files import Listing

DRAWN_BOXES = "drawn_boxes.json"
# COCO's own lists hold only the finished images, since tools take the rest of one for background.
UNFINISHED = "unfinished"


def _read(path: Path, file: str) -> Iterator[Annotated]:
    for entry in coco.read(path, file):
        points = [box for box in entry.boxes if box.is_point]
        boxes = [box for box in entry.boxes if not box.is_point]
        yield entry._replace(boxes=boxes, marks=[*entry.marks, *points], is_upright=True)


def unfinished_in(folder: Path) -> list[str]:
    with formats.naming_faults(path := folder / DRAWN_BOXES):
        return [image["file_name"] for image in read_json(path).get(UNFINISHED, ())]


def _files_in(folder: Path, listing: Listing) -> list[str]:
    """Finds the file only once a finished image has a box."""
    is_there = DRAWN_BOXES in listing.other_files
    return [DRAWN_BOXES] if is_there and mentions(folder / DRAWN_BOXES, b'"category_id"') else []


DRAWN = formats.Format("COCO", _files_in, formats.each_file(_read))
