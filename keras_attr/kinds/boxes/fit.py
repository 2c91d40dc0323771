"""Fits a finder of boxes, and each class's threshold from the folds."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from keras_attr._types import Ops, Tensor
from keras_attr.answers import Candidates
from keras_attr.core.training import Training
from keras_attr.dense.decoder import Architecture, Decoder
from keras_attr.dense.fit import DenseFit
from keras_attr.dense.planning import shape_of, side_for_area
from keras_attr.dense.scenes import Scene
from keras_attr.dense.windows import Target
from keras_attr.evaluation.expected import Expected, HeldOut
from keras_attr.evaluation.folds import Fold
from keras_attr.heads.novelty import NoveltyScorer
from keras_attr.kinds.boxes import naming, targets
from keras_attr.kinds.boxes.head import MOST_OBJECTS, BoxAnswers, BoxHead
from keras_attr.kinds.boxes.scores import EXCUSED, BoxPredictions, ExpectedBoxes, Matched
from keras_attr.regions import IGNORED, Boxes, Size
from keras_attr.rows import floats

_PATCHES_A_BOX, _SIZE_QUANTILE = 2.5, 0.25  # So small a box should span so many patches.
_LEAST_SQUARE = 22
_MOST_ENLARGED = 48  # An image is enlarged to no more patches than this on its longer side.
_BOXES_A_WINDOW, _WINDOW_SIDES = 3, (12, 24)
_FEWEST_CANDIDATES = 300
_POINT_SIDES = (1 / 80, 1 / 12)  # As shares of an image's longer side.
_OWN_THRESHOLD_FROM = 15  # A class of so many boxes has a threshold half its own.


class BoxFit(DenseFit[BoxPredictions]):
    head_type = BoxHead
    architecture = Architecture(96, (1, 2), 32, (1,), cell=0)
    usual_steps, batch_patches, dropout = 800, 2000, 0.1

    def __init__(self, training: Training) -> None:
        super().__init__(training)
        most = max(len(self.labels.regions_of(row).classes) for row in self.dataset.train)
        self.candidates = int(np.clip(100 * -(-3 * most // 100), _FEWEST_CANDIDATES, MOST_OBJECTS))
        self.odds = np.ones(len(self.labels.names), np.float32)
        self._samples = dict[int, naming.Samples]()

    @property
    def cell(self) -> int:
        return self.tiling.stride // 2

    @property
    def window(self) -> int:
        return int(np.clip(_BOXES_A_WINDOW * np.median(self._usual_sides), *_WINDOW_SIDES))

    def wished_side(self, rows: np.ndarray, sizes: Sequence[Size], stride: int) -> float:
        boxes = map(self._sized, map(self.labels.regions_of, rows), sizes)
        sides = list(map(_sides, boxes, sizes))
        least = side_for_area(shape_of(sizes), _LEAST_SQUARE)
        if not sum(map(len, sides)):
            return least
        usual = np.quantile(np.sqrt(np.concatenate(sides).prod(axis=1)), _SIZE_QUANTILE)
        most = max(np.median(np.max(sizes, axis=1)) / stride, _MOST_ENLARGED)
        return float(max(min(_PATCHES_A_BOX / (usual + 1e-6), most), least))

    def target(self, scene: Scene) -> Target:
        classes, edges = self._placed(scene)
        rows, columns = np.array(scene.pixels.shape[:2]) // self.cell
        spots = np.column_stack([classes, (edges[:, :2] + edges[:, 2:]) / 2])[classes != IGNORED]
        return Target(scene, targets.grid_of(classes, edges / self.cell, rows, columns), spots)

    def bias(self) -> np.ndarray:
        # In patches, a whole side is as long as a half of it in cells.
        return np.array([-3, *np.tile(np.log(np.median(self._usual_sides, axis=0) + 0.1), 2)])

    def loss(self, wanted: Tensor, outputs: Tensor, ops: Ops) -> Tensor:
        return targets.box_loss(wanted, outputs, ops)

    def answers_of(
        self, decoder: Decoder, scenes: Sequence[Scene], novelty: NoveltyScorer
    ) -> BoxAnswers:
        for scene in scenes:
            if id(scene) not in self._samples:
                classes, edges = self._placed(scene)
                self._samples[id(scene)] = naming.samples_of(
                    scene.patches, classes, edges / self.tiling.stride, self._usual_sides, scene.row
                )
        classifier = naming.fit_classifier([self._samples[id(s)] for s in scenes], len(self.odds))
        return BoxAnswers(decoder, classifier, np.ones_like(self.odds), novelty, self.candidates)

    def calibrated(self, answers: BoxAnswers) -> BoxAnswers:
        return dataclasses.replace(answers, odds=self.odds)

    def tune(self, folds: list[Fold]) -> BoxPredictions | None:
        if not folds:
            return None
        found = [self._predicted(fold, f"fold {n}") for n, fold in enumerate(folds, 1)]
        self.odds, images = odds_for([i for one in found for i in one.images], len(self.odds)), []
        for one in found:
            others = [image for other in found if other is not one for image in other.images]
            odds = odds_for(others, len(self.odds))
            images += [image.with_odds(odds) for image in one.images]
        return BoxPredictions(images, len(self.odds), np.concatenate([f.unknown for f in found]))

    def predict_fold(self, fold: Fold) -> BoxPredictions:
        found = self._predicted(fold, "for the test", ignores_unlearned=False)
        images = [image.with_odds(self.odds) for image in found.images]
        return dataclasses.replace(found, images=images)

    def expected(self, predictions: BoxPredictions, held_out: HeldOut) -> Expected | None:
        return ExpectedBoxes.of(predictions, held_out, self.labels.names)

    def _predicted(self, fold: Fold, stage: str, ignores_unlearned: bool = True) -> BoxPredictions:
        """A class that only the held-out images show says nothing of the final model."""
        answers, numbers = list(self.held_out(fold, stage)), np.arange(len(self.odds))
        if ignores_unlearned:
            numbers = np.where(self.learned_classes(fold), numbers, IGNORED)
        truths = (self.labels.regions_of(row).renumbered(numbers) for row in fold.held_out)
        images = list(map(Matched.of, map(Candidates.of, answers), truths))
        return BoxPredictions(images, len(numbers), np.array([a["unknown"] for a in answers]))

    def _placed(self, scene: Scene) -> tuple[np.ndarray, np.ndarray]:
        boxes = self._sized(self.labels.regions_of(scene.row), self.scenes.sizes[scene.row])
        return targets.visible(boxes.classes, scene.place.edges(boxes.edges), self.tiling.canvas)

    def _sized(self, boxes: Boxes, size: Size) -> Boxes:
        """Gives each point a box."""
        reach = self._point_side / 2 * max(size) / np.array(size)
        return Boxes(boxes.classes, boxes.edges + np.outer(boxes.are_points, [*-reach, *reach]))

    @functools.cached_property
    def _point_side(self) -> float:
        rows, sizes = self.surveyed
        return _side_for_points(list(map(self.labels.regions_of, rows)), sizes)

    @functools.cached_property
    def _usual_sides(self) -> np.ndarray:
        """In patches."""
        scenes = self.scenes.with_copies(np.intersect1d(self.dataset.train, self.used))
        edges = np.concatenate([self._placed(scene)[1] for scene in scenes])
        return (edges[:, 2:] - edges[:, :2]) / self.tiling.stride


def odds_for(images: Sequence[Matched], classes: int) -> np.ndarray:
    """Puts each class's threshold where as many things are found as there are.

    Misses and false finds then cancel in a count. A rare class leans on the others' threshold.
    """
    true = np.sum([image.truth.amounts(classes) for image in images], axis=0)
    counts = [image.outcomes != EXCUSED for image in images]
    scores = np.concatenate([i.found.scores[c] for i, c in zip(images, counts, strict=True)])
    labels = np.concatenate([i.found.classes[c] for i, c in zip(images, counts, strict=True)])
    if not true.any():
        return np.ones(classes, np.float32)
    own = [_log_odds_at(scores[labels == label], true[label]) for label in range(classes)]
    share = true / (true + _OWN_THRESHOLD_FROM)
    return floats(np.exp(-(share * own + (1 - share) * _log_odds_at(scores, true.sum()))))


def _log_odds_at(scores: np.ndarray, count: int) -> float:
    ranked = np.concatenate([[1], -np.sort(-scores), np.zeros(count + 1)])
    threshold = np.clip(ranked[count : count + 2].mean(), 0.05, 0.95)
    return float(np.log(threshold / (1 - threshold)))


def _sides(boxes: Boxes, size: Size) -> np.ndarray:
    """As shares of the image's longer side."""
    edges = boxes.edges[boxes.classes != IGNORED]
    return (edges[:, 2:] - edges[:, :2]) * size / max(size)


def _side_for_points(boxes: Sequence[Boxes], sizes: Sequence[Size]) -> float:
    """The usual side of any true boxes, or else the distance between points that lie close."""
    sides = np.concatenate(list(map(_sides, boxes, sizes)))
    if sides.any():
        return float(np.median(sides[sides.any(axis=1)]))
    gaps = [np.zeros(0)]
    for one, size in zip(boxes, sizes, strict=True):
        points = one.edges[:, :2] * size / max(size)
        if len(points) > 1:
            gaps.append(np.sort(np.linalg.norm(points[:, None] - points, axis=2), axis=1)[:, 1])
    near = np.concatenate(gaps)
    return float(np.clip(np.quantile(near, 0.25), *_POINT_SIDES)) if len(near) else _POINT_SIDES[1]
