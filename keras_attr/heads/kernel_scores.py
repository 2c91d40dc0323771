"""Kernel ridge regression beside the nearest mean, for classes that have several looks.

A class such as "damaged" is no one cluster, and its mean may lie among other classes' images.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from keras_attr._types import Ops, Tensor
from keras_attr.heads.blending import components
from keras_attr.heads.embedding import Blend
from keras_attr.heads.structure import stored_as
from keras_attr.rows import class_means, floats, numbered, thinned, unit_rows

_SHARPNESS, _RIDGE = 1.5, 0.05
_MOST_LANDMARKS, _FEWEST_LANDMARKS_A_CLASS = 2000, 4
_MOST_SAY = 8.0  # Against the nearest mean's, which is noise where the means coincide.
# A mean stops improving long before the regression does.
_IMAGES_FOR_MORE_SAY, _MOST_GROWTH = 40, 3
_FEWEST_GROUPS = 8  # Fewer images show no second look.


@stored_as("KernelScores")
@dataclasses.dataclass(frozen=True)
class KernelScores:
    """From a unit embedding to what is added to each class's score.

    That is about 0 for the class's own images, and less for others. So a class whose column is all
    zero, as one from a lesson may be, competes fairly.

    Attributes:
        basis: `[D, R]`, unit axes that span the training images.
        stretch: `[R]`, which undoes the whitening, since that hides the looks within a class.
        landmarks: `[R, L]`, training images.
        weights: `[L, classes]`.
    """

    basis: Tensor
    stretch: Tensor
    landmarks: Tensor
    weights: Tensor
    bias: Tensor

    @staticmethod
    def suits(labels: np.ndarray, groups: np.ndarray) -> bool:
        sizes = _groups_of_each(labels, groups)
        are_few = _FEWEST_LANDMARKS_A_CLASS * len(sizes) <= _MOST_LANDMARKS
        return are_few and sizes.max(initial=0) >= _FEWEST_GROUPS

    @classmethod
    def none(cls, width: int, classes: int) -> "KernelScores":
        """Adds nothing, but keeps the place in a traced graph, which a lesson may then fill."""
        shapes = (width, 1), (1,), (1, 1), (1, classes), (classes,)
        return cls(*(np.zeros(shape, np.float32) for shape in shapes))

    @classmethod
    def fit(
        cls,
        blend: Blend,
        scaled: np.ndarray,
        labels: np.ndarray,
        groups: np.ndarray,
        image_weights: np.ndarray,
        classes: int,
    ) -> "KernelScores":
        """`scaled` has the views that `blend` weighs, and `labels` count up to `classes`."""
        rows = _landmark_rows(labels)
        scaled, labels, groups = scaled[rows], labels[rows], groups[rows]
        basis, stretch = _unwhitening(blend, scaled)
        embeddings = blend.weighed(scaled)
        points = _unwhitened(embeddings, basis, stretch, np)
        gram = np.exp(_SHARPNESS * (points @ points.T - 1), dtype=np.float64)
        np.fill_diagonal(gram, 1)

        present, class_of, counts = np.unique(labels, return_inverse=True, return_counts=True)
        counted = image_weights[rows] * counts.mean() / counts[class_of]
        targets = np.eye(len(present))[class_of] - 1 / len(present)
        inverse = np.linalg.inv(gram + 1 + np.diag(_RIDGE / np.maximum(counted, 1e-6)))
        solved = inverse @ targets
        held_out = targets - _held_out_errors(inverse, solved, groups)
        by_mean = embeddings @ unit_rows(class_means(embeddings, class_of)).T
        say = np.clip(_clarity(held_out, class_of) / _clarity(by_mean, class_of), 1, _MOST_SAY)
        say *= np.clip(counts.mean() / _IMAGES_FOR_MORE_SAY, 1, _MOST_GROWTH)
        solved, levels = say * solved, say * _own_levels(held_out, class_of)

        weights, bias = np.zeros((len(rows), classes)), np.zeros(classes)
        # One group cannot be held out, so nothing says what such a class's scores mean.
        known = (_groups_of_each(labels, groups) > 1) & (len(present) > 1)
        weights[:, present[known]] = solved[:, known]
        bias[present[known]] = (solved.sum(axis=0) - levels)[known]
        return cls(*map(floats, (basis, stretch, points.T, weights, bias)))

    def __call__(self, embedding: Tensor, ops: Ops = np) -> Tensor:
        cosines = _unwhitened(embedding, self.basis, self.stretch, ops) @ self.landmarks
        return ops.exp(_SHARPNESS * (cosines - 1)) @ self.weights + self.bias

    def widened(self, width: int) -> "KernelScores":
        """Returns a copy for an embedding that has more numbers at its end."""
        basis = np.pad(self.basis, ((0, width - len(self.basis)), (0, 0)))
        return dataclasses.replace(self, basis=basis)

    def for_classes(self, names: Sequence[str | None], wanted: Sequence[str]) -> "KernelScores":
        """Returns a column for each of `wanted`, which is zero unless it is among `names`."""
        column_of = {name: column for column, name in enumerate(names)}
        columns = [column_of.get(name, -1) for name in wanted]
        weights = np.pad(self.weights, ((0, 0), (0, 1)))[:, columns]
        return dataclasses.replace(self, weights=weights, bias=np.pad(self.bias, (0, 1))[columns])


def _unwhitened(embedding: Tensor, basis: Tensor, stretch: Tensor, ops: Ops) -> Tensor:
    """What lies outside the basis counts towards the length, so a strange image is near none."""
    within = embedding @ basis
    stretched = within * stretch
    growth = ops.sum(stretched * stretched - within * within, axis=1, keepdims=True)
    return stretched / ops.sqrt(1 + growth)


def _unwhitening(blend: Blend, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns axes that span the images, along which the whitening is undone by a factor each."""
    assert blend.whitening
    centre, axes, factors = blend.whitening
    basis = components(scaled * blend.factors - centre)
    overlap = basis.T @ axes
    growth, rotation = np.linalg.eigh((overlap * (1 / factors - 1)) @ overlap.T)
    return basis @ rotation, 1 + growth.clip(0)


def _held_out_errors(inverse: np.ndarray, solved: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each image's errors when its group is left out, which needs no further fit."""
    errors, group_of = solved / inverse.diagonal()[:, None], numbered(groups)
    for group in np.flatnonzero(np.bincount(group_of) > 1):
        rows = np.flatnonzero(group_of == group)
        errors[rows] = np.linalg.solve(inverse[np.ix_(rows, rows)], solved[rows])
    return errors


def _clarity(scores: np.ndarray, labels: np.ndarray) -> float:
    """The lead of the right class over the scores' variance, by which two scores are weighed."""
    means = class_means(scores, labels)
    lead = means.diagonal().mean() - means.mean()
    return float(max(lead, 1e-6) / (np.var(scores - means[labels]) + 1e-6))


def _own_levels(held_out: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Regression favours large classes. Centring each between its own and others undoes that."""
    means = class_means(held_out, labels)
    own = means.diagonal()
    others = (means.sum(axis=0) - own) / max(len(means) - 1, 1)
    return (own + others) / 2 + np.mean(own - others) / 2


def _landmark_rows(labels: np.ndarray) -> np.ndarray:
    """All rows, or as many as there is room for, with the largest classes cut."""
    chosen, room = [], _MOST_LANDMARKS
    by_class = sorted((np.flatnonzero(labels == label) for label in np.unique(labels)), key=len)
    for done, rows in enumerate(by_class):
        chosen.append(thinned(rows, max(room // (len(by_class) - done), 1)))
        room -= len(chosen[-1])
    return np.sort(np.concatenate(chosen))


def _groups_of_each(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    pairs = np.unique(np.column_stack([labels, numbered(groups)]), axis=0)
    return np.unique(pairs[:, 0], return_counts=True)[1]
