"""The sentences that stand for a class."""

import re
from collections.abc import Iterable, Mapping, Sequence

from keras_attr.errors import UsageError
from keras_attr.names import name_key

# By class: its descriptions. A class without any goes by its name.
Descriptions = Mapping[str, Sequence[str]]


def described_classes(
    names: Iterable[str], descriptions: Mapping[str, str | Sequence[str]]
) -> dict[str, list[str]]:
    """Names that differ only in case or spacing are one class, under its first spelling."""
    given = [(name, ()) for name in ([names] if isinstance(names, str) else names)]
    spelling, described = dict[str, str](), dict[str, list[str]]()
    for name, texts in (*given, *descriptions.items()):
        if not name.strip():
            raise UsageError("A class's name is empty.")
        spelled = spelling.setdefault(name_key(name), " ".join(name.split()))
        listed = [texts] if isinstance(texts, str) else texts
        described.setdefault(spelled, []).extend(text for text in listed if text.strip())
    return described


def prompts_of(name: str, descriptions: Sequence[str]) -> list[str]:
    return [f"a photo of a {in_plain_words(name)}.", *descriptions]


def in_plain_words(name: str) -> str:
    """`012.Red_Fox`, `red+fox` and `RedFox` are all a red fox."""
    unnumbered = re.sub(r"^\d+[._]\s*(?=[^\W\d])", "", name)
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])|[_+/-]", " ", unnumbered)
    return " ".join(spaced.lower().split())
