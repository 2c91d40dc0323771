"""The head of a model of boxes or masks."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

from keras_attr.answers import Explanation, Outputs
from keras_attr.core.head import HeadMetadata
from keras_attr.errors import UsageError
from keras_attr.evaluation.policy import Policy
from keras_attr.heads.novelty import NEVER_UNKNOWN, Anchors


@dataclasses.dataclass(frozen=True)
class DenseHead:
    """`finder` is the kind's `Answers`. `recipe` says how long a lesson trains it."""

    names: list[str]
    finder: Any
    recipe: str
    taught: Mapping[str, str] = dataclasses.field(default_factory=dict)
    policy: Policy = dataclasses.field(default_factory=Policy)
    text_fusion: None = None
    kind: ClassVar[str]

    @property
    def anchors(self) -> Anchors:
        return Anchors(self.finder.novelty.anchors, [""] * len(self.finder.novelty.anchors))

    @property
    def unknown_below(self) -> float | None:
        least = float(self.finder.novelty.least[0])
        return None if least == NEVER_UNKNOWN else least

    def answers(self) -> Any:
        return self.finder

    def metadata(self) -> HeadMetadata:
        return HeadMetadata.of_head(self, settings={"recipe": self.recipe})

    def explain(self, outputs: Outputs) -> tuple[Explanation, None]:
        raise UsageError(
            f"A model of {self.kind} has no further evidence. `predict --draw` shows its answers."
        )
