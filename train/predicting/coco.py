"""Boxes and masks in COCO's JSON, which labelling tools import."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from keras_attr.answers import Prediction
from keras_attr.names import name_key
from keras_attr.regions import BACKGROUND
from train.predicting.answering import Answer
from train.predicting.formats import Format


class Coco(Format):
    """The annotations come as they are made, and the list of images follows them."""

    header = '{"annotations": ['

    def __init__(self, classes: Sequence[str]) -> None:
        things = [name for name in classes if name_key(name) != BACKGROUND]
        self._categories = {name: number for number, name in enumerate(things, 1)}
        self._images: list[dict[str, Any]] = []
        self._count = 0

    def rows(self, answers: Sequence[Answer]) -> str:
        lines = []
        for answer in answers:
            if size := answer.prediction.size:
                image = {"id": len(self._images) + 1, "file_name": _file_name(answer)}
                self._images.append(image | {"width": size[0], "height": size[1]})
                for annotation in self._annotations(answer.prediction):
                    self._count += 1
                    numbers = {"id": self._count, "image_id": image["id"], "iscrowd": 0}
                    lines.append("," * (self._count > 1) + "\n" + json.dumps(numbers | annotation))
        return "".join(lines)

    def footer(self) -> str:
        categories = [{"id": number, "name": name} for name, number in self._categories.items()]
        rest = json.dumps({"images": self._images, "categories": categories, "info": {}})
        return f"\n], {rest[1:]}\n"

    def _annotations(self, prediction: Prediction) -> Iterator[dict[str, Any]]:
        for found in prediction.boxes or ():
            left, top, right, bottom = found["box"]
            width, height = round(right - left, 1), round(bottom - top, 1)
            box = {"bbox": [left, top, width, height], "area": round(width * height, 1)}
            if found["label"] in self._categories:
                yield {
                    "category_id": self._categories[found["label"]],
                    **box,
                    "score": found["score"],
                }
        if prediction.mask:
            from pycocotools import mask as run_lengths

            numbers = np.asfortranarray(np.asarray(prediction.mask))
            for number, (name, area) in enumerate((prediction.areas or {}).items()):
                if area and name in self._categories:
                    runs = run_lengths.encode((numbers == number).view(np.uint8))
                    yield {
                        "category_id": self._categories[name],
                        "bbox": run_lengths.toBbox(runs).tolist(),
                        "area": int(run_lengths.area(runs)),
                        "segmentation": {"size": runs["size"], "counts": runs["counts"].decode()},
                    }


def _file_name(answer: Answer) -> str:
    """Tools look for an image from the folder that they are given."""
    shot, source = answer.shot, answer.shot.source
    if not source or shot.seconds is not None or not source.path.is_relative_to(source.given):
        return shot.name
    is_given = source.path == source.given
    return source.path.name if is_given else source.path.relative_to(source.given).as_posix()
