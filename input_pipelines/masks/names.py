"""Tells the names that tools give to the background, and to pixels without a label."""

import re

from keras_attr.regions import BACKGROUND

_UNLABELLED = ("ignore", "ignored", "void", "unlabeled", "unlabelled")


def is_background(name: str) -> bool:
    return _word(name) in (BACKGROUND, "bg")


def is_unlabelled(name: str) -> bool:
    return _word(name) in _UNLABELLED


def _word(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
