"""What a recipe's values may depend on."""

from typing import NamedTuple


class Situation(NamedTuple):
    task: str
    dataset: str
    source: str = ""
    backbone: str | None = None
    is_folder: bool = False
