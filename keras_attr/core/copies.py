"""Finds copies of a picture that were resized, compressed again, lightly cropped or turned.

It compares pixels, and not a backbone's features, to which two photographs of one kind of thing can
be more alike than two copies. A coarse search proposes pairs. Each is then lined up, and is a copy
if its edges and colours agree.
"""

import itertools
from typing import NamedTuple

import numpy as np
from PIL import Image

from keras_attr.features.stored import first_of_each
from keras_attr.neighbours import NeighbourIndex
from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.files import ImageLike, open_picture
from keras_attr.rows import unit_rows

_SIDE, _COLOUR_SIDE, _FINE_SIDE, _COARSE_SIDE = 56, 8, 24, 8
SKETCH = np.dtype(
    [("grey", np.uint8, (_SIDE, _SIDE)), ("colour", np.uint8, (_COLOUR_SIDE, _COLOUR_SIDE, 3))]
)

# What a crop cuts from the two ends of one side, in hundredths.
_CUTS = [(a, b) for a in range(17) for b in range(17) if a + b <= 16]
_PROPOSED_CUTS = [[(0, 0)], [(1, 4), (4, 1)], [(1, 9), (5, 5), (9, 1)], [(8, 8)]]
_LEAST_COARSE_LIKENESS = 0.7
# Mirrorings and quarter turns, the first of which changes nothing. They are tried without a crop.
_TURNS = list(itertools.product((False, True), (1, -1), (1, -1)))
# Two screws, of which one lies the other way round, reach 0.98. Copies are above 0.99.
_LEAST_TURNED_COARSE_LIKENESS, _LEAST_TURNED_LIKENESS = 0.95, 0.99
# Many things share an outline on a plain ground, and none share a busy picture. So the likeness
# that makes a copy falls as the share of the picture with detail rises.
_DETAIL, _LEAST_LIKENESS = (0.2, 0.5), (0.98, 0.85)
_HOPELESS_LIKENESS = 0.65
_MOST_COLOUR_ERROR, _HOPELESS_COLOUR_ERROR = 8.0, 20.0
_PROPOSALS_AN_IMAGE = 3
_IMAGES_AT_ONCE = 2048


class _Proposal(NamedTuple):
    """`part` may be a crop of `whole`, once that is turned."""

    whole: int
    part: int
    rows: int = 0  # In `_CUTS`, as are the columns.
    columns: int = 0
    turn: int = 0  # In `_TURNS`.


class Copy(NamedTuple):
    row: int
    other: int
    likeness: float  # The correlation of their edges, once they are lined up.


def sketch(image: ImageLike, levels: Levels | None = None) -> np.ndarray:
    """Returns the tiny copy of an image that is compared, as a `SKETCH`."""
    return sketch_of(open_picture(image, 4 * _SIDE, levels))


def sketch_of(picture: Image.Image) -> np.ndarray:
    small = np.zeros((), SKETCH)
    picture = picture.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    small["grey"], small["colour"] = picture.convert("L"), picture.reduce(_SIDE // _COLOUR_SIDE)
    return small


def find_copies(sketches: np.ndarray) -> list[Copy]:
    """Returns each pair of copies once, the most alike first."""
    if len(sketches) < 2:
        return []
    aligner, best = _Aligner(), dict[tuple[int, int], float]()
    for whole, part, rows, columns, turn in _proposals(sketches["grey"]):
        likeness = aligner.likeness(
            _turned_sketch(sketches[whole], turn), sketches[part], rows, columns
        )
        pair = (min(whole, part), max(whole, part))
        if likeness > best.get(pair, 0) and (not turn or likeness >= _LEAST_TURNED_LIKENESS):
            best[pair] = likeness
    return sorted((Copy(*pair, value) for pair, value in best.items()), key=lambda c: -c.likeness)


def find_distinct_copies(digests: np.ndarray, sketches: np.ndarray) -> list[Copy]:
    """Like `find_copies`, but of identical files only the first is compared."""
    rows = first_of_each(digests).tolist()
    return [Copy(rows[a], rows[b], likeness) for a, b, likeness in find_copies(sketches[rows])]


def _turned(picture: np.ndarray, turn: int) -> np.ndarray:
    swaps, down, across = _TURNS[turn]
    return (picture.swapaxes(0, 1) if swaps else picture)[::down, ::across]


def _turned_sketch(small: np.ndarray, turn: int) -> np.ndarray:
    return np.array((_turned(small["grey"], turn), _turned(small["colour"], turn)), SKETCH)


def _resampling(cut: tuple[int, int], side: int, new_side: int) -> np.ndarray:
    """The matrix `[new_side, side]` that crops one axis, and shrinks it smoothly."""
    start, step = side * cut[0] / 100, side * (1 - sum(cut) / 100) / new_side
    centres = start + (np.arange(new_side) + 0.5) * step
    weights = (1 - abs(np.arange(side) + 0.5 - centres[:, None]) / max(step, 1)).clip(0)
    weights *= np.minimum(
        np.arange(1, side + 1) - start, start + step * new_side - np.arange(side)
    ).clip(0, 1)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _edges(pictures: np.ndarray) -> np.ndarray:
    """Returns edges as unit vectors. The square root lets faint detail count beside outlines."""
    steps = [np.diff(pictures, axis=axis).reshape(len(pictures), -1) for axis in (1, 2)]
    joined = np.concatenate(steps, axis=1)
    return unit_rows(joined / np.sqrt(abs(joined) + 1))


def _proposals(greys: np.ndarray) -> list[_Proposal]:
    crops = [crop for cuts in _PROPOSED_CUTS for crop in itertools.product(cuts, cuts)]

    def coarse(
        start: int, rows: tuple[int, int], columns: tuple[int, int], turn: int = 0
    ) -> np.ndarray:
        left, right = (_resampling(cut, _SIDE, _COARSE_SIDE) for cut in (rows, columns))
        small = left @ greys[start : start + _IMAGES_AT_ONCE].astype(np.float32) @ right.T
        return _edges(_turned(small.transpose(1, 2, 0), turn).transpose(2, 0, 1))

    starts, proposals = range(0, len(greys), _IMAGES_AT_ONCE), []
    index = NeighbourIndex(np.concatenate([coarse(start, *crops[0]) for start in starts]))
    for start in starts:
        found = [index.search(coarse(start, *crop), _PROPOSALS_AN_IMAGE) for crop in crops]
        others, cosines = map(np.hstack, zip(*found, strict=True))
        for whole, (near_rows, near_cosines) in enumerate(zip(others, cosines, strict=True), start):
            taken = [whole]
            for place in np.argsort(-near_cosines):
                if near_cosines[place] < _LEAST_COARSE_LIKENESS or len(taken) > _PROPOSALS_AN_IMAGE:
                    break
                if near_rows[place] not in taken:
                    taken.append(int(near_rows[place]))
                    rows, columns = map(_CUTS.index, crops[place // found[0].rows.shape[1]])
                    proposals.append(_Proposal(whole, taken[-1], rows, columns))
        for turn in range(1, len(_TURNS)):
            others, cosines = index.search(coarse(start, *crops[0], turn), 1)
            for place in np.flatnonzero(cosines[:, 0] >= _LEAST_TURNED_COARSE_LIKENESS).tolist():
                if others[place, 0] != start + place:
                    proposals.append(_Proposal(start + place, int(others[place, 0]), turn=turn))
    return proposals


class _Aligner:
    def __init__(self) -> None:
        self._fine = np.stack([_resampling(cut, _SIDE, _FINE_SIDE) for cut in _CUTS])
        self._colour = np.stack(
            [_resampling(cut, _COLOUR_SIDE, _COLOUR_SIDE // 2) for cut in _CUTS]
        )
        grams = self._fine.transpose(0, 2, 1) @ self._fine
        self._band = grams.any(axis=0)  # Only neighbouring rows are ever mixed.
        self._grams = grams[:, self._band]

    def likeness(self, whole: np.ndarray, part: np.ndarray, rows: int, columns: int) -> float:
        """Aligns the crop and returns the edges' correlation, or 0 if `part` is no copy."""
        # In a large pile most proposals are chance, and their colours tell so at once.
        if self._colour_error(whole, part, rows, columns) > _HOPELESS_COLOUR_ERROR:
            return 0.0
        fine, grey = self._fine, whole["grey"].astype(np.float32)
        wanted = fine[0] @ part["grey"] @ fine[0].T
        edges = _edges(wanted[None])[0]
        for _ in range(2):
            rows, before = self._best_cut(grey @ fine[columns].T, wanted), columns
            strip = fine[rows] @ grey
            columns = self._best_cut(strip.T, wanted.T)
            likeness = min(float(_edges((strip @ fine[columns].T)[None])[0] @ edges), 1.0)
            if likeness < _HOPELESS_LIKENESS:
                return 0.0
            if columns == before:
                break
        detail = 1 / (edges.size * np.sum(edges**4) + 1e-9)
        if likeness < np.interp(detail, _DETAIL, _LEAST_LIKENESS):
            return 0.0
        error = self._colour_error(whole, part, rows, columns)
        return likeness if error <= _MOST_COLOUR_ERROR else 0.0

    def _best_cut(self, strip: np.ndarray, wanted: np.ndarray) -> int:
        """The cut F with the least |F strip − wanted|², expanded so that none need be applied."""
        squares = self._grams @ (strip @ strip.T)[self._band]
        products = self._fine.reshape(len(_CUTS), -1) @ (wanted @ strip.T).ravel()
        return int(np.argmin(squares - 2 * products))

    def _colour_error(self, whole: np.ndarray, part: np.ndarray, rows: int, columns: int) -> float:
        differences = self._colours(whole, rows, columns) - self._colours(part, 0, 0)
        return float(np.sqrt(np.square(differences).mean()))

    def _colours(self, small: np.ndarray, rows: int, columns: int) -> np.ndarray:
        return self._colour[rows] @ small["colour"].transpose(2, 0, 1) @ self._colour[columns].T
