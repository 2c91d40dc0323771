"""Finds where in an image each attribute lies, from a table of classes and no marked places.

The object is divided into regions that recur in every image. An attribute belongs to the region
whose look best predicts it from class to class.
"""

import dataclasses
import re
from collections.abc import Callable, Sequence

import numpy as np

from keras_attr.heads.embedding import Parts
from keras_attr.heads.part_discovery import discover_parts
from keras_attr.rows import few_of_each, floats, numbered, thinned

# These were chosen on CUB's validation classes.
_REGIONS, _THRESHOLD = 16, 3.5
_RIDGE = 1.0
_COMMON_SHARE = 0.1  # Of the classes: so many principal components are taken off the table.
_OWN_WEIGHT = 0.1  # Of an attribute's own evidence, beside that of the words in its name.

_SAMPLE_IMAGES, _IMAGES_A_CLASS, _MOST_CLASSES = 128, 24, 300
_CELLS_A_REGION = 4


@dataclasses.dataclass(frozen=True)
class AttributePlaces:
    """`regions` `[R, C]` each light one region of a map. `region_of` is by attribute."""

    regions: list[list[float]]
    region_of: dict[str, int]

    @classmethod
    def fit(
        cls,
        maps_of: Callable[[np.ndarray], np.ndarray],
        rows: np.ndarray,
        labels: np.ndarray,
        class_vectors: np.ndarray,
        names: Sequence[str],
        seed: int,
    ) -> "AttributePlaces":
        """`labels` has an entry for every image, and indexes `class_vectors`."""
        sample = floats(maps_of(np.random.default_rng(seed).permutation(rows)[:_SAMPLE_IMAGES]))
        deviations = sample.std(axis=(0, 1, 2))
        scales = 1 / np.maximum(deviations, 0.05 * deviations.mean() + 1e-6)
        count = np.clip(sample[0, ..., 0].size // _CELLS_A_REGION, 1, _REGIONS)
        regions = discover_parts(sample * scales, count, seed) * scales
        parts, classes = _parts(regions), thinned(np.unique(labels[rows]), _MOST_CLASSES)
        means = []
        for label in classes:
            some = few_of_each(rows[labels[rows] == label], labels, _IMAGES_A_CLASS)
            means.append(parts.attend(floats(maps_of(some)))[1].mean(axis=0) * scales)
        evidence = _evidence(np.array(means, float), class_vectors[classes].astype(float))
        best = (_OWN_WEIGHT * evidence + _evidence_of_words(evidence, names)).argmax(axis=1)
        return cls(
            regions.astype(float).round(5).tolist(), dict(zip(names, best.tolist(), strict=True))
        )

    def __call__(self, maps: np.ndarray) -> dict[str, np.ndarray]:
        """From one image's maps `[H, W, C]`, a map for each attribute that peaks at 1."""
        attention = _parts(floats(self.regions)).attend(maps[None])[0][0]
        attention = attention / attention.max(axis=(1, 2), keepdims=True)
        return {name: attention[region] for name, region in self.region_of.items()}


def _parts(regions: np.ndarray) -> Parts:
    return Parts(regions, mean=0.0, threshold=_THRESHOLD)


def _evidence(means: np.ndarray, table: np.ndarray) -> np.ndarray:
    """`[attributes, regions]`, from each class's mean features `[classes, regions, C]`."""
    # A black bird is black all over, and every region tells its species. Neither says where.
    left, sizes, right = np.linalg.svd(_standardised(table), full_matrices=False)
    common = int(_COMMON_SHARE * min(table.shape))
    targets = _standardised((left[:, common:] * sizes[common:]) @ right[common:])
    means = means - means.mean(axis=1, keepdims=True)
    errors = np.array([_held_out_errors(region, targets) for region in means.swapaxes(0, 1)]).T
    evidence = errors.mean(axis=1, keepdims=True) - errors
    evidence -= evidence.mean(axis=0)
    return evidence / (evidence.std() + 1e-12)


def _held_out_errors(features: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Each column's mean squared error under ridge regression, with each row left out in turn."""
    centred = features - features.mean(axis=0)
    gram = centred @ centred.T
    gram /= gram.diagonal().mean() + 1e-12
    inverse = np.linalg.inv(gram + 1 + _RIDGE * np.eye(len(gram)))
    return np.mean(np.square(inverse @ targets / inverse.diagonal()[:, None]), axis=0)


def _evidence_of_words(evidence: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """Attributes that share a word, such as "wing", pool their evidence as far as it agrees."""
    words = [set(re.findall(r"[^\W_]+", name.lower())) or {name} for name in names]
    owners = np.repeat(np.arange(len(names)), [len(of_one) for of_one in words])
    word_of = numbered(np.array([word for of_one in words for word in sorted(of_one)]))
    sums, counts = np.zeros((word_of.max() + 1, evidence.shape[1])), np.bincount(word_of)[:, None]
    np.add.at(sums, word_of, evidence[owners])
    agreement = np.mean(np.square(sums) / counts, axis=1, keepdims=True)
    by_word = sums / (counts + 2) * agreement / (agreement.max() + 1e-12)
    pooled = np.zeros_like(evidence)
    np.add.at(pooled, owners, by_word[word_of])
    return pooled


def _standardised(table: np.ndarray) -> np.ndarray:
    return (table - table.mean(axis=0)) / (table.std(axis=0) + 1e-9)
