"""What a model knows of its classes, and how it answers."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from keras_attr._types import Answer, Ops, Tensor
from keras_attr.answers import Explanation, Outputs, ranking
from keras_attr.core.head import HeadMetadata
from keras_attr.evaluation.policy import Policy, ReviewRule
from keras_attr.heads.attribute_places import AttributePlaces
from keras_attr.heads.calibration import Calibration
from keras_attr.heads.class_table import ClassTable, similarity
from keras_attr.heads.class_vectors import ClassVectorTransform
from keras_attr.heads.embedding import Dense, Views, softmax
from keras_attr.heads.first_opinion import FirstOpinion
from keras_attr.heads.kernel_scores import KernelScores
from keras_attr.heads.novelty import Anchors, NoveltyScorer
from keras_attr.heads.structure import stored_as
from keras_attr.heads.text_fusion import TextFusion
from keras_attr.rows import floats, unit_rows

_REASONS = 5


@stored_as("ClassAnswers")
@dataclasses.dataclass(frozen=True)
class ClassAnswers:
    """Probabilities are softmax(scale · (scores − penalties)).

    `stretch` turns a zero-shot model's embedding back into attributes.
    """

    vectors: Tensor
    bias: Tensor
    metric: str
    penalties: Tensor
    scale: Tensor
    novelty: NoveltyScorer
    review_rule: ReviewRule
    stretch: Tensor | None = None
    kernel_scores: KernelScores | None = None
    first_opinion: FirstOpinion | None = None

    def __call__(self, views: Views, ops: Ops = np) -> Answer:
        embedding = views["embedding"]
        similarities = similarity(embedding, self.vectors, self.metric, ops)
        scores = similarities + self.bias
        if self.kernel_scores:
            scores = scores + self.kernel_scores(embedding, ops)
        answer = self.novelty(views["summary"], ops, similarities)
        if self.first_opinion:
            is_sure, logits, unknown_score = self.first_opinion(views, ops)
            scores = ops.where(is_sure[:, None], logits / self.scale, scores)
            answer["unknown_score"] = ops.where(is_sure, unknown_score, answer["unknown_score"])
            answer["unknown"] = 1 - answer["unknown_score"] < self.novelty.least
        probabilities = softmax(self.scale * (scores - self.penalties), ops)
        answer |= {"scores": scores, "probabilities": probabilities}
        if self.stretch is not None:
            answer["attributes"] = embedding[:, : self.stretch.shape[0]] @ self.stretch
        answer |= self.review_rule.priorities(probabilities)
        ranked = answer.get("priorities", probabilities)
        chosen = ranked >= ops.max(ranked, axis=1, keepdims=True)
        confidence = ops.max(ops.where(chosen, probabilities, 0.0), axis=1)
        return self.review_rule.review(answer, confidence, ops)


@dataclasses.dataclass(frozen=True)
class Classes:
    """One class an image: the one whose vector is nearest to its embedding.

    Attributes:
        seen: the classes that a zero-shot model was trained on, which take the penalty.
        transform: how a zero-shot model turns a row of attributes into a class vector.
        evidence: by class, how many images its vector stands for.
        scene: see `NoveltyScorer`.
        places: where a zero-shot model's attributes lie.
    """

    names: list[str]
    table: ClassTable
    anchors: Anchors
    calibration: Calibration
    seen: Sequence[str] = ()
    transform: ClassVectorTransform | None = None
    text_fusion: TextFusion | None = None
    evidence: Mapping[str, float] = dataclasses.field(default_factory=dict)
    taught: Mapping[str, str] = dataclasses.field(default_factory=dict)
    policy: Policy = dataclasses.field(default_factory=Policy)
    scene: Dense | None = None
    places: AttributePlaces | None = None
    kernel_scores: KernelScores | None = None
    first_opinion: FirstOpinion | None = None

    @classmethod
    def of(
        cls, metadata: HeadMetadata, table: ClassTable, anchors: Anchors, scene: Dense | None = None
    ) -> "Classes":
        calibration = Calibration(
            metadata.scale,
            metadata.seen_penalty,
            metadata.unknown_below,
            tuple(metadata.example_bias),
            metadata.looks_share,
        )
        return cls(
            metadata.classes,
            table,
            anchors,
            calibration,
            metadata.seen,
            metadata.transform,
            metadata.text_fusion,
            metadata.evidence,
            metadata.taught,
            metadata.policy,
            scene,
            metadata.places,
        )

    @property
    def kind(self) -> str:
        return "zero_shot" if self.transform else "classes"

    @property
    def unknown_below(self) -> float | None:
        return self.calibration.unknown_below

    def only(self, names: Sequence[str]) -> "Classes":
        rows = [self.names.index(name) for name in names]
        table = ClassTable(self.table.vectors[rows], self.table.bias[rows], self.table.metric)
        kernel_scores = self.kernel_scores and self.kernel_scores.for_classes(self.names, names)
        return dataclasses.replace(
            self, names=list(names), table=table, kernel_scores=kernel_scores
        )

    def visual_and_text_vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """The two parts of each class's vector. The texts are at unit length, or have no width."""
        width = self.table.vectors.shape[1] - (self.text_fusion.width if self.text_fusion else 0)
        return self.table.vectors[:, :width], unit_rows(self.table.vectors[:, width:])

    def answers(self) -> ClassAnswers:
        # A class taught from examples has a bias of its own in place of the penalty.
        seen = {name for name in self.seen if self.taught.get(name) != "examples"}
        share = self.calibration.looks_share
        novelty = dataclasses.replace(
            NoveltyScorer.of(self.anchors, self.unknown_below),
            looks_share=floats([share]) if share else None,
            scene=self.scene,
        )
        return ClassAnswers(
            floats(self.table.vectors),
            floats(self.table.bias),
            self.table.metric,
            floats([self.calibration.seen_penalty * (name in seen) for name in self.names]),
            floats([self.calibration.scale]),
            novelty,
            ReviewRule.of(self.policy, self.policy.costs(self.names)),
            floats(self.transform.stretch()) if self.transform else None,
            self.kernel_scores,
            self.first_opinion,
        )

    def metadata(self) -> HeadMetadata:
        return HeadMetadata.of_head(
            self,
            metric=self.table.metric,
            seen=list(self.seen),
            seen_penalty=self.calibration.seen_penalty,
            scale=self.calibration.scale,
            looks_share=self.calibration.looks_share,
            example_bias=list(self.calibration.example_bias),
            attribute_names=self.transform.attribute_names if self.transform else [],
            class_vector_transform=dataclasses.asdict(self.transform) if self.transform else None,
            evidence=dict(self.evidence),
            attribute_places=dataclasses.asdict(self.places) if self.places else None,
        )

    def explain(self, outputs: Outputs) -> tuple[Explanation, np.ndarray]:
        best = ranking(outputs)[:2]
        names, vectors = [self.names[label] for label in best], self.table.vectors[best]
        explanation = Explanation(names[0])
        if len(best) < 2:
            return explanation, vectors[0]
        reasons = []
        are_described = all(self.taught.get(name, "attributes") == "attributes" for name in names)
        if self.transform and are_described:
            reasons = reasons_for(outputs["attributes"], vectors[0], vectors[1], self.transform)
        explanation = dataclasses.replace(explanation, runner_up=names[1], reasons=reasons)
        return explanation, vectors[0] - vectors[1]


def reasons_for(
    predicted: np.ndarray, winner: np.ndarray, rival: np.ndarray, transform: ClassVectorTransform
) -> list[tuple[str, float, bool]]:
    """Returns the attributes that most raised the winner above its rival."""
    names = transform.attribute_names
    # Unstretched, each vector is its class's attributes less the usual, times an unknown length.
    vectors = np.stack([winner, rival], axis=1)[: len(names)]
    of_winner, of_rival = np.linalg.solve(transform.stretch(), vectors).T
    # So the classes surely differ only where one has more than is usual and the other less.
    differ = (of_winner * of_rival < 0) & (np.minimum(abs(of_winner), abs(of_rival)) > 1e-5)
    lead = predicted * (of_winner - of_rival) * differ
    best = [index for index in np.argsort(-lead)[:_REASONS] if lead[index] > 0]
    return [(names[index], float(lead[index]), bool(predicted[index] > 0)) for index in best]
