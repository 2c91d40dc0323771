"""Scores for the rivals, which do not use the product's code."""

import contextlib
import io
from collections.abc import Sequence

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from benchmarks.regions.data import UNLABELLED, Annotated


def average_precision(test: Annotated, found: Sequence[Sequence[tuple]]) -> float:
    """pycocotools' AP at IoU 0.5. A found box is `(label, x0, y0, x1, y1, score)`."""

    def rows(boxes: Sequence[Sequence[tuple]]) -> list[dict]:
        listed: list[tuple] = [(image, *box) for image, own in enumerate(boxes) for box in own]
        return [
            {"id": number, "image_id": image, "category_id": test.names.index(label)}
            | {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": 1, "iscrowd": 0, "score": sum(score)}
            for number, (image, label, x0, y0, x1, y1, *score) in enumerate(listed, 1)
        ]

    if not any(found):
        return 0.0
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {
            "images": [{"id": number} for number in range(len(found))],
            "categories": [{"id": number} for number in range(len(test.names))],
            "annotations": rows(test.truths),
        }
        truth.createIndex()
        scorer = COCOeval(truth, truth.loadRes(rows(found)), "bbox")
        scorer.params.iouThrs, scorer.params.maxDets = np.array([0.5]), [2000]
        scorer.params.areaRng, scorer.params.areaRngLbl = [[0, 1e12]], ["all"]
        scorer.evaluate()
        scorer.accumulate()
    precisions = scorer.eval["precision"]
    return float(100 * precisions[precisions >= 0].mean())


def count_error(test: Annotated, counts: Sequence[dict[str, int]]) -> float:
    """The mean error of a class's count in an image, in percent of the mean count."""
    true = np.array([[sum(b[0] == n for b in boxes) for n in test.names] for boxes in test.truths])
    found = np.array([[count.get(name, 0) for name in test.names] for count in counts])
    return float(100 * abs(found - true).sum() / true.sum())


def mean_overlap(truths: Sequence[np.ndarray], masks: Sequence[np.ndarray]) -> float:
    """Intersection over union of all pixels, averaged over the classes but 0."""
    true, found = (np.concatenate([mask.ravel() for mask in each]) for each in (truths, masks))
    true, found = true[true != UNLABELLED], found[true != UNLABELLED]
    overlaps = [
        np.sum((true == label) & (found == label)) / np.sum((true == label) | (found == label))
        for label in np.setdiff1d(true, [0])
    ]
    return float(100 * np.mean(overlaps))
