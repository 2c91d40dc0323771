"""Errors that name a mistake in what the caller gave, and helpers to word them."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """A model, backbone or class description that cannot be used as given."""


class UnreadableImage(UsageError):
    """Bytes that are no image, or an image past the limits."""

    row: int | None = None  # Which of many images it was, where that is known.


class NoNetwork(UsageError):
    """Weights that are not on this machine, and cannot be downloaded."""


class NotConvertible(UsageError):
    """A model uses an operation that ONNX or LiteRT lacks."""


class InputError(ValueError):
    """A mistake in flags, files or tables. The message names the cause."""


def first_few(names: Iterable[object], limit: int = 5) -> str:
    listed = [str(name) for name in names]
    more = f" and {len(listed) - limit:,} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + more


def did_you_mean(name: str, choices: Iterable[str]) -> str:
    near = difflib.get_close_matches(name, list(choices), n=3, cutoff=0.5)
    return f" Did you mean {' or '.join(map(repr, near))}?" if near else ""


def first_line(error: BaseException) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
