"""Fits a decoder that gives each pixel a class."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
from PIL import Image

from keras_attr._types import Ops, Tensor
from keras_attr.answers import mask_of
from keras_attr.dense.decoder import Architecture, Decoder
from keras_attr.dense.fit import DenseFit
from keras_attr.dense.planning import shape_of, side_for_area
from keras_attr.dense.scenes import Scene
from keras_attr.dense.windows import Target
from keras_attr.evaluation.expected import Expected, HeldOut
from keras_attr.evaluation.folds import Fold
from keras_attr.heads.novelty import NoveltyScorer
from keras_attr.kinds.masks.head import MaskAnswers, MaskHead
from keras_attr.kinds.masks.scores import (
    WHOLLY_LABELLED,
    Compared,
    ExpectedOverlap,
    MaskPredictions,
)
from keras_attr.names import name_key
from keras_attr.regions import BACKGROUND, IGNORED, UNLABELLED, Mask, Size
from keras_attr.rows import floats, thinned

# The canvas has as many patches as a square of such a side.
_LEAST_SQUARE, _USUAL_SQUARE, _LARGEST_SQUARE = 32, 46, 72
_MOST_ENLARGED = 2
_LEAST_THICKNESS = 5  # In the canvas's pixels.
_MOST_OUTPUTS = 40_000_000  # Pixels times classes.
_MEASURED_MASKS, _SPOTS_A_CLASS = 20, 16
_WINDOW = 8
_MOST_OF_STROKES = 0.2  # Of the pixels.
# In logits. Strokes show little of the background near a thing, so outlines come out too wide.
_BACKGROUND_LEAD = 3.0


class MaskFit(DenseFit[MaskPredictions]):
    head_type = MaskHead
    architecture = Architecture(48, (1, 2), 16, (1, 2), cell=2)
    usual_steps, batch_patches, dropout = 600, 384, 0.4

    @property
    def window(self) -> int:
        return _WINDOW

    @property
    def steps(self) -> float:
        return super().steps / (2 if self._has_strokes else 1)  # They are soon learned by heart.

    def wished_side(self, rows: np.ndarray, sizes: Sequence[Size], stride: int) -> float:
        """Larger than usual if things are thin, and smaller if the images are small."""
        shape, masks = shape_of(sizes), map(self.labels.regions_of, thinned(rows, _MEASURED_MASKS))
        needed = _LEAST_THICKNESS / np.median(list(map(_thickness, masks)))
        own = np.median(np.max(sizes, axis=1)) / stride
        usual = min(side_for_area(shape, _USUAL_SQUARE), _MOST_ENLARGED * own)
        side = max(min(needed / stride, own), usual, side_for_area(shape, _LEAST_SQUARE))
        largest = min(_LARGEST_SQUARE, np.sqrt(_MOST_OUTPUTS / len(self.labels.names)) / stride)
        return float(min(side, side_for_area(shape, largest)))

    def target(self, scene: Scene) -> Target:
        mask, place = self.labels.regions_of(scene.row), scene.place
        canvas = Image.new("L", self.tiling.canvas, UNLABELLED)
        canvas.paste(place.mirrored(mask.picture(place.size)), place.corner)
        grid, rng, spots = np.asarray(canvas), np.random.default_rng(scene.row), [np.zeros((0, 3))]
        for label in np.flatnonzero(canvas.histogram()[:UNLABELLED]):
            ys, xs = np.divmod(
                rng.choice(np.flatnonzero(grid == label), _SPOTS_A_CLASS), canvas.width
            )
            spots.append(np.column_stack([np.full(len(xs), label), xs, ys]))
        return Target(scene, grid, np.concatenate(spots))

    def bias(self) -> np.ndarray:
        return np.zeros(len(self.labels.names))

    def loss(self, wanted: Tensor, outputs: Tensor, ops: Ops) -> Tensor:
        """Cross-entropy and Dice. A cell should give the shares of its labelled pixels."""
        classes, cell = outputs.shape[-1], self.cell
        one_hot = ops.one_hot(ops.cast(wanted, "int32"), classes)  # All 0 where unlabelled.
        shares = ops.average_pool(one_hot, cell, cell)
        labelled, logs = ops.sum(shares, axis=-1, keepdims=True), ops.log_softmax(outputs)
        entropy = -ops.sum(shares * logs) / (ops.sum(labelled) + 1)
        found, axes = ops.exp(logs), (0, 1, 2)
        totals = ops.sum(found * labelled + shares, axes)
        dice = (2 * ops.sum(found * shares, axes) + 1) / (totals + 1)
        return entropy + 1 - ops.mean(dice)

    def answers_of(
        self, decoder: Decoder, scenes: Sequence[Scene], novelty: NoveltyScorer
    ) -> MaskAnswers:
        if self._has_strokes:
            is_background = [name_key(name) == BACKGROUND for name in self.labels.names]
            bias = decoder.output.bias + _BACKGROUND_LEAD * floats(is_background)
            decoder = dataclasses.replace(decoder, output=decoder.output._replace(bias=bias))
        return MaskAnswers(decoder, novelty)

    @functools.cached_property
    def _has_strokes(self) -> bool:
        rows = thinned(self.dataset.train, _MEASURED_MASKS)
        return bool(np.mean(list(map(self._labelled_share, rows))) < _MOST_OF_STROKES)

    def make_folds(self, rows: np.ndarray, groups: np.ndarray, seed: int) -> list[Fold]:
        """Strokes are the easy pixels. If there are whole masks enough, only those are scored."""
        rows = np.intersect1d(rows, self.used)
        is_whole = np.array([self._labelled_share(row) >= WHOLLY_LABELLED for row in rows], bool)
        if not (folds := super().make_folds(rows[is_whole], groups, seed)):
            return super().make_folds(rows, groups, seed)
        return [Fold(rows[~np.isin(groups[rows], groups[f.held_out])], f.held_out) for f in folds]

    def _labelled_share(self, row: int) -> float:
        counts = self.labels.regions_of(row).amounts(UNLABELLED + 1)
        return float(1 - counts[UNLABELLED] / counts.sum())

    def tune(self, folds: list[Fold]) -> MaskPredictions | None:
        if not folds:
            return None
        found = [self._predicted(fold, f"fold {n}") for n, fold in enumerate(folds, 1)]
        images = [image for one in found for image in one.images]
        return MaskPredictions(
            images, self.labels.names, np.concatenate([f.unknown for f in found])
        )

    def predict_fold(self, fold: Fold) -> MaskPredictions:
        return self._predicted(fold, "for the test", ignores_unlearned=False)

    def expected(self, predictions: MaskPredictions, held_out: HeldOut) -> Expected | None:
        return ExpectedOverlap.of(predictions, held_out)

    def _predicted(self, fold: Fold, stage: str, ignores_unlearned: bool = True) -> MaskPredictions:
        """A class that only the held-out images show says nothing of the final model."""
        names, learned, images, unknown = self.labels.names, self.learned_classes(fold), [], []
        for row, answer in zip(fold.held_out, self.held_out(fold, stage), strict=True):
            truth = self.labels.regions_of(row)
            if ignores_unlearned and not learned.all():
                truth = truth.renumbered(np.where(learned, np.arange(len(names)), IGNORED))
            images.append(Compared.of(mask_of(answer), truth, len(names)))
            unknown.append(answer["unknown"])
        return MaskPredictions(images, names, np.array(unknown))


def _thickness(mask: Mask) -> float:
    """How thick the things are, as a share of the longer side. Strokes do not tell."""
    numbers = np.asarray(mask.picture())
    counts = np.bincount(numbers.ravel(), minlength=256)[:UNLABELLED]
    edges = np.count_nonzero(np.diff(numbers, axis=0)) + np.count_nonzero(np.diff(numbers, axis=1))
    if not edges or counts.sum() < WHOLLY_LABELLED * numbers.size:
        return 1.0
    return float(2 * (counts.sum() - counts.max() + 1) / edges / max(numbers.shape))
