"""The arithmetic of boxes and masks: tiles, targets, thresholds and scores."""

import contextlib
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import jaccard_score

from keras_attr import ObjectDetector, Segmenter, UsageError
from keras_attr.answers import Candidates
from keras_attr.core.dataset import Dataset
from keras_attr.core.labels import Labels
from keras_attr.kinds.boxes import targets
from keras_attr.kinds.boxes.fit import odds_for
from keras_attr.kinds.boxes.head import centres_of
from keras_attr.kinds.boxes.scores import BoxPredictions, Matched
from keras_attr.kinds.masks.scores import Compared, MaskPredictions
from keras_attr.preprocessing.sources import listed
from keras_attr.preprocessing.tiling import Tiling
from keras_attr.regions import IGNORED, UNLABELLED, Boxes, Mask
from tests.spots import spotted
from tests.support import pattern

seeds = st.integers(0, 1000)


def candidates(edges, classes, scores):
    return Candidates(edges=np.float32(edges), classes=np.array(classes), scores=np.float32(scores))


def noisy_finds(rng):
    corners, classes = rng.uniform(0.1, 0.6, (8, 2)), rng.integers(3, size=8)
    edges = np.hstack([corners, corners + rng.uniform(0.1, 0.3, (8, 2))])
    rows = rng.integers(8, size=20)
    found = edges[rows] + rng.uniform(-0.04, 0.04, (20, 4))
    labels = np.where(rng.random(20) < 0.8, classes[rows], rng.integers(3, size=20))
    return Matched.of(
        candidates(found, labels, rng.uniform(0.1, 0.9, 20)), Boxes.of(classes, edges)
    )


def in_coco(lists, **more):
    return [
        {"image_id": image, "category_id": int(label), "bbox": [*box[:2], *(box[2:] - box[:2])]}
        | {"score": one.scores[row] if hasattr(one, "scores") else 1, **more}
        for image, one in enumerate(lists)
        for row, (label, box) in enumerate(zip(one.classes, one.edges, strict=True))
    ]


@given(seeds)
def test_the_average_precision_is_that_of_pycocotools(seed):
    rng = np.random.default_rng(seed)
    images = [noisy_finds(rng) for _ in range(4)]
    boxes, truth = in_coco([image.truth for image in images], area=1, iscrowd=0), COCO()
    truth.dataset = {
        "images": [{"id": number} for number in range(4)],
        "categories": [{"id": number} for number in range(3)],
        "annotations": [box | {"id": number} for number, box in enumerate(boxes, 1)],
    }
    with contextlib.redirect_stdout(io.StringIO()):
        truth.createIndex()
        scorer = COCOeval(truth, truth.loadRes(in_coco([i.found for i in images])), "bbox")
        scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    ours = BoxPredictions(images, 3, np.zeros(4)).ap50()
    assert ours == pytest.approx(100 * scorer.stats[1], abs=0.4)  # They round recalls otherwise.


def test_a_point_is_found_by_a_box_that_holds_it_and_a_crowd_excuses_what_lies_in_it():
    truth = Boxes.of([0, 0, IGNORED], [[0.1] * 4, [0.4] * 4, [0.6, 0.6, 1, 1]])
    edges = [[0, 0, 0.15, 0.15], [0, 0, 0.3, 0.3], [0.7, 0.7, 0.8, 0.8]]
    matched = Matched.of(candidates(edges, [0] * 3, [0.9, 0.8, 0.7]), truth)
    rates = BoxPredictions([matched], 1, np.zeros(1)).rates()
    assert rates == {"found": 50, "false_finds": 50, "count_error": 0}


@given(seeds)
def test_the_thresholds_find_about_as_many_things_as_there_are(seed):
    rng = np.random.default_rng(seed)
    images = [noisy_finds(rng) for _ in range(10)]
    odds = odds_for(images, 3)
    found = BoxPredictions([image.with_odds(odds) for image in images], 3, np.zeros(10))
    assert (found.right + found.false).sum() == pytest.approx(80, abs=4)


@given(seeds)
def test_the_hottest_cell_of_the_targets_gives_the_box_back(seed):
    corners = np.random.default_rng(seed).uniform(2, 10, (1, 2))
    edges, classes = np.hstack([corners, corners + np.array([5.3, 3.1])]), np.zeros(1, int)
    cells = targets.grid_of(classes, edges, 16, 20).reshape(16 * 20, -1)
    best = cells[:, targets.HEAT].argmax()
    found = centres_of(16, 20)[best] + cells[best, targets.SIDES] * [-1, -1, 1, 1]
    np.testing.assert_allclose(found, edges[0], atol=1e-4)


@given(seeds)
def test_the_overlap_is_jaccards_on_the_labelled_pixels_without_the_background(seed):
    found, true = np.random.default_rng(seed).integers(3, size=(2, 3, 9, 12))
    true[:, :2] = UNLABELLED
    images = [Compared.of(Mask.of(a), Mask.of(b), 3) for a, b in zip(found, true, strict=True)]
    wanted = jaccard_score(
        true[:, 2:].ravel(), found[:, 2:].ravel(), labels=[1, 2], average="macro"
    )
    ours = MaskPredictions(images, ["background", "a", "b"], np.zeros(3))
    assert ours.miou() == pytest.approx(100 * wanted)


@given(st.integers(1, 4), st.integers(1, 4), st.integers(3, 7))
def test_joined_tiles_give_each_patch_of_the_canvas_once(rows, columns, side):
    tiling = Tiling(2 * side, 2, rows, columns)
    pixels = np.random.default_rng(0).random((2, *tiling.canvas[::-1], 3))
    tiles = tiling.cut(pixels, tiling.tile)
    joined = tiling.joined({"summary": tiles.mean((1, 2)), "maps": tiles[:, ::2, ::2]})
    np.testing.assert_array_equal(joined["maps"], pixels[:, ::2, ::2])


def test_shots_of_one_scene_are_one_group_only_if_their_counts_agree():
    scenes = [pattern(0), pattern(0).resize((90, 90)), pattern(0).resize((80, 80)), pattern(1)]
    boxes = [Boxes.of([0] * count, [[0.1, 0.1, 0.2, 0.2]] * count) for count in (2, 2, 3, 2)]
    groups = Dataset.of_files(listed(scenes), Labels.of_regions(boxes, ["car"])).grouped().groups
    assert groups[0] == groups[1] and len(set(groups)) == 3


@pytest.mark.parametrize(
    ("estimator", "given", "cause"),
    [
        (ObjectDetector, [[("a", 100, 40, 20, 20)]] * 2, "not its width and height"),
        (ObjectDetector, [[("a", 0.1, 0.1, 0.5, 0.5)]] * 2, "in pixels"),
        (ObjectDetector, [[("a", 1, 2, 3)]] * 2, "A box is"),
        (ObjectDetector, [[], []], "No training image has a box"),
        (ObjectDetector, [[]], "2 images, and boxes for 1"),
        (ObjectDetector, [[("a", 5, 5)] * 2001, []], "the limit is 2,000"),
        (Segmenter, [np.zeros((150, 90))] * 2, "150 × 90 pixels when upright"),
        (Segmenter, [np.full((90, 150), 0.5)] * 2, "one whole number"),
        (Segmenter, [np.zeros((90, 150))] * 2, "fewer than two classes"),
    ],
)
def test_bad_labels_are_refused_with_their_cause(dinov2, estimator, given, cause):
    with pytest.raises(UsageError, match=cause):
        estimator(dinov2).fit([spotted(seed).picture for seed in range(2)], given)
