"""Tells from a name whether its images are good."""

import re

from keras_attr.kinds.defects.head import DEFECT, GOOD

_FAULT = r"(defect\w*|anomal\w*|fault\w*|damage\w*|flaw\w*)"
_GOOD = re.compile(
    rf"\b(good|ok|okay|normal|nominal|pass|passed|accepted|intact|free)\b"
    rf"|\b(no|non|not|un) ?{_FAULT}|\bfalse (alarm|positive)s?\b"
)
_NEGATED = re.compile(r"\b(no|non|not) (good|ok|okay|normal)\b")
_DEFECTIVE = re.compile(
    rf"\b({_FAULT}|bad|ng|nok|abnormal|fail\w*|reject\w*|broken|missed|misses)\b"
)
_UNSPECIFIC = re.compile(r"(defect\w*|anomal\w*|fault\w*|bad|ng|nok|not ok|abnormal|miss(ed|es))")


def is_good_name(name: str) -> bool:
    return bool(_GOOD.search(_words(name))) and not _NEGATED.search(_words(name))


def is_defect_name(name: str) -> bool:
    return bool(_DEFECTIVE.search(_words(name))) and not is_good_name(name)


def label_for(name: str) -> str:
    """`GOOD`, or `DEFECT` for a name that says no more than that, or else the name of a kind."""
    if is_good_name(name):
        return GOOD
    return DEFECT if _UNSPECIFIC.fullmatch(_words(name)) else name


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", name.casefold()))
