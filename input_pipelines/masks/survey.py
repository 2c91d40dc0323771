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
_SOLID_SHARE, _SMOOTH_SHARE = 0.1, 0.3
_NOISE = 10  # In one channel, between neighbours.
_MOST_THIN_VALUES = 32
_MOST_OFF_A_BLEND = 12


@dataclasses.dataclass
class Survey:
    """Of one picture, or with `add` of many."""

    pixels: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    # Those whose four neighbours have the same value.
    inner: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    # Those whose surroundings have nearly the same colour. That allows for noise.
    smooth: collections.Counter[int] = dataclasses.field(default_factory=collections.Counter)
    indices: set[tuple[int, int]] = dataclasses.field(default_factory=set)  # Value and place.
    area: int = 0
    is_lossy: bool = False

    @classmethod
    def of(cls, picture: Picture) -> "Survey":
        values, indices = picture.values, set(picture.indices.items())
        pixels, inner = _counted(values), _counted(_amid_likes(values, values, 1, 0))
        is_busy = len(pixels) > _MOST_THIN_VALUES
        smooth = _counted(_amid_likes(values, _channels(values), 2, _NOISE)) if is_busy else inner
        return cls(pixels, inner, smooth, indices, values.size, picture.is_lossy)

    def add(self, other: "Survey") -> None:
        self.pixels.update(other.pixels)
        self.inner.update(other.inner)
        self.smooth.update(other.smooth)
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
        if _are_numbers(values, solid, is_noisy):
            return values
        if is_noisy:
            return self._painted_under_noise(values)
        # Drawing programs round the colours of paint that is partly clear.
        if TRANSPARENT in self.pixels:
            solid = _apart(solid)
        solid = solid or values[:1]
        # The farthest from the commonest colour are the ends of the blends.
        for value in _farthest_first(thin, solid[0]):
            solid += [] if _is_blend(value, solid) else [value]
        return solid

    def _painted_under_noise(self, values: Sequence[int]) -> list[int]:
        pixels, smooth = (np.array([of[v] for v in values]) for of in (self.pixels, self.smooth))
        colours, is_free, found = rgb_of(np.array(values)), np.ones(len(values), bool), []
        for at in np.argsort(-smooth, kind="stable")[:_MOST_VALUES]:
            if is_free[at] and smooth[at]:
                apart = np.linalg.norm(colours - colours[at], axis=1)
                is_near = apart <= NEAR / 2
                if smooth[is_near].sum() >= _SMOOTH_SHARE * pixels[is_near].sum():
                    found.append(values[at])
                is_free &= apart > NEAR
        found = found or list(values[:1])
        # Thin lines have no smooth pixel.
        if len(found) == 1 and TRANSPARENT not in self.pixels:
            found = _apart([*found, *_farthest_first(values, found[0])[:1]])
        apart = distances(found, [0, WHITE])
        return np.where(apart.min(axis=1) <= NEAR / 2, apart.argmin(axis=1) * WHITE, found).tolist()


def distances(values: Sequence[int] | np.ndarray, others: Sequence[int]) -> np.ndarray:
    """`[values, others]` in RGB."""
    from scipy.spatial.distance import cdist

    return cdist(rgb_of(np.array(values)), rgb_of(np.array(others)))


def _counted(values: np.ndarray) -> collections.Counter[int]:
    found, counts = np.unique(values, return_counts=True)
    kept = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
    return collections.Counter(dict(zip(found[kept].tolist(), counts[kept].tolist(), strict=True)))


def _channels(values: np.ndarray) -> np.ndarray:
    """`[H, W, 1 or 3]`."""
    if values.max() < COLOUR:
        return values[..., None]
    channels = [np.where(values >= COLOUR, values >> bits & 255, values) for bits in (16, 8, 0)]
    return np.stack(channels, axis=-1, dtype=np.int16)


def _amid_likes(values: np.ndarray, levels: np.ndarray, step: int, most_off: int) -> np.ndarray:
    """The values of pixels whose `levels` are like those `step` away, on all four sides."""
    before, here, after = slice(-2 * step), slice(step, -step), slice(2 * step, None)
    levels = np.atleast_3d(levels)
    sides = levels[before, here], levels[after, here], levels[here, before], levels[here, after]
    alike = [(abs(side - levels[here, here]) <= most_off).all(axis=-1) for side in sides]
    return values[here, here][np.logical_and.reduce(alike)]


def _are_numbers(values: Sequence[int], solid: Sequence[int], is_noisy: bool) -> bool:
    if max(values, default=0) >= COLOUR:
        return False
    largest = max(set(values) - {WHITE}, default=0)
    if largest > WHITE:
        return True
    if is_noisy:
        return largest < SMALL_NUMBER and WHITE not in values
    return largest < SMALL_NUMBER or any(0 < value < SMALL_NUMBER for value in solid)


def _farthest_first(values: Sequence[int], start: int) -> list[int]:
    return [values[at] for at in np.argsort(-distances(values, [start])[:, 0], kind="stable")]


def _apart(values: Sequence[int]) -> list[int]:
    kept = list(values[:1])
    for value in values[1:]:
        kept += [value] if distances([value], kept).min() > NEAR else []
    return kept


def _is_blend(value: int, others: Sequence[int]) -> bool:
    """Whether the colour lies between two of the commonest others."""
    if distances([value], others).min() < _MOST_OFF_A_BLEND:
        return True
    colour = rgb_of(np.array([value]))[0]
    for first, second in itertools.combinations(rgb_of(np.array(others[:_MOST_THIN_VALUES])), 2):
        along = np.dot(colour - first, second - first) / np.dot(second - first, second - first)
        if np.linalg.norm(first + along.clip(0, 1) * (second - first) - colour) < _MOST_OFF_A_BLEND:
            return True
    return False
