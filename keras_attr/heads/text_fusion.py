"""How a model weighs words against photographs.

A class's vector has two parts. The first says how its photographs look, and is zero if it has none.
The second is its text vector times a weight, and meets the image's *reading*: SigLIP's summary of
it, at unit length.
"""

import dataclasses

import numpy as np

from keras_attr.heads.novelty import Anchors

# A reading whose cosine with every class's text is lower shows none of them.
_LEAST_TEXT_COSINE = 0.03
_LEAST_NAMED_WEIGHT = 2.0


@dataclasses.dataclass(frozen=True)
class TextFusion:
    """How a model combines text vectors with what it learned from photographs.

    Attributes:
        reader: the SigLIP that makes text vectors, as `--backbone` would name it.
        width: of a text vector.
        weight: of the text, for a class that has photographs or attributes.
        named_bias: the bias of a class that has only words, in place of a visual score. None if
            the model can have no such class.
        reading_share: the reading's length in the unit summary that is compared with anchors.
            0 if that is the first backbone's alone.
    """

    reader: str
    width: int
    weight: float = 0.0
    named_bias: float | None = None
    reading_share: float = 1.0

    def named_anchors(
        self, names: list[str], texts: np.ndarray, summary_width: int, threshold: float | None
    ) -> Anchors:
        """Returns anchors scaled so that an image which fits the text passes `threshold`."""
        length = (threshold or 1.0) / (_LEAST_TEXT_COSINE * self.reading_share)
        vectors = np.pad(length * texts, ((0, 0), (summary_width - self.width, 0)))
        return Anchors(vectors.astype(np.float32), names)


def with_texts(visual: np.ndarray, texts: np.ndarray, weight: float) -> np.ndarray:
    """Appends weighed texts to class vectors. A class with only words gets a least weight."""
    # Never quite zero, so that teaching can read a text's direction back.
    weights = np.where(visual.any(axis=1), max(weight, 1e-3), max(weight, _LEAST_NAMED_WEIGHT))
    return np.hstack([visual, weights[:, None] * texts]).astype(np.float32)
