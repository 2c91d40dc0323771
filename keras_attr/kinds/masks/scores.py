"""How well found masks overlap the true ones, on the pixels that have a label."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_attr.dense.interval import interval_of
from keras_attr.evaluation.expected import Expected, HeldOut
from keras_attr.evaluation.gate import Losses, Metric
from keras_attr.names import name_key
from keras_attr.regions import BACKGROUND, UNLABELLED, Mask

WHOLLY_LABELLED = 0.5  # An image with less of its pixels labelled has only strokes.


class Compared(NamedTuple):
    """For each class, shares of one image: those that truly have it, that got it, and both."""

    mask: Mask
    true: np.ndarray
    found: np.ndarray
    both: np.ndarray

    @classmethod
    def of(cls, mask: Mask, truth: Mask, classes: int) -> "Compared":
        wanted = np.asarray(picture := truth.picture())
        is_labelled = wanted != UNLABELLED
        wanted, found = wanted[is_labelled], np.asarray(mask.picture(picture.size))[is_labelled]
        counts = (
            np.bincount(values, minlength=classes)[:classes] / is_labelled.size
            for values in (wanted, found, found[found == wanted])
        )
        return cls(mask, *counts)


@dataclasses.dataclass(frozen=True)
class MaskPredictions:
    images: Sequence[Compared]
    names: Sequence[str]
    unknown: np.ndarray

    @functools.cached_property
    def shares(self) -> np.ndarray:
        """`[3, images, classes]`: true, found and both."""
        return np.array([image[1:] for image in self.images]).transpose(1, 0, 2)

    @functools.cached_property
    def scored(self) -> np.ndarray:
        """The classes that count in the mean: all that occur, but the background."""
        is_thing = [name_key(name) != BACKGROUND for name in self.names]
        return np.flatnonzero(self.shares[0].any(axis=0) & is_thing)

    @property
    def are_strokes(self) -> bool:
        return bool(self.shares[0].sum(axis=1).mean() < WHOLLY_LABELLED)

    def overlaps(self, weights: np.ndarray | None = None) -> np.ndarray:
        """Each class's intersection over union, in percent."""
        true, found, both = np.average(self.shares, axis=1, weights=weights)
        return 100 * both / (true + found - both + 1e-15)

    def miou(self, weights: np.ndarray | None = None) -> float:
        return float(self.overlaps(weights)[self.scored].mean())

    def area_errors(self) -> np.ndarray:
        """For each class, how far an image's area is off, in percent of its mean area."""
        true, found, _ = self.shares
        return 100 * abs(found - true).sum(axis=0) / (true.sum(axis=0) + 1e-15)

    def metrics(self) -> dict[str, float]:
        true, _, both = self.shares
        metrics = {"miou": self.miou()} if len(self.scored) else {}
        if metrics and not self.are_strokes:
            metrics["area_error"] = float(self.area_errors()[self.scored].mean())
        return metrics | {
            "pixels_right": float(100 * both.sum() / (true.sum() + 1e-15)),
            "flagged_unknown": float(100 * self.unknown.mean()),
        }

    def per_class(self, names: Sequence[str]) -> list[dict[str, Any]]:
        images, overlaps = np.count_nonzero(self.shares[0], axis=0), self.overlaps().tolist()
        errors = [None] * len(names) if self.are_strokes else self.area_errors().tolist()
        return [
            {
                "name": names[c],
                "images": int(images[c]),
                "iou": overlaps[c],
                "area_error": errors[c],
            }
            for c in self.scored
        ]

    def image_losses(self) -> np.ndarray:
        """`[images, classes]`: 1 less the overlap, and 0 where nothing is there or found."""
        true, found, both = self.shares
        return (true + found - 2 * both) / (true + found - both + 1e-15)

    def losses(self, names: Sequence[str]) -> Losses:
        places, columns = np.nonzero(self.shares[0][:, self.scored])
        labels = self.scored[columns]
        return Losses(places, np.array(names)[labels], self.image_losses()[places, labels])

    def verdicts(self) -> None:
        return None


class Overlap(Metric):
    def in_words(self, score: float) -> str:
        return f"overlaps the true outlines by {self.formatted(score)}"


class ExpectedOverlap(Expected):
    """`value` is the mean intersection over union."""

    @classmethod
    def of(cls, found: MaskPredictions, held_out: HeldOut) -> "Expected | None":
        if not len(found.scored):
            return None
        true = found.shares[0]
        if found.are_strokes:
            remark = "Only the painted pixels were scored, so whole outlines will overlap less."
        else:
            remark = f"An area is off by {found.metrics()['area_error']:.0f}% on average."
        return cls(
            "miou",
            found.miou(),
            *interval_of(found.miou, held_out, things=true.size * 100),
            len(found.images),
            held_out.method,
            # Painting every pixel in the commonest class.
            trivial=float(
                100 * true.sum(axis=0)[found.scored].max() / true.sum() / len(found.scored)
            ),
            remark=remark,
        )

    def sentence(self) -> str:
        return (
            f"Expect its outlines to overlap the true ones by {self.value:.0f}% on new images, "
            f"averaged over classes. {self.likely('{:.0f}%'.format)} {self.remark}"
        )
