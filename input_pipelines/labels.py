"""Classes, tags or numbers, one row an image, before any image is opened."""

import collections
import dataclasses
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from input_pipelines.image_set import UNKNOWN
from keras_attr.names import name_key

Kind = Literal["classes", "tags", "numbers"]


@dataclasses.dataclass(frozen=True)
class Labels:
    """For classes, `values` is `[rows]` of indices into `names`. For tags it is `[rows, names]`
    of 1 and 0. Either may be UNKNOWN. For numbers it is `[rows]` of floats, with NaN for
    unknown, and the one name says what they measure.
    """

    names: tuple[str, ...]
    values: np.ndarray
    from_words: bool = False  # A tag is 0 only because its word is absent.

    @classmethod
    def of_classes(cls, given: Sequence[str | None], names: Sequence[str] = ()) -> "Labels":
        """`names` sets the first classes' order and spelling. The others are sorted."""
        index = {name_key(name): at for at, name in enumerate(names)}
        others = [name for name in _spellings(filter(None, given)) if name_key(name) not in index]
        index |= {name_key(name): at for at, name in enumerate(others, len(names))}
        values = [index[name_key(name)] if name else UNKNOWN for name in given]
        return cls((*names, *others), np.array(values, int))

    @classmethod
    def of_tags(cls, given: Sequence[Sequence[str] | None]) -> "Labels":
        names = _spellings(tag for tags in given for tag in tags or ())
        index = {name_key(name): at for at, name in enumerate(names)}
        values = np.zeros((len(given), len(names)), np.int8)
        for row, tags in enumerate(given):
            if tags is None:
                values[row] = UNKNOWN
            else:
                values[row, [index[name_key(tag)] for tag in tags]] = 1
        return cls(tuple(names), values, from_words=True)

    @classmethod
    def of_numbers(cls, given: Sequence[float | None], name: str) -> "Labels":
        return cls((name,), np.array(given, np.float64))

    @property
    def kind(self) -> Kind:
        if self.values.dtype.kind == "f":
            return "numbers"
        return "classes" if self.values.ndim == 1 else "tags"

    @property
    def known(self) -> np.ndarray:
        """Whether anything is said of each row."""
        if self.kind == "numbers":
            return ~np.isnan(self.values)
        return (self.values != UNKNOWN).reshape(len(self.values), -1).any(axis=1)

    def class_of_each(self) -> list[str | None]:
        return [None if at == UNKNOWN else self.names[at] for at in self.values]

    def as_tags(self) -> "Labels":
        if self.kind == "tags":
            return self
        one_hot = (self.values[:, None] == np.arange(len(self.names))).astype(np.int8)
        one_hot[self.values == UNKNOWN] = UNKNOWN
        return Labels(self.names, one_hot, from_words=True)


def _spellings(names: Iterable[str]) -> list[str]:
    """The commonest spelling of each name, sorted."""
    counts = collections.Counter(names)
    chosen: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        chosen.setdefault(name_key(name), unicodedata.normalize("NFC", " ".join(name.split())))
    return sorted(chosen.values())
