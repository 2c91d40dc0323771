"""What every kind's head offers, and what a manifest says of one."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from keras_attr._types import Answer, Ops
from keras_attr.answers import Explanation, Outputs
from keras_attr.evaluation.policy import Policy
from keras_attr.heads.attribute_places import AttributePlaces
from keras_attr.heads.class_vectors import ClassVectorTransform
from keras_attr.heads.embedding import Embedder, Views
from keras_attr.heads.first_opinion import FirstOpinion
from keras_attr.heads.novelty import Anchors, NoveltyScorer
from keras_attr.heads.structure import stored_as
from keras_attr.heads.text_fusion import TextFusion


class Answers(Protocol):
    """Maps views to answers, with the same code under NumPy's and Keras's `ops`."""

    @property
    def novelty(self) -> NoveltyScorer: ...

    def __call__(self, views: Views, ops: Ops = np) -> Answer: ...


@stored_as("Maths")
class InferenceGraph(NamedTuple):
    """Everything between the backbone and the answer."""

    embedder: Embedder
    answers: Answers

    @property
    def first_opinion(self) -> FirstOpinion | None:
        """What can tell that an answer needs no second backbone."""
        opinion: FirstOpinion | None = getattr(self.answers, "first_opinion", None)
        return opinion if opinion and opinion.is_ever_sure else None


class Head(Protocol):
    """The fitted part that turns embeddings into answers. It is a frozen dataclass.

    Attributes:
        kind: its id in `KINDS`.
        names: its classes, its tags, or whatever else it answers about.
        text_fusion: how much the names' words count, if they do.
        taught: by name, what a lesson made it from: "attributes", "examples" or "words"; or
            "more examples", if it only added to it.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def kind(self) -> str: ...
    @property
    def names(self) -> list[str]: ...
    @property
    def anchors(self) -> Anchors: ...
    @property
    def unknown_below(self) -> float | None: ...
    @property
    def text_fusion(self) -> TextFusion | None: ...
    @property
    def taught(self) -> Mapping[str, str]: ...
    @property
    def policy(self) -> Policy: ...

    def answers(self) -> Answers: ...

    def metadata(self) -> "HeadMetadata":
        """Returns all of the head that is not among the arrays of `answers`."""

    def explain(self, outputs: Outputs) -> tuple[Explanation, np.ndarray | None]:
        """Explains one image's outputs. Also returns the answer's direction in the embedding."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class HeadMetadata:
    """A head in the types of JSON. The heads and `Calibration` say what the fields mean."""

    kind: str
    classes: list[str]  # The head's names.
    unknown_below: float | None = None
    words: dict[str, Any] | None = None  # A `TextFusion`.
    anchor_owners: list[str] = dataclasses.field(default_factory=list)
    taught: dict[str, str] = dataclasses.field(default_factory=dict)
    asked: dict[str, Any] = dataclasses.field(default_factory=dict)  # A `Policy`.
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # The kind's own.
    attribute_places: dict[str, Any] | None = None

    # The manual shows these at the top level of a manifest.
    tags: bool = False
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    metric: str = "cosine"
    seen: list[str] = dataclasses.field(default_factory=list)
    seen_penalty: float = 0.0
    scale: float = 1.0
    looks_share: float = 0.0
    example_bias: list[tuple[int, float]] = dataclasses.field(default_factory=list)
    attribute_names: list[str] = dataclasses.field(default_factory=list)
    class_vector_transform: dict[str, Any] | None = None
    evidence: dict[str, float] = dataclasses.field(default_factory=dict)

    @staticmethod
    def of_head(head: Head, **more: Any) -> "HeadMetadata":
        return HeadMetadata(
            kind=head.kind,
            classes=list(head.names),
            unknown_below=head.unknown_below,
            words=dataclasses.asdict(head.text_fusion) if head.text_fusion else None,
            anchor_owners=head.anchors.owners if any(head.anchors.owners) else [],
            taught=dict(head.taught),
            asked=dataclasses.asdict(head.policy),
            **more,
        )

    @property
    def policy(self) -> Policy:
        return Policy(**self.asked)

    @property
    def transform(self) -> ClassVectorTransform | None:
        fields = self.class_vector_transform
        return ClassVectorTransform(**fields) if fields else None

    @property
    def places(self) -> AttributePlaces | None:
        return AttributePlaces(**self.attribute_places) if self.attribute_places else None

    @property
    def text_fusion(self) -> TextFusion | None:
        return TextFusion(**self.words) if self.words else None

    def anchors(self, vectors: np.ndarray) -> Anchors:
        return Anchors(vectors, self.anchor_owners or [""] * len(vectors))


Fitted = tuple[Embedder, Head]
