"""Fits the bank of good patches, and scores each good image as if it were new."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from keras_attr.heads.embedding import Dense
from keras_attr.heads.whitening import principal_axes
from keras_attr.kinds.defects.head import PatchBank, inside, score_of
from keras_attr.kinds.defects.known import Suspects
from keras_attr.rows import thinned

# With these, the search takes a fifth of the backbone's time, however many good images there are.
_MOST_NUMBERS, _MOST_WIDTH = 2_800_000, 192
_MOST_CANDIDATES, _SAMPLED_PATCHES = 100_000, 8000
_FEWEST_FOR_TOLERANCE, _TOLERANCE_RIDGE = 4, 0.3
_ROUNDS, _ROWS_AT_ONCE = 8, 2048
# A part lies on a background if it leaves nearly all of the image's rim free.
_RIM_SHARE, _MOST_OF_RIM, _LEAST_OF_IMAGE = 1 / 16, 0.1, 0.02


class Placed(NamedTuple):
    """One picture's patches in the bank's space, and the group of the image that it shows."""

    points: np.ndarray
    counts: np.ndarray
    group: int

    @property
    def counted(self) -> np.ndarray:
        return self.points[self.counts.ravel()]


def find_foreground(patches: np.ndarray, channels: int) -> Dense | None:
    """Fits a mask of the part to patches `[N, H, H, C]`. None if there is no background.

    Patches differ most in whether they show the part, so their first principal axis parts them.
    The last `channels` of C are the last layer's, and only those are used.
    """
    last, side = patches[..., -channels:], patches.shape[1]
    sample = thinned(last.reshape(-1, channels), _SAMPLED_PATCHES)
    axis = principal_axes(sample - sample.mean(axis=0), 1)[1][:, 0].astype(np.float32)
    from_edge = np.minimum(np.arange(side), np.arange(side)[::-1])
    rim = np.minimum(from_edge[:, None], from_edge) < max(side * _RIM_SHARE, 1)
    along = last @ axis
    sign = 1 if along[:, rim].mean() < along.mean() else -1
    along, cut = sign * along, float(sign * along.mean())
    for _ in range(10):
        if (is_part := along > cut).all() or not is_part.any():
            return None
        cut = float(along[is_part].mean() + along[~is_part].mean()) / 2
    if is_part[:, rim].mean() > _MOST_OF_RIM or is_part.mean(axis=(1, 2)).min() < _LEAST_OF_IMAGE:
        return None
    kernel = np.pad(sign * axis, (patches.shape[-1] - channels, 0))
    return Dense(kernel[:, None], np.array([-cut], np.float32))


def empty_bank(patches: np.ndarray, foreground: Dense | None, last: int = 0) -> PatchBank:
    """Returns a bank without patches, whose space is their half-whitened principal axes.

    With `last`, the space is just that many of their last channels, unchanged.
    """
    width = patches.shape[-1]
    foreground = foreground or Dense(np.zeros((width, 1), np.float32), np.ones(1, np.float32))
    space = (
        Dense(np.eye(width, dtype=np.float32)[:, -last:], np.zeros(last, np.float32))
        if last
        else _main_axes(patches[inside(patches, foreground) > 0])
    )
    even = Dense(np.zeros((len(space.bias), 1), np.float32), np.ones(1, np.float32))
    return PatchBank(space, foreground, space.kernel[:0], even)


def _main_axes(patches: np.ndarray) -> Dense:
    sample = patches[np.random.default_rng(0).permutation(len(patches))[:_SAMPLED_PATCHES]]
    centre = sample.mean(axis=0)
    variances, axes = principal_axes(sample - centre, _MOST_WIDTH)
    variances = variances[: axes.shape[1]] + 1e-4 * variances.mean() + 1e-9
    kernel = (axes * variances**-0.25).astype(np.float32)
    return Dense(kernel, -centre @ kernel)


class Filled(NamedTuple):
    """The `scores` and `suspects` are of pictures that were inspected without their group."""

    bank: PatchBank
    scores: np.ndarray
    suspects: Suspects


def filled(
    bank: PatchBank, upright: list[Placed], more: list[Placed], varied: list[Placed]
) -> Filled:
    """Fills the bank from `upright` and `more`. Inspects `upright`, and then `varied`.

    On a part, a patch's tolerance is fitted: some places differ between any two good parts. On a
    surface that would excuse the faults that look like its edges.
    """
    rng, pictures = np.random.default_rng(0), upright + more
    each = max(_MOST_CANDIDATES // len(pictures), 1)
    candidates = [rng.permutation(picture.counted)[:each] for picture in pictures]
    owners = np.repeat([picture.group for picture in pictures], list(map(len, candidates)))
    chosen = spread_out(joined := np.concatenate(candidates), _capacity(bank))
    bank, owners = dataclasses.replace(bank, patches=joined[chosen]), owners[chosen]

    def matched(picture: Placed) -> np.ndarray:
        if len(set(owners)) > 1:
            return _nearest(picture.counted, bank.patches[owners != picture.group])
        # Only the patch beside it can stand in for another image's.
        return _nearest(picture.counted, picture.counted, but_itself=True)

    matches = list(map(matched, upright + varied))
    if bank.foreground.kernel.any() and len(set(owners)) >= _FEWEST_FOR_TOLERANCE:
        bank = dataclasses.replace(bank, tolerance=_tolerance(upright, matches[: len(upright)]))
    heats, suspects = [], []
    for picture, match in zip(upright + varied, matches, strict=True):
        nearest = picture.points.copy()
        nearest[picture.counts.ravel()] = match
        heat, worst = bank.inspected(picture.points[None], nearest[None], picture.counts[None])
        heats.append(heat)
        suspects.append(worst)
    return Filled(bank, score_of(np.concatenate(heats)), Suspects.joined(*suspects))


def with_more(bank: PatchBank, points: np.ndarray, least_distance: float) -> PatchBank:
    """Adds the `points` that are this far from the bank, in place of redundant patches."""
    far = points[bank.distances(points, bank.nearest(points[None])[0]) > least_distance]
    far = far[spread_out(far, _capacity(bank) // 2)]
    staying = bank.patches[spread_out(bank.patches, _capacity(bank) - len(far))]
    return dataclasses.replace(bank, patches=np.concatenate([staying, far]))


def spread_out(points: np.ndarray, most: int) -> np.ndarray:
    """Picks at most `most` rows. Each round draws those that lie far from earlier picks."""
    if len(points) <= most:
        return np.arange(len(points))
    rng, gaps, rounds = np.random.default_rng(0), np.full(len(points), 1e9), list[np.ndarray]()
    for count in map(len, np.array_split(np.arange(most), _ROUNDS)):
        if rounds:
            newest = np.square(points - _nearest(points, points[rounds[-1]])).sum(axis=1)
            gaps = np.minimum(gaps, newest + 1e-9)
            gaps[rounds[-1]] = 1e-300
        rounds.append(np.argsort(-3 * np.log(gaps) - rng.gumbel(size=len(gaps)))[:count])
    return np.concatenate(rounds)


def nearest_rows(points: np.ndarray, among: np.ndarray, but_itself: bool = False) -> Iterator[int]:
    lengths = np.square(among).sum(axis=1)
    for start in range(0, len(points), _ROWS_AT_ONCE):
        distances = (-2 * points[start : start + _ROWS_AT_ONCE]) @ among.T
        distances += lengths
        if but_itself:
            np.fill_diagonal(distances[:, start:], np.inf)
        yield from distances.argmin(axis=1).tolist()


def _capacity(bank: PatchBank) -> int:
    return _MOST_NUMBERS // max(len(bank.space.bias), _MOST_WIDTH)


def _nearest(points: np.ndarray, among: np.ndarray, but_itself: bool = False) -> np.ndarray:
    return among[list(nearest_rows(points, among, but_itself))]


def _tolerance(upright: list[Placed], matches: list[np.ndarray]) -> Dense:
    """A linear guess at each patch's distance from other images', over the mean distance."""
    points, nearest = (
        np.concatenate([picture.counted for picture in upright]),
        np.concatenate(matches),
    )
    distances = np.square(points - nearest).sum(axis=1)
    centre = points.mean(axis=0)
    points -= centre
    gram = (points.T @ points).astype(np.float64)
    gram += (_TOLERANCE_RIDGE * np.trace(gram) / len(gram) + 1e-9) * np.eye(len(gram))
    slopes = np.linalg.solve(gram, points.T @ (distances - distances.mean()))
    kernel = (slopes[:, None] / (distances.mean() + 1e-6)).astype(np.float32)
    return Dense(kernel, 1 - centre @ kernel)
