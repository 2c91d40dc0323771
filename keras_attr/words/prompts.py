"""The sentences that stand for a class."""

import re
from collections.abc import Mapping, Sequence

# By class: its descriptions. A class without any goes by its name.
Descriptions = Mapping[str, Sequence[str]]


def prompts_of(name: str, descriptions: Descriptions) -> list[str]:
    return [f"a photo of a {in_plain_words(name)}.", *descriptions.get(name, ())]


def in_plain_words(name: str) -> str:
    """`012.Red_Fox`, `red+fox` and `RedFox` are all a red fox."""
    unnumbered = re.sub(r"^\d+[._]\s*(?=[^\W\d])", "", name)
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|[_+/-]", " ", unnumbered)
    return " ".join(spaced.lower().split())
