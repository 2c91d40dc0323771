"""Tells whether YOLO's long lines are outlines, or boxes with keypoints or a track."""

import math
from collections.abc import Sequence
from typing import Literal

Line = Sequence[float]  # Without the class.
Form = Literal["box", "outline", "tracked outline"]

_SLACK = 0.05


def form_of(lines: Sequence[Line]) -> Form | None:
    """Tells the form of lines longer than a box. None if a box and an outline both fit."""
    lengths = set(map(len, lines))
    ends = [line[-1] for line in lines]
    # An outline may end on the photograph's edge, at 0 or 1, but not on line after line.
    has_tracks = all(end % 1 == 0 for end in ends) and (len(ends) > 3 or max(ends, default=0) > 1)
    if (has_tracks and lengths == {6}) or all(map(_has_visibility_flags, lines)):
        return "box"
    has_one_length = len(lengths) == 1 and not all(map(_is_turned_box, lines))
    if has_one_length and sum(map(_may_start_with_box, lines)) >= 0.8 * len(lines):
        return None
    return "tracked outline" if has_tracks else "outline"


def _has_visibility_flags(line: Line) -> bool:
    """Whether each keypoint is x, y and a flag of 0, 1 or 2."""
    flags = line[6::3]
    return bool(flags) and set(flags) <= {0, 1, 2} and min(line[2:4]) > 0


def _is_turned_box(line: Line) -> bool:
    """Whether the line holds four corners whose diagonals bisect each other."""
    return len(line) in (8, 9) and all(
        math.isclose(line[axis] + line[axis + 4], line[axis + 2] + line[axis + 6], abs_tol=0.005)
        for axis in (0, 1)
    )


def _may_start_with_box(line: Line) -> bool:
    x, y, width, height = line[:4]
    if max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) > 0.5 + _SLACK:
        return False
    if len(line) == 6 and line[-1] % 1 == 0:
        return True
    for step in (2, 3):
        points = zip(line[4::step], line[5::step], strict=False)
        inside = [
            abs(point[0] - x) <= 0.6 * width and abs(point[1] - y) <= 0.6 * height
            for point in points
            if any(point)  # A hidden keypoint is at 0, 0.
        ]
        if sum(inside) >= 0.75 * len(inside):
            return True
    return False
