"""What a model knows of its tags, and how it answers."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_attr._types import Answer, Ops, Tensor
from keras_attr.answers import Explanation, Outputs, ranking
from keras_attr.core.head import HeadMetadata
from keras_attr.evaluation.policy import Policy, ReviewRule
from keras_attr.heads.embedding import Views, sigmoid, softmax
from keras_attr.heads.novelty import Anchors, NoveltyScorer
from keras_attr.heads.structure import stored_as
from keras_attr.heads.text_fusion import TextFusion
from keras_attr.rows import floats, place_of_least

_BY_TAG = ("kernel", "bias", "slopes", "offsets", "thresholds")


@stored_as("TagAnswers")
@dataclasses.dataclass(frozen=True)
class TagAnswers:
    """A tag's probability is sigmoid(slope · score + offset), and it is present from a threshold.

    `kernel` is `[members, D, tags]` and `bias` `[members, 1, tags]`. The score of several members
    is the logit of their mean probability.

    With `columns` `[columns, tags]`, which marks each tag's own, the tags of one column share a
    softmax instead. One of them is then present, and `chosen` `[N, columns]` has its place.
    """

    kernel: Tensor
    bias: Tensor
    slopes: Tensor
    offsets: Tensor
    thresholds: Tensor
    novelty: NoveltyScorer
    review_rule: ReviewRule
    columns: Tensor | None = None

    def __call__(self, views: Views, ops: Ops = np) -> Answer:
        logits = views["embedding"][None] @ self.kernel + self.bias
        yes, no = (ops.mean(sigmoid(side, ops), axis=0) for side in (logits, -logits))
        scores = ops.log(yes) - ops.log(no)
        decide = self._each_alone if self.columns is None else self._one_a_column
        answer, of_decisions = decide(self.slopes * scores + self.offsets, ops)
        answer |= self.novelty(views["summary"], ops) | {"scores": scores}
        confidence = ops.exp(ops.sum(ops.log(ops.maximum(of_decisions, 1e-12)), axis=1))
        return self.review_rule.review(answer, confidence, ops)

    def _each_alone(self, logits: Tensor, ops: Ops) -> tuple[Answer, Tensor]:
        probabilities = sigmoid(logits, ops)
        present = probabilities > self.thresholds
        answer = {"probabilities": probabilities, "present": present}
        return answer, ops.where(present, probabilities, 1 - probabilities)

    def _one_a_column(self, logits: Tensor, ops: Ops) -> tuple[Answer, Tensor]:
        columns: Tensor = self.columns
        by_column = softmax(logits[:, None] - 1e9 * (1 - columns), ops)
        probabilities = ops.sum(by_column, axis=1)
        answer = {"probabilities": probabilities} | self.review_rule.priorities(probabilities)
        chosen = place_of_least(-answer.get("priorities", probabilities)[:, None] * columns, ops)
        present = ops.any(ops.equal(chosen[:, :, None], ops.arange(ops.shape(logits)[1])), axis=1)
        answer |= {"chosen": chosen, "present": present}
        return answer, ops.where(present, probabilities, 1.0)


def column_marks(columns: Sequence[str]) -> np.ndarray:
    """Returns a mask `[columns, tags]`, given each tag's column."""
    return (np.array(list(dict.fromkeys(columns)))[:, None] == np.array(columns)).astype("f")


@dataclasses.dataclass(frozen=True)
class Tags:
    """Any number of tags an image. `TagAnswers` says what the arrays mean.

    Attributes:
        columns: by tag, its label column, if each of those has just one answer. Such a tag is
            named "column: value".
    """

    names: list[str]
    kernel: np.ndarray
    bias: np.ndarray
    slopes: np.ndarray
    offsets: np.ndarray
    thresholds: np.ndarray
    anchors: Anchors
    unknown_below: float | None = None
    text_fusion: TextFusion | None = None
    taught: Mapping[str, str] = dataclasses.field(default_factory=dict)
    policy: Policy = dataclasses.field(default_factory=Policy)
    columns: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, names: Sequence[str], members: Sequence[tuple[np.ndarray, np.ndarray]]) -> "Tags":
        """From each member's kernel `[D, tags]` and bias `[tags]`, with nothing calibrated."""
        kernels, biases = map(floats, zip(*members, strict=True))
        ones, anchors = np.ones(len(names), np.float32), Anchors.none(kernels.shape[1])
        return cls(list(names), kernels, biases[:, None], ones, 0 * ones, ones / 2, anchors)

    @property
    def kind(self) -> str:
        return "columns" if self.columns else "tags"

    def metadata(self) -> HeadMetadata:
        return HeadMetadata.of_head(self, tags=True, columns=dict(self.columns))

    def explain(self, outputs: Outputs) -> tuple[Explanation, np.ndarray]:
        """The runner-up is another value of the winner's column, or else the next tag."""
        winner, *others = (self.names[tag] for tag in ranking(outputs))
        vectors = dict(zip(self.names, self.kernel.mean(axis=0).T, strict=True))
        rivals = [
            name for name in others if self.columns.get(name, name) == self.columns.get(winner)
        ]
        lead = vectors[winner] - vectors[rivals[0]] if rivals else vectors[winner]
        return Explanation(winner, next(iter(rivals or others), None)), lead

    def answers(self) -> TagAnswers:
        kernel, bias, slopes, offsets, thresholds = map(floats, self._arrays())
        novelty = NoveltyScorer.of(self.anchors, self.unknown_below)
        # Without columns, the costs are in the thresholds.
        costs = self.policy.costs(self.names) if self.columns else None
        review_rule, columns = ReviewRule.of(self.policy, costs), None
        if self.columns:
            columns = column_marks([self.columns[name] for name in self.names])
        return TagAnswers(kernel, bias, slopes, offsets, thresholds, novelty, review_rule, columns)

    def only(self, names: Sequence[str]) -> "Tags":
        columns = [self.names.index(name) for name in names]
        return self._with(list(names), [array[..., columns] for array in self._arrays()])

    def joined(self, more: "Tags") -> "Tags":
        """Appends the tags of `more`, which has one member."""
        arrays = [
            np.concatenate([old, np.broadcast_to(new, (*old.shape[:-1], new.shape[-1]))], -1)
            for old, new in zip(self._arrays(), more._arrays(), strict=True)
        ]
        joined = dataclasses.replace(self, columns={**self.columns, **more.columns})
        return joined._with(self.names + more.names, arrays)

    def _arrays(self) -> list[np.ndarray]:
        return [getattr(self, field) for field in _BY_TAG]

    def _with(self, names: list[str], arrays: list[np.ndarray]) -> "Tags":
        columns = {name: self.columns[name] for name in names if name in self.columns}
        by_tag: dict[str, Any] = dict(zip(_BY_TAG, arrays, strict=True))
        return dataclasses.replace(self, names=names, columns=columns, **by_tag)
