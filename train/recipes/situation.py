"""What a recipe's values may depend on."""

from typing import NamedTuple


class Situation(NamedTuple):
    dataset: str  # Empty if there are only words.
    source: str = ""
    backbone: str | None = None
    is_folder: bool = False
    has_words: bool = False  # Names or descriptions were given.
