"""Scores boxes from 10 images and masks from 5, on each set's own test images."""

import time

import numpy as np

from benchmarks import harness
from benchmarks.harness import Scores
from benchmarks.regions import baselines
from benchmarks.regions.data import OF_BOXES, OF_MASKS, Annotated, drawn, strokes_of, train_and_test
from benchmarks.regions.scores import average_precision, count_error, mean_overlap
from keras_attr import ObjectDetector, Segmenter

CASES = ("few", "baselines", "strokes", "all")
_WORTH_COUNTING = 10  # Things an image.


def of_boxes(train: Annotated, test: Annotated, seed: int, recipe: str) -> Scores:
    began = time.monotonic()
    model = ObjectDetector(recipe=recipe, random_state=seed).fit(train.paths, train.truths)
    scores = {"seconds": time.monotonic() - began, "AP": 100 * model.score(test.paths, test.truths)}
    if np.mean(list(map(len, test.truths))) >= _WORTH_COUNTING:
        scores["count error"] = count_error(test, model.count(test.paths))
    return scores | harness.expectation(model, scores["AP"])


def of_masks(train: Annotated, test: Annotated, seed: int, recipe: str) -> Scores:
    began = time.monotonic()
    model = Segmenter(recipe=recipe, random_state=seed).fit(train.paths, train.truths)
    scores = {"seconds": time.monotonic() - began}
    scores["IoU"] = mean_overlap(test.truths, model.predict(test.paths))
    return scores | harness.expectation(model, scores["IoU"])


def one_draw(name: str, seed: int, case: str, recipe: str) -> Scores:
    (everything, test), has_masks = train_and_test(name), name in OF_MASKS
    train = everything if case == "all" else drawn(everything, 5 if has_masks else 10, seed)
    if case == "baselines" and has_masks:
        rivals = {"patches": baselines.masks_by_patches, "forest": baselines.masks_by_forest}
        return {
            rival: max(mean_overlap(test.truths, masks) for masks in answers(train, test))
            for rival, answers in rivals.items()
        }
    if case == "baselines":
        answers = baselines.boxes_by_patches(train, test)
        return {"patches": max(average_precision(test, boxes) for boxes in answers)}
    if case == "strokes" and has_masks:
        rng = np.random.default_rng(seed)
        train = train._replace(truths=[strokes_of(mask, rng) for mask in train.truths])
    return (of_masks if has_masks else of_boxes)(train, test, seed, recipe)


def main() -> None:
    parser = harness.parser(__doc__, (*OF_BOXES, "field/blood_cells", *OF_MASKS), draws=3)
    parser.add_argument("--case", choices=CASES, default="few", help="the labels, or the rivals")
    parser.add_argument("--recipe", default="tuned")
    flags = parser.parse_args()
    harness.report(flags, lambda name, seed: one_draw(name, seed, flags.case, flags.recipe))


if __name__ == "__main__":
    main()
