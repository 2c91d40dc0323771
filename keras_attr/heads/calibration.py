"""The numbers that turn class scores into answers."""

import dataclasses

from keras_attr.heads.novelty import NEVER_UNKNOWN


@dataclasses.dataclass(frozen=True)
class Calibration:
    """
    Attributes:
        scale: probabilities are softmax(scale · scores).
        seen_penalty: taken off the scores of the classes that a zero-shot model was trained on.
        unknown_below: an image is unknown if its familiarity is lower.
        example_bias: by number of examples, the bias of a class that is taught from them.
        looks_share: how much of the familiarity is the embedding's best cosine with a class. The
            rest is the summary's best cosine with an anchor.
    """

    scale: float = 1.0
    seen_penalty: float = 0.0
    unknown_below: float | None = None
    example_bias: tuple[tuple[int, float], ...] = ()
    looks_share: float = 0.0

    @property
    def least_familiarity(self) -> float:
        return NEVER_UNKNOWN if self.unknown_below is None else self.unknown_below

    def __post_init__(self) -> None:
        # JSON gives lists back.
        object.__setattr__(self, "example_bias", tuple(map(tuple, self.example_bias)))
