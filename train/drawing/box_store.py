"""Keeps the drawn boxes in one file of COCO's format."""

import collections
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from input_pipelines.arrivals import stamp_of
from input_pipelines.boxes.drawn import DRAWN_BOXES, UNFINISHED
from input_pipelines.boxes.formats import naming_faults
from input_pipelines.boxes.frame import Frame
from input_pipelines.documents import read_json
from input_pipelines.packed.files import read_file
from keras_attr import atomic
from keras_attr.regions import IGNORED, Boxes, Regions
from train.drawing.marks import BoxMarks, DrawnBox, Edges, Json
from train.drawing.store import Saved, Store


class BoxStore(Store[BoxMarks]):
    kind = "boxes"

    def __init__(self, folder: Path, images: Collection[str]) -> None:
        self.path = folder / DRAWN_BOXES
        self._stamp: str | None = None
        self._own, self._classes = dict[str, Saved[BoxMarks]](), list[str]()
        super().__init__(folder, images)

    def classes(self) -> list[str]:
        self._read_own()
        return self._classes

    def _imported(self, image: Path, regions: Regions, names: list[str]) -> BoxMarks | None:
        assert isinstance(regions, Boxes)
        try:
            size = Frame.of(read_file(image)).size
        except (OSError, ValueError):
            return None
        edges = map(tuple, (regions.edges * np.tile(size, 2)).round(1).tolist())
        pairs = list(zip(regions.classes.tolist(), edges, strict=True))
        boxes = [DrawnBox(names[label], box) for label, box in pairs if label != IGNORED]
        return BoxMarks(size, boxes, (), [box for label, box in pairs if label == IGNORED], True)

    def _read_own(self) -> dict[str, Saved[BoxMarks]]:
        if (stamp := stamp_of(self.path)) != self._stamp:
            with naming_faults(self.path):
                self._own, self._classes = _parsed(read_json(self.path)) if stamp else ({}, [])
            self._stamp = stamp
        return self._own

    def _write_own(self, changes: Mapping[str, Saved[BoxMarks] | None]) -> None:
        own = {image: saved for image, saved in {**self._read_own(), **changes}.items() if saved}
        used = dict.fromkeys(name for saved in own.values() for name in saved.marks.names)
        classes = [name for name in dict.fromkeys([*self._classes, *used]) if name in used]
        if own:
            atomic.write_bytes(self.path, json.dumps(_as_coco(own, classes)).encode())
        else:
            self.path.unlink(missing_ok=True)
        self._own, self._classes, self._stamp = own, classes, stamp_of(self.path)


def _as_coco(own: Mapping[str, Saved[BoxMarks]], classes: Sequence[str]) -> Json:
    images, unfinished, annotations = list[Json](), list[Json](), list[Json]()
    numbers = {name: number for number, name in enumerate(classes or ["object"], 1)}
    for name, (marks, revision) in own.items():
        image = {"file_name": name, "width": marks.size[0], "height": marks.size[1]}
        image |= {"revision": revision, "dismissed": marks.dismissed}
        if marks.is_done:
            images.append({"id": len(images) + 1} | image)
            annotations += ({"image_id": len(images)} | a for a in _annotations(marks, numbers))
        else:
            unfinished.append(image | marks.to_json())
    return {
        "info": {"description": "Boxes drawn in the keras-attr workbench"},
        "categories": [{"id": number, "name": name} for name, number in numbers.items()],
        "images": images,
        "annotations": [{"id": number} | one for number, one in enumerate(annotations, 1)],
        UNFINISHED: unfinished,
    }


def _annotations(marks: BoxMarks, numbers: Mapping[str, int]) -> Iterator[Json]:
    boxes = [(numbers[box.label], box.edges, 0) for box in marks.boxes]
    for number, (left, top, right, bottom), is_crowd in boxes + [(1, c, 1) for c in marks.crowds]:
        width, height = round(right - left, 1), round(bottom - top, 1)
        place = {"bbox": [left, top, width, height], "area": round(width * height, 2)}
        yield {"category_id": number, **place, "iscrowd": is_crowd}


def _parsed(content: Json) -> tuple[dict[str, Saved[BoxMarks]], list[str]]:
    names = {category["id"]: str(category["name"]) for category in content["categories"]}
    boxes, crowds, own = collections.defaultdict(list), collections.defaultdict(list), {}
    for one in content["annotations"]:
        left, top, width, height = one["bbox"]
        edges: Edges = (left, top, round(left + width, 1), round(top + height, 1))
        if one.get("iscrowd"):
            crowds[one["image_id"]].append(edges)
        else:
            boxes[one["image_id"]].append(DrawnBox(names[one["category_id"]], edges))
    for image in content["images"]:
        size, number = (image["width"], image["height"]), image["id"]
        dismissed = list(map(tuple, image.get("dismissed", ())))
        marks = BoxMarks(size, boxes[number], dismissed, crowds[number], is_done=True)
        own[image["file_name"]] = Saved(marks, image.get("revision", ""))
    for image in content.get(UNFINISHED, ()):
        marks = BoxMarks.from_json(image, (image["width"], image["height"]))
        own[image["file_name"]] = Saved(marks, image["revision"])
    return own, list(names.values())
