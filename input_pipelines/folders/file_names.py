"""What a file's name says: its class, and the photograph that it is an edited copy of."""

import posixpath
import re
from collections.abc import Sequence

from keras_attr.core.groups import original_of
from keras_attr.names import name_key

_FORMER_SUFFIX = re.compile(r"[_-](jpe?g|png|webp|bmp|gif|tiff?)$", re.IGNORECASE)
_COPY = re.compile(r"([\s_-]+copy( \d+)?)?( ?\(\d+\))?$", re.IGNORECASE)
# Tried in this order. Each captures the class.
_PATTERNS = [
    re.compile(r"(.+?)[\s_.-]+\d+(?:[\s_.-].*)?|(.*?[^\d\s_.-])\d+"),  # cat_12_left, b52_3, cat12
    re.compile(r"(?:\d+[\s_.-]+)+(.*?)(?:[\s_.-]+\d+)?"),  # 012_cat
    re.compile(r"(.+)[\s_.-][^\s_.-]+"),  # grade_2_012, cat_f3a9
]


def classes_in_names(paths: Sequence[str]) -> list[str | None]:
    """Each file's class, by the first pattern under which classes recur and differ."""
    stems = [_FORMER_SUFFIX.sub("", original_of(path) or _stem(path)) for path in paths]
    # Windows numbers a renamed batch as "cat (1)", and also marks a copy in that way.
    if 2 * sum(stem.endswith(")") for stem in stems) > len(stems):
        stems = [re.sub(r" ?\((\d+)\)$", r" \1", stem) for stem in stems]
    stems = [_COPY.sub("", stem, count=1) for stem in stems]
    readings = [[_captured(pattern, stem) for stem in stems] for pattern in _PATTERNS]
    for classes in readings:
        found = [name_key(name) for name in classes if name]
        if 2 * len(found) > len(stems) and 2 <= len(set(found)) <= len(found) / 2:
            return classes
    return readings[0]


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def _captured(pattern: re.Pattern[str], stem: str) -> str | None:
    match = pattern.fullmatch(stem)
    return next(filter(None, match.groups()), None) if match else None
