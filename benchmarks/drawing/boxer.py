"""A simulated person who boxes an image by correcting its proposals."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from pycocotools.mask import iou

Json = dict[str, Any]

_SHOWN_FROM, _RIGHT_FROM, _REPLACED_FROM = 0.5, 0.5, 0.2  # A score, and two overlaps.


class Boxed(NamedTuple):
    """Drawing, deleting and pressing Done are one action each."""

    marks: Json
    actions: int


def boxed(
    truth: Sequence[tuple], propose: Callable[[Json], list[Json]], clicks: bool, seed: int
) -> Boxed:
    """Mends one fault at a time, at random, until every thing has a right box and no other."""
    rng, open_things = np.random.default_rng(seed), list(truth)
    marks: Json = {"boxes": [], "dismissed": [], "done": False}
    while True:
        shown = [one for one in propose(marks) if one["score"] >= _SHOWN_FROM]
        overlap = _overlaps(shown, open_things, clicks)
        missed, right = list(range(len(open_things))), []
        for row, one in enumerate(shown):
            fitting = [n for n in missed if open_things[n][0] == one["label"]]
            best = max(fitting, key=overlap[row].__getitem__, default=None)
            if best is not None and overlap[row, best] >= _RIGHT_FROM:
                missed.remove(best)
                right.append(row)
        # A new box takes the place of a proposal that it overlaps.
        is_false = overlap[:, missed].max(axis=1, initial=0) <= _REPLACED_FROM
        false = [shown[row] for row in np.flatnonzero(is_false) if row not in right]
        if not missed and not false:
            actions = len(marks["boxes"]) + len(marks["dismissed"]) + 1
            return Boxed(marks | {"boxes": marks["boxes"] + shown, "done": True}, actions)
        if (fault := rng.integers(len(missed) + len(false))) < len(missed):
            label, *box = open_things.pop(missed[fault])
            centre = [(box[0] + box[2]) / 2, (box[1] + box[3]) / 2]
            marks["boxes"].append({"label": label, "box": 2 * centre if clicks else box})
        else:
            marks["dismissed"].append(false[fault - len(missed)]["box"])


def _overlaps(shown: Sequence[Json], things: Sequence[tuple], clicks: bool) -> np.ndarray:
    """A point counts as 1 at a thing's centre, and as a half at its edge."""
    found = np.array([one["box"] for one in shown], float).reshape(-1, 4)
    true = np.array([thing[1:] for thing in things], float).reshape(-1, 4)
    sides = true[:, 2:] - true[:, :2]
    if clicks or not (len(found) and len(true)):
        offsets = (abs(found[:, None, :2] - true[:, :2] - sides / 2) / sides).max(axis=2)
        return np.where(offsets <= 0.5, 1 - offsets, 0)
    found[:, 2:] -= found[:, :2]
    return iou(found, np.hstack([true[:, :2], sides]), [0] * len(true))
