"""Fits or refits a zero-shot head in closed form, weighing attributes by how visible they are.

A plain cosine counts a difference in any attribute alike, though some change an image much and
others hardly at all. Regressing the seen classes' mean codes on their attributes measures that.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.heads.whitening import within_class_whitening
from keras_attr.rows import class_means, unit_rows

# Chosen on validation classes of CUB, under two backbones, and of a folder of animals.
_RIDGE = 0.3
_EMPHASIS = 1.5


class Alignment(NamedTuple):
    kernel: np.ndarray  # V's last layer.
    bias: np.ndarray
    emphasis: np.ndarray  # See `ClassVectorTransform`.


def align(
    codes: np.ndarray,
    labels: np.ndarray,
    class_vectors: np.ndarray,
    trained: Sequence[np.ndarray],
    weight: float = 1.0,
) -> Alignment:
    """Refits V's last layer, given as `trained`. `labels` index all of `class_vectors`.

    `weight` is the regression's, where that of the trained layer is 1.
    """
    mapping = AttributeMapping.fit(codes, labels, class_vectors)
    regressed = mapping.whitening @ mapping.to_attributes
    # The regression spans only the seen classes, so the trained V keeps a say.
    regressed *= weight / _typical_length((codes - mapping.centre) @ regressed)
    kernel, bias = (array / _typical_length(codes @ trained[0] + trained[1]) for array in trained)
    return Alignment(kernel + regressed, bias - mapping.centre @ regressed, mapping.emphasis)


def regress(features: np.ndarray, labels: np.ndarray, class_vectors: np.ndarray) -> Alignment:
    """A whole zero-shot head in closed form. Its embedding is `[attributes + features]` wide.

    After the attributes comes all that they cannot express. Keeping it means that an image unlike
    every seen class stays far from them, and is not stretched until it meets one.
    """
    mapping = AttributeMapping.fit(features, labels, class_vectors)
    rest = np.eye(features.shape[1]) - mapping.to_attributes @ mapping.to_attributes.T
    kernel = mapping.whitening @ np.hstack([mapping.to_attributes, rest])
    return Alignment(kernel, -mapping.centre @ kernel, mapping.emphasis)


def with_visual_means(
    vectors: np.ndarray, embeddings: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Widens class vectors to `regress`'s embedding. `labels` index `vectors`.

    A photographed class also takes what its attributes leave unsaid from its images' mean.
    """
    count = vectors.shape[1]
    widened = np.pad(vectors, ((0, 0), (0, embeddings.shape[1] - count)))
    seen, means = np.unique(labels), unit_rows(class_means(embeddings, labels))
    described_length = np.linalg.norm(means[:, :count], axis=1, keepdims=True)
    widened[seen] = unit_rows(np.hstack([vectors[seen] * described_length, means[:, count:]]))
    return widened


class AttributeMapping(NamedTuple):
    """How the seen classes' attributes show in their whitened features."""

    centre: np.ndarray
    whitening: np.ndarray
    to_attributes: np.ndarray  # A rotation to the attributes' axes, which changes no cosine.
    emphasis: np.ndarray

    @classmethod
    def fit(
        cls, features: np.ndarray, labels: np.ndarray, class_vectors: np.ndarray
    ) -> "AttributeMapping":
        centre = features.mean(axis=0, dtype=np.float64)
        means = class_means(features, labels) - centre
        whitening, vectors = within_class_whitening(features, labels), class_vectors.astype(float)
        gram = vectors.T @ vectors + _RIDGE * np.eye(vectors.shape[1])
        regression = np.linalg.solve(gram, vectors.T @ unit_rows(means @ whitening))
        directions, visibility, feature_axes = np.linalg.svd(regression, full_matrices=False)
        kept = visibility > 1e-4 * visibility[0]
        directions, visibility = directions[:, kept], visibility[kept]
        stretch = _EMPHASIS * visibility / _typical_length(vectors @ directions * visibility)
        return cls(
            centre, whitening, feature_axes[kept].T @ directions.T, directions * np.sqrt(stretch)
        )


def _typical_length(rows: np.ndarray) -> float:
    return float(np.linalg.norm(rows, axis=1).mean()) + 1e-12
