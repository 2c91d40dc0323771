"""What a model of numbers knows, and how it answers. A call runs in NumPy or in a graph."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from keras_attr._types import Answer, Ops, Tensor
from keras_attr.answers import Explanation, Outputs
from keras_attr.core.head import HeadMetadata
from keras_attr.evaluation.policy import Policy
from keras_attr.heads.embedding import Blend, Dense, Views
from keras_attr.heads.novelty import Anchors, NoveltyScorer
from keras_attr.heads.structure import stored_as
from keras_attr.names import rounded
from keras_attr.rows import floats, place_of_least

_CIRCLE_STEPS = 3600
_OFFSET_SHARE = 0.3  # Of the mean. It keeps a zero from lying far from all other numbers.


@stored_as("LinearBlend")
@dataclasses.dataclass(frozen=True)
class LinearBlend(Blend):
    """Leaves each view as long as it comes, since more of a thing makes its view longer."""

    def scaled(self, views: Views, ops: Ops = np) -> Tensor:
        pieces = [(views[view] - centre) * factors for view, centre, factors in self.scalings]
        return ops.concatenate(pieces, axis=-1)


@stored_as("PowerScale")
@dataclasses.dataclass(frozen=True)
class PowerScale:
    """What is regressed is ((number + offset) / unit) ** power, as in Box and Cox (1964).

    Under a power below 1, large numbers get wide intervals. `limits` bound what is regressed.
    """

    power: Tensor
    offset: Tensor
    unit: Tensor
    limits: Tensor

    @classmethod
    def of(cls, numbers: np.ndarray, power: float) -> "PowerScale":
        """Only a power of 1 suits negative numbers. Without any, no answer is negative."""
        has_negatives = numbers.min() < 0
        offset = 0.0 if has_negatives else _OFFSET_SHARE * numbers.mean()
        unit = abs(numbers + offset).mean()
        reach = np.ptp(numbers)
        ends = np.array([numbers.min() - reach if has_negatives else 0, numbers.max() + reach])
        limits = ((ends + offset) / unit) ** power
        return cls(floats([power]), floats([offset]), floats([unit]), floats(limits))

    def targets(self, numbers: np.ndarray) -> np.ndarray:
        """`[N]` to `[N, 1]`."""
        shifted = (numbers + self.offset) / self.unit
        return (np.sign(shifted) * abs(shifted) ** self.power)[:, None]

    def log_slope(self, numbers: np.ndarray) -> float:
        """Returns the mean log Jacobian, which makes different powers' likelihoods comparable."""
        shifted = abs(numbers + self.offset) / self.unit + 1e-12
        return float(np.mean(np.log(self.power / self.unit) + (self.power - 1) * np.log(shifted)))

    def residuals(self, numbers: np.ndarray, estimates: np.ndarray) -> np.ndarray:
        return abs(self.targets(numbers) - self.targets(estimates))[:, 0]

    def __call__(self, targets: Tensor, reach: Tensor, ops: Ops = np) -> Answer:
        centre = self._bounded(targets[:, 0], ops)
        ends = {"value": centre, "low": centre - reach, "high": centre + reach}
        return {
            name: self._bounded(end, ops) ** (1 / self.power) * self.unit - self.offset
            for name, end in ends.items()
        }

    def _bounded(self, targets: Tensor, ops: Ops) -> Tensor:
        return ops.minimum(ops.maximum(targets, self.limits[:1]), self.limits[1:])


@stored_as("CircularScale")
@dataclasses.dataclass(frozen=True)
class CircularScale:
    """What is regressed is the cosine and the sine of a number's place in its `period`.

    The answer is the nearest of `steps`, since neither ONNX nor LiteRT has an arctangent of two
    arguments. `directions` `[2, steps]` has their targets.
    """

    period: Tensor
    steps: Tensor
    directions: Tensor

    @classmethod
    def of(cls, numbers: np.ndarray, period: float) -> "CircularScale":
        """Answers run from 0, or from minus half the period if any number is negative."""
        steps = period * (np.arange(_CIRCLE_STEPS) / _CIRCLE_STEPS - 0.5 * (numbers.min() < 0))
        return cls(floats([period]), floats(steps), floats(_on_circle(steps, period).T))

    def targets(self, numbers: np.ndarray) -> np.ndarray:
        """`[N]` to `[N, 2]`."""
        return _on_circle(numbers, self.period[0])

    def log_slope(self, numbers: np.ndarray) -> float:
        return 0.0

    def residuals(self, numbers: np.ndarray, estimates: np.ndarray) -> np.ndarray:
        return errors(numbers, estimates, self.period[0])

    def __call__(self, targets: Tensor, reach: Tensor, ops: Ops = np) -> Answer:
        value = ops.take(self.steps, place_of_least(-(targets @ self.directions), ops), axis=0)
        return {"value": value, "low": value - reach, "high": value + reach}


Scale = PowerScale | CircularScale


@stored_as("NumberAnswers")
@dataclasses.dataclass(frozen=True)
class NumberAnswers:
    """The interval goes as far as `reach` on either side, in the units of the scale's residuals."""

    regression: Dense
    scale: Scale
    reach: Tensor
    novelty: NoveltyScorer

    def targets(self, embedding: Tensor) -> Tensor:
        return embedding @ self.regression.kernel + self.regression.bias

    def __call__(self, views: Views, ops: Ops = np) -> Answer:
        answer = self.scale(self.targets(views["embedding"]), self.reach, ops)
        answer |= self.novelty(views["summary"], ops)
        return answer | {"review": answer["unknown"]}


@dataclasses.dataclass(frozen=True)
class Numbers:
    """The head of a model of numbers. Its one name says what they measure."""

    names: list[str]
    estimator: NumberAnswers
    period: float = 0.0
    taught: Mapping[str, str] = dataclasses.field(default_factory=dict)
    policy: Policy = dataclasses.field(default_factory=Policy)
    text_fusion: None = None
    kind: ClassVar[str] = "numbers"

    @property
    def anchors(self) -> Anchors:
        vectors = self.estimator.novelty.anchors
        return Anchors(vectors, [""] * len(vectors))

    @property
    def unknown_below(self) -> float:
        return float(self.estimator.novelty.least[0])

    def answers(self) -> NumberAnswers:
        return self.estimator

    def metadata(self) -> HeadMetadata:
        return HeadMetadata.of_head(self, settings={"period": self.period})

    def explain(self, outputs: Outputs) -> tuple[Explanation, np.ndarray]:
        """The direction is what sets this answer apart from that for the mean image."""
        kernel = self.estimator.regression.kernel
        lead = kernel @ (outputs["embedding"] @ kernel)
        return Explanation(rounded(float(outputs["value"]))), lead


def errors(numbers: np.ndarray, estimates: np.ndarray, period: float) -> np.ndarray:
    """Returns absolute errors. With a period they take the shorter way round the circle."""
    apart = abs(numbers - estimates)
    return np.minimum(apart % period, -apart % period) if period else apart


def _on_circle(numbers: np.ndarray, period: float) -> np.ndarray:
    angles = 2 * np.pi * numbers / period
    return np.column_stack([np.cos(angles), np.sin(angles)])
