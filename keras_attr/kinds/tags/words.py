"""A first guess at each tag from its words, which labels then correct."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_attr.core.model import FittedState
from keras_attr.kinds.tags.head import Tags
from keras_attr.rows import unit_rows
from keras_attr.words.text_encoder import TextEncoder, going_on_offline

_SHARPNESS, _THRESHOLD = 100.0, 0.02
# How much the expectation that words fit their tag counts, where the labels count 1.
_EXPECTATIONS_SAY = 0.5

# What attention can draw on, beside the tags' own words.
VOCABULARY = tuple(
    """
    black white grey red orange yellow green blue purple pink brown metal wood plastic glass stone
    fabric leather paper fur round square long flat large small shiny matte smooth rough striped
    spotted old new broken clean dirty wet bright dark indoor outdoor person animal plant vehicle
    building food
    """.split()  # noqa: SIM905
)


@dataclasses.dataclass(frozen=True)
class TagWords:
    """The tags' text directions. The features must end in SigLIP's image vector.

    Attributes:
        directions: `[tags, D]`, from each tag's own words.
        sources: `[L, D]`. If given, a tag's direction is instead a mixture of these, by attention.
    """

    directions: np.ndarray
    sources: np.ndarray | None = None

    def kernel(self, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Returns a prior kernel for centred data. Words that labels contradict get no weight."""
        width = self.directions.shape[1]
        image_vectors, directions = features[:, -width:], self.directions
        if self.sources is not None:
            directions = attend(targets.T @ image_vectors, self.sources) @ self.sources
        scores = image_vectors @ directions.T
        spread = scores.std(axis=0) + 1e-9
        measured = np.mean(scores / spread * targets, axis=0)
        # As if one more image had the tag, so that one with no positive label still counts.
        expected = np.sqrt(targets.var(axis=0) + 1 / (len(targets) + 2))
        slopes = ((measured + _EXPECTATIONS_SAY * expected) / (1 + _EXPECTATIONS_SAY)).clip(0)
        return np.pad(directions.T * slopes / spread, ((features.shape[1] - width, 0), (0, 0)))


def directions_of(
    state: FittedState, names: Sequence[str], cache_dir: Path, needs_words: bool = False
) -> np.ndarray:
    """Reads the tags as this model does. Without a network they say nothing, if that will do."""
    fusion = state.head.text_fusion
    assert fusion
    with going_on_offline(needs_words):
        encoder = TextEncoder(fusion.reader, cache_dir)
        return encoder.tag_directions(names, state.support.descriptions)
    return np.zeros((len(names), fusion.width), np.float32)


def attend(targets: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """`CosineReluAttention` in NumPy, with a classifier a row."""
    weights = (unit_rows(targets) @ unit_rows(sources).T).clip(0) + 1e-9
    return weights / weights.sum(axis=1, keepdims=True)


def unfitted_tags(
    names: Sequence[str], directions: np.ndarray, width: int, reading_length: float = 1.0
) -> Tags:
    """Tags without a label, for an embedding of that `width` which ends in the reading."""
    first_backbone = width - directions.shape[1]
    kernel = _SHARPNESS * directions.T / reading_length
    bias = np.full(len(directions), -_SHARPNESS * _THRESHOLD)
    return Tags.of(names, [(np.pad(kernel, ((first_backbone, 0), (0, 0))), bias)])
