"""Operating points: how many defects are found, at the price of how many false alarms."""

import dataclasses
from typing import NamedTuple

import numpy as np

from keras_attr.errors import UsageError
from keras_attr.kinds.defects.head import Defects
from keras_attr.kinds.defects.learning import held_out_scores
from keras_attr.kinds.defects.threshold import check_false_alarms
from keras_attr.names import counted
from keras_attr.reporting.findings import rate
from keras_attr.rows import floats

_SHOWN_RATES = (0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0)
_TRIED_RATES = (0.1, 0.2, 0.5, *range(1, 51))
_FEWEST_TO_FIND = 5


class Point(NamedTuple):
    """`score` is its threshold in today's scores. `flagged` and `found` are percentages."""

    false_alarms: float
    score: float
    flagged: float | None
    found: float | None


def points_of(head: Defects, good: np.ndarray, defective: np.ndarray) -> list[Point]:
    """From the scores of images that the model has not learned from."""
    points = []
    for percent in sorted({*_SHOWN_RATES, head.false_alarms}):
        cut = _threshold(head, percent) / float(head.finder.threshold[0])
        shares = (100 * float(np.mean(s > cut)) if len(s) else None for s in (good, defective))
        points.append(Point(percent, cut, *shares))
    return points


def at_point(head: Defects, false_alarms: float, find: float) -> Defects:
    """With `find`, it takes the fewest false alarms at which that share of defects is found."""
    if not head.good_scores:
        raise UsageError("This model is from an earlier release. Run again to move its threshold.")
    false_alarms = _price_of(head, find) if find else false_alarms
    check_false_alarms(false_alarms)
    finder = dataclasses.replace(head.finder, threshold=floats([_threshold(head, false_alarms)]))
    return dataclasses.replace(head, finder=finder, false_alarms=false_alarms)


def found_in_words(scores: np.ndarray, which: str) -> str:
    """`which` says more about the defects that have these scores."""
    found = rate(int(np.sum(scores > 1)), len(scores))
    assert found
    return (
        f"It found {found['count']} of {counted(len(scores), 'defect')} {which}. "
        f"Of new defects, it will likely find {found['low']:.0f}% to {found['high']:.0f}%."
    )


def _price_of(head: Defects, find: float) -> float:
    if not 0 < find <= 100:
        raise UsageError(f"--find is a percentage above 0, up to 100. Received: {find:g}")
    scores = held_out_scores(head.finder) * head.finder.threshold
    if len(scores) < _FEWEST_TO_FIND:
        raise UsageError(
            f"--find needs at least {_FEWEST_TO_FIND} defective images to learn from, and the "
            f"model has {len(scores)}. Those in a test split do not count."
        )
    for percent in _TRIED_RATES:
        if (found := 100 * np.mean(scores > _threshold(head, percent))) >= find:
            return float(percent)
    raise UsageError(
        f"It cannot find {find:g}% of the defects. Even if half of the good images are flagged, "
        f"it finds {found:.0f}%. Teach it more of the defects that it misses."
    )


def _threshold(head: Defects, false_alarms: float) -> float:
    assert head.good_scores
    return head.good_scores.threshold(false_alarms).value
