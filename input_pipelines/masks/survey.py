"""Counts the values in a folder's mask pictures, and tells painted ones from soft edges."""

import collections
import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from input_pipelines.masks.pictures import COLOUR, TRANSPARENT, WHITE, Picture, rgb_of

SMALL_NUMBER = 32  # Below it, greys cannot be told apart by eye, so they are meant as numbers.
NEAR = 40  # Noise keeps a colour within this distance in RGB.

_MOST_VALUES = 4096  # That are counted of one picture.
_SOLID_SHARE = 0.1
_MOST_THIN_VALUES = 32
_MOST_OFF_A_BLEND = 12
_SAMPLED_PICTURES = 8


@dataclasses.dataclass
class Survey:
    """Of one picture, or with `add` of many."""

    pixels: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    # Those whose four neighbours have the same value.
    inner: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    indices: set[tuple[int, int]] = dataclasses.field(default_factory=set)  # Value and place.
    area: int = 0
    is_lossy: bool = False

    @classmethod
    def of(cls, picture: Picture) -> "Survey":
        values, middle = picture.values, picture.values[1:-1, 1:-1]
        sides = values[:-2, 1:-1], values[2:, 1:-1], values[1:-1, :-2], values[1:-1, 2:]
        inner = middle[np.logical_and.reduce([side == middle for side in sides])]
        indices = set(picture.indices.items())
        return cls(_counted(values), _counted(inner), indices, values.size, picture.is_lossy)

    def add(self, other: "Survey") -> None:
        self.pixels.update(other.pixels)
        self.inner.update(other.inner)
        self.indices |= other.indices
        self.area += other.area
        self.is_lossy |= other.is_lossy

    @property
    def palette(self) -> dict[int, int]:
        """Each value's place, if the pictures share a palette. A compressor gives each its own."""
        places = dict(self.indices)
        is_shared = len(self.indices) == len(set(places.values())) == len(places)
        return places if is_shared and places.keys() == self.pixels.keys() else {}

    def painted(self) -> list[int]:
        """The values that were meant, the commonest first. Others are soft edges or noise."""
        values = [value for value, _ in self.pixels.most_common() if value != TRANSPARENT]
        solid = [v for v in values if self.inner[v] >= _SOLID_SHARE * self.pixels[v]]
        thin = [v for v in values if self.inner[v] < _SOLID_SHARE * self.pixels[v]]
        is_noisy = self.is_lossy or len(thin) > max(_MOST_THIN_VALUES, len(solid))
        if _are_numbers(values, is_noisy):
            return values
        # Drawing programs round the colours of paint that is partly clear.
        if is_noisy or TRANSPARENT in self.pixels:
            solid = _apart(solid or values[:1])
            thin = [value for value in thin if distances([value], solid).min() > NEAR]
        if not (solid and thin):
            return solid or thin
        # The farthest from the commonest colour are the ends of the blends.
        thin = [thin[at] for at in np.argsort(-distances(thin, solid[:1])[:, 0], kind="stable")]
        if is_noisy:
            return solid + thin[: len(solid) + (TRANSPARENT in self.pixels) < 2]
        for value in thin:
            solid += [] if _is_blend(value, solid) else [value]
        return solid


def distances(values: Sequence[int] | np.ndarray, others: Sequence[int]) -> np.ndarray:
    """`[values, others]` in RGB."""
    from scipy.spatial.distance import cdist

    return cdist(rgb_of(np.array(values)), rgb_of(np.array(others)))


def sampled(paths: Sequence[str]) -> Sequence[str]:
    return paths[:: len(paths) // _SAMPLED_PICTURES + 1]


def number_objects(pictures: Sequence[Picture], background: int) -> bool:
    """Whether each object has a value of its own, in these few pictures of a folder."""
    from scipy import ndimage

    counts, blobs, count_up = [], [], []
    for picture in pictures:
        values, numbered = np.unique(picture.values, return_inverse=True)
        numbered = numbered.reshape(picture.values.shape) + 1
        numbers = []
        for at, window in enumerate(ndimage.find_objects(numbered)):
            if values[at] not in (background, TRANSPARENT):
                blobs.append(ndimage.label(numbered[window] == at + 1, np.ones((3, 3)))[1])
                numbers.append(picture.indices.get(values[at], values[at]))
        counts.append(len(numbers))
        count_up.append(max(set(numbers) - {WHITE}, default=0) <= 1.1 * len(numbers))
    # Parts of a body are single blobs too, but they are few, and alike in number in each picture.
    is_tally = all(count_up) and max(counts) >= 5 and len(set(counts)) >= min(len(counts), 3) > 1
    return (is_tally or max(counts) >= 25) and np.mean(np.array(blobs) == 1) >= 0.85


def _counted(values: np.ndarray) -> collections.Counter[int]:
    found, counts = np.unique(values, return_counts=True)
    kept = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    return collections.Counter(dict(zip(found[kept].tolist(), counts[kept].tolist(), strict=True)))


def _are_numbers(values: Sequence[int], is_noisy: bool) -> bool:
    greys = [value for value in values if value < COLOUR]
    if len(greys) < len(values):
        return False
    largest = max(set(greys) - {WHITE}, default=0)
    if is_noisy:
        return largest > WHITE or (largest < SMALL_NUMBER and WHITE not in greys)
    # Soft edges have greys up to white, and class numbers leave a gap below it.
    return largest > WHITE or (
        largest < WHITE / 2 and min(set(greys) - {0}, default=0) < SMALL_NUMBER
    )


def _apart(values: Sequence[int]) -> list[int]:
    kept = list(values[:1])
    for value in values[1:]:
        kept += [value] if distances([value], kept).min() > NEAR else []
    return kept


def _is_blend(value: int, others: Sequence[int]) -> bool:
    """Whether the colour lies between two of the commonest others."""
    colour = rgb_of(np.array([value]))[0]
    for first, second in itertools.combinations(rgb_of(np.array(others[:_MOST_THIN_VALUES])), 2):
        along = np.dot(colour - first, second - first) / np.dot(second - first, second - first)
        if np.linalg.norm(first + along.clip(0, 1) * (second - first) - colour) < _MOST_OFF_A_BLEND:
            return True
    return False
