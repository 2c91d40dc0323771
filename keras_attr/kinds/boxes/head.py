"""Finds boxes: a decoder says where things lie, and a linear layer names what each box holds.

As in `embedding`, a call runs in NumPy or in a graph.
"""

import dataclasses
from typing import ClassVar

import numpy as np

from keras_attr._types import Answer, Ops, Tensor
from keras_attr.answers import FOUND_ABOVE
from keras_attr.dense.decoder import Decoder, applied, folded
from keras_attr.dense.head import DenseHead
from keras_attr.heads import grids
from keras_attr.heads.embedding import Dense, Views, sigmoid, softmax
from keras_attr.heads.novelty import NoveltyScorer
from keras_attr.heads.structure import stored_as
from keras_attr.preprocessing.tiling import extent_of
from keras_attr.rows import floats

MOST_OBJECTS = 2000
LARGEST_LOG_DISTANCE = 6.0
_SAME_THING = 0.4  # Of two boxes that overlap by more, the weaker is dropped.
_OUTWARDS = floats([-1, -1, 1, 1])
_HEAT_POWER = 0.5


@stored_as("BoxClassifier")
@dataclasses.dataclass(frozen=True)
class BoxClassifier:
    """Is linear in the mean patch inside a box, in the mean around it, and in its log sides.

    Its first output stands for a box that holds nothing, or only a piece of a thing.
    """

    inside: Dense
    around: Dense
    sides: Dense

    def __call__(self, patches: Tensor, edges: Tensor, ops: Ops = np) -> Tensor:
        """From `edges` `[N, K, 4]`, in patches, to each class's probability `[N, K, classes]`."""
        logits = pooled(applied(self.inside, patches, ops), edges, ops)
        logits = logits + pooled(applied(self.around, patches, ops), widened(edges, ops), ops)
        return softmax(logits + applied(self.sides, log_sides(edges, ops), ops), ops)[..., 1:]


@stored_as("BoxAnswers")
@dataclasses.dataclass(frozen=True)
class BoxAnswers:
    """The decoder gives each cell a heat, and the log of its distance to four sides, in cells.

    Attributes:
        odds: `[classes]`, which multiply a score's odds so that its threshold is `FOUND_ABOVE`.
        candidates: how many of the heat's peaks are looked at.
    """

    decoder: Decoder
    classifier: BoxClassifier
    odds: Tensor
    novelty: NoveltyScorer
    candidates: int

    def __call__(self, views: Views, ops: Ops = np) -> Answer:
        size, (_, height, width, _) = views["image_size"], views["canvas"].shape
        extent = extent_of(size, (width, height), ops)
        heat, edges = self._peaks(views, extent, ops)
        stride = width // views["patches"].shape[2]
        probabilities = self.classifier(views["patches"], edges / stride, ops)
        classes, is_best = grids.best_along(probabilities, 2, ops)
        scores = heat**_HEAT_POWER * ops.max(probabilities, axis=2) ** (1 - _HEAT_POWER)
        scores = without_repeats(scores, edges, ops)
        scores = with_odds(scores, ops.max(is_best * self.odds, axis=2))
        is_found = grids.cast(scores > FOUND_ABOVE, "float32", ops)
        counts = ops.sum(is_best * is_found[..., None], axis=1)

        edges = edges * ops.concatenate([size / extent] * 2, axis=1)[:, None]
        scores, order = grids.largest(scores, scores.shape[1], ops)
        rows = grids.gathered(ops.concatenate([edges, classes[..., None]], axis=2), order, ops)
        answer = self.novelty(views["summary"], ops)
        return answer | {
            "boxes": rows[..., :4],
            "box_classes": grids.cast(rows[..., 4], "int32", ops),
            "box_scores": scores,
            "box_count": grids.cast(ops.sum(is_found, axis=1), "int32", ops),
            "counts": grids.cast(counts, "int32", ops),
            "image_size": size,
            "review": answer["unknown"],
        }

    def after(self, of_patches: Dense, of_colours: Dense) -> "BoxAnswers":
        inside, around, sides = vars(self.classifier).values()
        return dataclasses.replace(
            self,
            decoder=self.decoder.after(of_patches, of_colours),
            classifier=BoxClassifier(folded(of_patches, inside), folded(of_patches, around), sides),
        )

    def _peaks(self, views: Views, extent: Tensor, ops: Ops) -> tuple[Tensor, Tensor]:
        """The heat `[N, K]` of the highest peaks, and their boxes on the canvas."""
        outputs, cell = self.decoder(views["patches"], views["canvas"], ops), self.decoder.cell
        _, rows, columns, _ = outputs.shape
        heat = sigmoid(outputs[..., 0], ops) * grids.within(extent, rows, columns, cell, ops)
        heat = ops.reshape(heat, (-1, rows, columns, 1))
        peaks = ops.where(heat >= grids.neighbourhood_max(heat, ops), heat, np.float32(0))
        count = min(self.candidates, rows * columns)
        best, places = grids.largest(ops.reshape(peaks, (-1, rows * columns)), count, ops)
        distances = ops.exp(ops.minimum(outputs[..., 1:5], LARGEST_LOG_DISTANCE))
        distances = ops.reshape(distances, (-1, rows * columns, 4))
        edges = grids.gathered(distances * _OUTWARDS + centres_of(rows, columns), places, ops)
        limits = ops.concatenate([extent, extent], axis=1)[:, None]
        return best, ops.minimum(ops.maximum(cell * edges, 0.0), limits)


@dataclasses.dataclass(frozen=True)
class BoxHead(DenseHead):
    kind: ClassVar[str] = "boxes"


def centres_of(rows: int, columns: int) -> np.ndarray:
    """`[rows · columns, 4]`: each cell's centre, as a box without width or height."""
    return floats(np.tile(np.indices((rows, columns))[::-1].reshape(2, -1).T, 2) + 0.5)


def with_odds(scores: Tensor, odds: Tensor) -> Tensor:
    return scores * odds / (scores * odds + 1 - scores)


def intersections(first: Tensor, second: Tensor, ops: Ops = np) -> Tensor:
    """From `[..., A, 4]` and `[..., B, 4]`, the areas `[..., A, B]` that their boxes share."""

    def along(start: int, end: int) -> Tensor:
        ends = ops.minimum(first[..., end][..., None], second[..., None, :, end])
        starts = ops.maximum(first[..., start][..., None], second[..., None, :, start])
        return ops.maximum(ends - starts, 0.0)

    return along(0, 2) * along(1, 3)


def areas_of(edges: Tensor) -> Tensor:
    return (edges[..., 2] - edges[..., 0]) * (edges[..., 3] - edges[..., 1])


def overlaps(first: Tensor, second: Tensor, ops: Ops = np) -> Tensor:
    """Intersection over union."""
    shared = intersections(first, second, ops)
    return shared / (areas_of(first)[..., None] + areas_of(second)[..., None, :] - shared + 1e-12)


def without_repeats(scores: Tensor, edges: Tensor, ops: Ops = np) -> Tensor:
    """Fast NMS: a box scores 0 if a stronger one lies on the same thing."""
    rivals = ops.where(overlaps(edges, edges, ops) > _SAME_THING, scores[:, None], np.float32(0))
    return ops.where(ops.max(rivals, axis=2) > scores, np.float32(0), scores)


def pooled(maps: Tensor, edges: Tensor, ops: Ops = np) -> Tensor:
    """The mean `[N, K, C]` of `[N, H, W, C]` in each box."""

    def weights(start: int, end: int, count: int) -> Tensor:
        cells = np.arange(count, dtype=np.float32)
        ends = ops.minimum(edges[..., end : end + 1], cells + 1)
        covered = ops.maximum(ends - ops.maximum(edges[..., start : start + 1], cells), 0.0)
        return (covered / (ops.sum(covered, axis=2, keepdims=True) + 1e-6))[:, None]

    _, height, width, _ = maps.shape
    strips = ops.matmul(weights(1, 3, height), ops.transpose(maps, (0, 3, 1, 2)))
    return ops.transpose(ops.sum(strips * weights(0, 2, width), axis=3), (0, 2, 1))


def widened(edges: Tensor, ops: Ops = np) -> Tensor:
    margins = (edges[..., 2:] - edges[..., :2]) / 4 + 0.5
    return edges + ops.concatenate([-margins, margins], axis=2)


def log_sides(edges: Tensor, ops: Ops = np) -> Tensor:
    return ops.log(ops.maximum(edges[..., 2:] - edges[..., :2], 0.1))
