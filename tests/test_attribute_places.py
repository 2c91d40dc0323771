"""Where attributes lie, and the atlas of parts."""

import itertools

import numpy as np
import pytest

from keras_attr.answers import Explanation
from keras_attr.heads.attribute_places import AttributePlaces
from keras_attr.reporting.atlas import atlas_of

PARTS, COLOURS = ("head", "wing", "tail", "leg"), ("red", "green", "blue")
NAMES = [f"{colour} {part}" for part in PARTS for colour in COLOURS]


def drawn(vector, rng):
    """A map in which each part is a square of its own kind and colour, and the squares' corners."""
    maps = rng.normal(0, 0.05, (12, 12, 8))
    corners = rng.permutation(list(itertools.product((3, 6), repeat=2)))
    for part, (row, column) in enumerate(corners):
        maps[row : row + 3, column : column + 3, [part, 7]] += 3
        maps[row : row + 3, column : column + 3, 4:7] += 0.3 * vector[3 * part : 3 * part + 3]
    return maps, corners


@pytest.mark.parametrize("seed", range(3))
def test_each_attribute_is_found_on_its_own_part_wherever_that_lies(seed):
    rng = np.random.default_rng(seed)
    vectors = np.eye(3)[rng.integers(0, 3, (30, 4))].reshape(30, 12)
    labels = np.repeat(np.arange(30), 4)
    maps = np.array([drawn(vectors[label], rng)[0] for label in labels])
    places = AttributePlaces.fit(maps.__getitem__, np.arange(120), labels, vectors, NAMES, seed)
    image, corners = drawn(vectors[0], rng)
    explanation = Explanation("any", places=places(image))
    for name, corner in zip(NAMES, np.repeat(corners, 3, axis=0), strict=True):
        cell = 12 * np.array(explanation.place_of(name))[::-1]
        assert (corner < cell).all() and (cell < corner + 3).all()


def test_the_atlas_shows_each_look_once_with_what_goes_with_it():
    labels = np.repeat(np.arange(4), [12, 9, 6, 3])
    codes = np.eye(4)[labels][:, None] + np.random.default_rng(0).normal(0, 0.01, (30, 1, 4))
    (prototypes,) = atlas_of(
        codes,
        np.full((30, 1, 2), 0.5),
        lambda row: np.full((16, 16, 3), row, np.uint8),
        {name: labels == label for label, name in enumerate("abcd")},
        {"striped": np.isin(labels, (1, 3))},
    )
    assert [(p.share, p.labels) for p in prototypes] == [
        (40, ["a"]),
        (30, ["b"]),
        (20, ["c"]),
        (10, ["d"]),
    ]
    assert [p.attributes for p in prototypes] == [[], ["striped"], [], ["striped"]]
    for label, prototype in enumerate(prototypes):
        assert labels[np.unique(prototype.crops)].tolist() == [label] * 3
