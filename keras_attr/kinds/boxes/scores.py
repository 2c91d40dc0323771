"""Matches found boxes with true ones, as COCO does at an overlap of 0.5, and scores them."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_attr.answers import FOUND_ABOVE, Candidates
from keras_attr.dense.interval import interval_of
from keras_attr.evaluation.expected import Expected, HeldOut
from keras_attr.evaluation.gate import Losses, Metric
from keras_attr.kinds.boxes.head import areas_of, intersections, overlaps, with_odds
from keras_attr.regions import IGNORED, Boxes

RIGHT, FALSE, EXCUSED = 1, 0, -1
_LEAST_OVERLAP = 0.5
_RECALLS = np.linspace(0, 1, 101)
_USELESS_BELOW = 10


class Matched(NamedTuple):
    """One image's candidates, each with its outcome.

    `finders` has for each true box the candidate that found it, or −1.
    """

    found: Candidates
    truth: Boxes
    outcomes: np.ndarray
    finders: np.ndarray

    @classmethod
    def of(cls, found: Candidates, truth: Boxes) -> "Matched":
        """A point is found by a box that holds it. A box within an ignored one is excused."""
        overlap = overlaps(found.edges, truth.edges)
        overlap[:, truth.are_points] = _nearness(found.edges, truth.edges[truth.are_points, :2])
        overlap *= found.classes[:, None] == truth.classes
        covered = intersections(found.edges, truth.edges[truth.classes == IGNORED])
        is_covered = covered.max(axis=1, initial=0) > _LEAST_OVERLAP * areas_of(found.edges)
        outcomes, finders = np.where(is_covered, EXCUSED, FALSE), np.full(len(truth.classes), -1)
        could_match = np.flatnonzero(overlap.max(axis=1, initial=0) >= _LEAST_OVERLAP)
        for row in could_match[np.argsort(-found.scores[could_match], kind="stable")]:
            free = overlap[row] * (finders < 0)
            if free.max() >= _LEAST_OVERLAP:
                outcomes[row], finders[free.argmax()] = RIGHT, row
        return cls(found, truth, outcomes, finders)

    @property
    def is_missed(self) -> np.ndarray:
        is_found = np.append(self.found.scores > FOUND_ABOVE, False)[self.finders]
        return ~is_found & (self.truth.classes != IGNORED)

    def passing(self, outcome: int) -> np.ndarray:
        return (self.found.scores > FOUND_ABOVE) & (self.outcomes == outcome)

    def with_odds(self, odds: np.ndarray) -> "Matched":
        scores = with_odds(self.found.scores, odds[self.found.classes])
        return self._replace(found=self.found._replace(scores=scores))


@dataclasses.dataclass(frozen=True)
class BoxPredictions:
    images: Sequence[Matched]
    classes: int
    unknown: np.ndarray

    @functools.cached_property
    def true(self) -> np.ndarray:
        """`[images, classes]`, as are `right` and `false`."""
        return np.array([image.truth.amounts(self.classes) for image in self.images])

    @functools.cached_property
    def right(self) -> np.ndarray:
        return self._counted(RIGHT)

    @functools.cached_property
    def false(self) -> np.ndarray:
        return self._counted(FALSE)

    def average_precisions(self, weights: np.ndarray | None = None) -> np.ndarray:
        """For each class, in percent, and NaN where it has no true box."""
        weights = np.ones(len(self.images)) if weights is None else weights
        totals, found = weights @ self.true, np.full(self.classes, np.nan)
        for label in np.flatnonzero(totals):
            owners, is_right = self._ranked[label]
            hits = np.cumsum(weights[owners] * is_right)
            best_ahead = np.maximum.accumulate((hits / np.cumsum(weights[owners]))[::-1])[::-1]
            reached = np.searchsorted(hits / totals[label] * (1 + 1e-12), _RECALLS)
            found[label] = 100 * np.append(best_ahead, 0)[reached].mean()
        return found

    def ap50(self, weights: np.ndarray | None = None) -> float:
        return float(np.nanmean(self.average_precisions(weights)))

    def rates(self, columns: slice | int = slice(None)) -> dict[str, float]:
        true, right, false = (values[:, columns] for values in (self.true, self.right, self.false))
        return {
            "found": float(100 * right.sum() / max(true.sum(), 1)),
            "false_finds": float(100 * false.sum() / max(right.sum() + false.sum(), 1)),
            "count_error": float(100 * abs(right + false - true).sum() / max(true.sum(), 1)),
        }

    def metrics(self) -> dict[str, float]:
        scores = {"ap50": self.ap50()} | self.rates() if self.true.any() else {}
        return scores | {
            "false_finds_an_image": float(self.false.sum(axis=1).mean()),
            "flagged_unknown": float(100 * self.unknown.mean()),
        }

    def per_class(self, names: Sequence[str]) -> list[dict[str, Any]]:
        precisions, counts = self.average_precisions().tolist(), self.true.sum(axis=0).tolist()
        return [
            {"name": name, "objects": counts[label], "ap50": precisions[label]} | self.rates(label)
            for label, name in enumerate(names)
            if counts[label]
        ]

    def image_losses(self) -> np.ndarray:
        """`[images, classes]`: 1 less the F-measure, and 0 where nothing is there or found."""
        boxes = self.true + self.right + self.false
        return (boxes - 2 * self.right) / np.maximum(boxes, 1)

    def losses(self, names: Sequence[str]) -> Losses:
        places, labels = np.nonzero(self.true + self.false)
        return Losses(places, np.array(names)[labels], self.image_losses()[places, labels])

    def verdicts(self) -> None:
        return None

    def _counted(self, outcome: int) -> np.ndarray:
        classes = (image.found.classes[image.passing(outcome)] for image in self.images)
        return np.array([np.bincount(labels, minlength=self.classes) for labels in classes])

    @functools.cached_property
    def _ranked(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each class, its candidates' images and whether they are right, the best first."""
        owners = np.repeat(np.arange(len(self.images)), [len(i.outcomes) for i in self.images])
        columns = ((i.found.classes, i.found.scores, i.outcomes) for i in self.images)
        classes, scores, outcomes = map(np.concatenate, zip(*columns, strict=True))
        order = np.argsort(-scores, kind="stable")
        order = order[outcomes[order] != EXCUSED]
        by_class = (order[classes[order] == label] for label in range(self.classes))
        return [(owners[rows], outcomes[rows] == RIGHT) for rows in by_class]


class FMeasure(Metric):
    def formatted(self, score: float) -> str:
        return f"{score:.1f}"

    def in_words(self, score: float) -> str:
        return f"finds things with an F-measure of {score:.1f}"


class ExpectedBoxes(Expected):
    """`value` is the average precision at an overlap of 0.5, and `remark` the rates in words."""

    @classmethod
    def of(
        cls, found: BoxPredictions, held_out: HeldOut, names: Sequence[str]
    ) -> "Expected | None":
        if not found.true.any():
            return None
        rates = found.rates()
        things = f"what is labelled {names[0]}" if len(names) == 1 else "the objects"
        return cls(
            "ap50",
            found.ap50(),
            *interval_of(found.ap50, held_out, int(found.true.sum())),
            len(found.images),
            held_out.method,
            trivial=0.0,
            remark=f"It finds {rates['found']:.0f}% of {things}, and {rates['false_finds']:.0f}% "
            "of the boxes that it draws are wrong. A count is off by "
            f"{rates['count_error']:.0f}% on average.",
        )

    def sentence(self) -> str:
        return (
            f"{self.remark} Expect an average precision of {self.value:.0f} on new images, "
            f"where 100 is perfect. {self.likely('{:.0f}'.format)}"
        )

    @property
    def is_no_better_than_trivial(self) -> bool:
        return self.value < _USELESS_BELOW

    def warning(self, cause: str = "") -> str | None:
        if not self.is_no_better_than_trivial:
            return None
        return (
            f"DO NOT RELY ON THIS MODEL. Its average precision is only {self.value:.0f}. The "
            "likely cause is that there are too few boxes, or that some objects have none."
        )


def _nearness(edges: np.ndarray, points: np.ndarray) -> np.ndarray:
    """1 for a point at a box's centre, and 0.5 at its edge."""
    centres, sides = (edges[:, :2] + edges[:, 2:]) / 2, edges[:, 2:] - edges[:, :2] + 1e-9
    return 1 - (abs(points - centres[:, None]) / sides[:, None]).max(axis=2).clip(max=1)
