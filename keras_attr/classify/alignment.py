"""Refits a trained zero-shot head in closed form, to weigh attributes by how visible they are.

A plain cosine counts a difference in any attribute alike, though some change an image much and
others hardly at all. Regressing the seen classes' mean codes on their attributes measures that.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.classify.whitening import within_class_whitening
from keras_attr.rows import class_means, unit_rows

# Chosen on validation classes of CUB, under two backbones, and of a folder of animals.
_RIDGE = 0.3
_EMPHASIS = 1.5


class Alignment(NamedTuple):
    kernel: np.ndarray  # V's last layer.
    bias: np.ndarray
    emphasis: np.ndarray  # See `ClassVectorTransform`.


def align(
    codes: np.ndarray, labels: np.ndarray, class_vectors: np.ndarray, trained: Sequence[np.ndarray]
) -> Alignment:
    """`labels` index `class_vectors`, and use them all. `trained` is V's kernel and bias."""
    centre = codes.mean(axis=0, dtype=np.float64)
    means, whitening = class_means(codes, labels) - centre, within_class_whitening(codes, labels)
    vectors = class_vectors.astype(np.float64)
    gram = vectors.T @ vectors + _RIDGE * np.eye(vectors.shape[1])
    looks = np.linalg.solve(gram, vectors.T @ unit_rows(means @ whitening))
    directions, visibility, looks_axes = np.linalg.svd(looks, full_matrices=False)
    kept = visibility > 1e-4 * visibility[0]
    directions, visibility = directions[:, kept], visibility[kept]

    # A rotation takes the whitened codes back to the attributes' axes, and changes no cosine.
    regressed = whitening @ looks_axes[kept].T @ directions.T
    # The regression spans only the seen classes, so the trained V keeps half the say.
    regressed /= _typical_length((codes - centre) @ regressed)
    kernel, bias = (weight / _typical_length(codes @ trained[0] + trained[1]) for weight in trained)
    stretch = _EMPHASIS * visibility / _typical_length(vectors @ directions * visibility)
    return Alignment(kernel + regressed, bias - centre @ regressed, directions * np.sqrt(stretch))


def _typical_length(rows: np.ndarray) -> float:
    return float(np.linalg.norm(rows, axis=1).mean()) + 1e-12
