"""What a recipe's values may depend on."""

from typing import NamedTuple


class Situation(NamedTuple):
    dataset: str
    source: str = ""
    backbone: str | None = None
    is_folder: bool = False
