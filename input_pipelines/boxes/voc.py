"""Reads PASCAL VOC: an XML file for each photograph."""

from collections.abc import Iterator
from pathlib import Path

from input_pipelines.boxes import formats
from input_pipelines.boxes.formats import Annotated, Box, box_around, finite_numbers, label_of
from input_pipelines.documents import xml_children
from input_pipelines.image_files import stem_of


def _read(path: Path, file: str) -> Iterator[Annotated]:
    # The name inside is often from before the files were renamed.
    names, boxes, size = [stem_of(file)], [], None
    for element in xml_children(path):
        if element.tag == "filename" and element.text:
            names.append(element.text.strip())
        elif element.tag == "size":
            sides = (element.findtext(side, "").strip() for side in ("width", "height"))
            size = formats.stated_size(*sides)
        elif element.tag == "object":
            given = {corner.tag: corner.text for corner in element.iterfind("bndbox/*")}
            corners = finite_numbers(given[name] for name in ("xmin", "ymin", "xmax", "ymax"))
            is_difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
            label = label_of(element.findtext("name"))
            boxes.append(Box(label, box_around(corners), is_ignored=is_difficult))
            formats.check_count(path, boxes)
    yield Annotated(file, tuple(names), boxes, size)


VOC = formats.Format(
    "PASCAL VOC", formats.marked_by(".xml", rb"<annotation[\s>]"), formats.each_file(_read)
)
