"""Classes, tags, numbers, boxes or masks, one row an image, before any image is opened."""

import collections
import dataclasses
import itertools
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal

import numpy as np

from keras_attr.names import name_key
from keras_attr.regions import BACKGROUND, IGNORED, Boxes, Regions

UNKNOWN = -1
BETWEEN = ": "  # In a label column's tag, which is named "column: value".

LabelType = Literal["classes", "tags", "numbers", "boxes", "masks"]
# Images by the name of the class or tag that they show, or lack.
Examples = dict[str, list[str]]


@dataclasses.dataclass(frozen=True)
class Labels:
    """For classes, `values` is `[rows]` of indices into `names`. For tags it is `[rows, names]`
    of 1 and 0. Either may be UNKNOWN. For numbers it is `[rows]` of floats, with NaN for
    unknown, and the one name says what they measure. Boxes and masks are tags with `regions`, which
    has a `Boxes`, a `Mask` or None for each row.
    """

    names: tuple[str, ...]
    values: np.ndarray
    from_words: bool = False  # A tag is 0 only because its word is absent.
    regions: np.ndarray | None = None

    @classmethod
    def of_classes(cls, given: Sequence[str | None], names: Sequence[str] = ()) -> "Labels":
        """`names` sets the first classes' order and spelling. The others are sorted."""
        index = {name_key(name): label for label, name in enumerate(names)}
        others = [name for name in _spellings(filter(None, given)) if name_key(name) not in index]
        index |= {name_key(name): label for label, name in enumerate(others, len(names))}
        values = [index[name_key(name)] if name else UNKNOWN for name in given]
        return cls((*names, *others), np.array(values, int))

    @classmethod
    def of_tags(cls, given: Sequence[Sequence[str] | None]) -> "Labels":
        names = _spellings(tag for tags in given for tag in tags or ())
        index = {name_key(name): tag_index for tag_index, name in enumerate(names)}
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

    @classmethod
    def of_regions(cls, given: Sequence[Regions | None], names: Sequence[str]) -> "Labels":
        values = np.full((len(given), len(names)), UNKNOWN, np.int8)
        regions = np.empty(len(given), object)
        for row, found in enumerate(given):
            if found is not None:
                values[row], regions[row] = found.amounts(len(names)) > 0, found
        return cls(tuple(names), values, regions=regions)

    @property
    def kind(self) -> LabelType:
        if self.regions is not None:
            return "boxes" if any(isinstance(one, Boxes) for one in self.regions) else "masks"
        if self.values.dtype.kind == "f":
            return "numbers"
        return "classes" if self.values.ndim == 1 else "tags"

    @property
    def known(self) -> np.ndarray:
        """Whether each row has any label."""
        if self.kind == "numbers":
            return ~np.isnan(self.values)
        return (self.values != UNKNOWN).reshape(len(self.values), -1).any(axis=1)

    @property
    def strata(self) -> np.ndarray:
        """Each image's class, or 0 where the labels are no classes."""
        return self.values if self.kind == "classes" else np.zeros(len(self.values), int)

    def take(self, rows: np.ndarray) -> "Labels":
        regions = None if self.regions is None else self.regions[rows]
        return dataclasses.replace(self, values=self.values[rows], regions=regions)

    def regions_of(self, row: int) -> Any:
        """An image's `Boxes` or `Mask`."""
        assert self.regions is not None
        return self.regions[row]

    def with_names(self, names: Sequence[str]) -> "Labels":
        """Numbers its regions by `names`, and then by its other names."""
        assert self.regions is not None
        joined = Labels.of_classes(self.names, names)
        if joined.names == self.names:
            return self
        return Labels.of_regions(
            [one.renumbered(joined.values) for one in self.regions], joined.names
        )

    def without(self, names: Collection[str]) -> "Labels":
        """The things of these classes become background."""
        assert self.regions is not None
        is_gone = np.isin(list(map(name_key, self.names)), list(map(name_key, names)))
        if not is_gone.any():
            return self
        kept = list(itertools.compress(self.names, ~is_gone))
        has_background = name_key(kept[0]) == BACKGROUND and self.kind == "masks"
        numbers = np.where(is_gone, 0 if has_background else IGNORED, np.cumsum(~is_gone) - 1)
        regions = [one.without(is_gone) if isinstance(one, Boxes) else one for one in self.regions]
        return Labels.of_regions([one.renumbered(numbers) for one in regions], kept)

    def text(self, row: int) -> str:
        """An image's label in words."""
        value = self.values[row]
        if self.values.ndim == 2:
            return "; ".join(itertools.compress(self.names, value == 1))
        if self.kind == "numbers":
            return "" if np.isnan(value) else f"{value:.10g}"
        return "" if value == UNKNOWN else self.names[value]

    def examples(self, images: np.ndarray) -> tuple[Examples, Examples]:
        """Returns, by name, the `images` that show it, and those labelled as lacking it."""
        shown: Examples = collections.defaultdict(list)
        absent: Examples = collections.defaultdict(list)
        for row, image in enumerate(images.tolist()):
            if self.kind == "tags":
                for name, flag in zip(self.names, self.values[row], strict=True):
                    if flag != UNKNOWN:
                        (shown if flag else absent)[name].append(image)
            elif name := self.text(row):
                shown[name].append(image)
        order = self.names if self.kind != "numbers" else list(shown)
        shown = {name: shown[name] for name in order if name in shown}
        absent = {name: absent[name] for name in order if name in absent}
        return shown, absent

    def class_of_each(self) -> list[str | None]:
        return [None if label == UNKNOWN else self.names[label] for label in self.values]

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


def columns_of(labels: Labels, asked: Sequence[str] = ()) -> list[str] | None:
    """Returns each tag's column if all are named "column: value", and otherwise None."""
    if labels.kind != "tags" or not all(BETWEEN in name for name in labels.names):
        return None
    # A heading or a value may have a colon too. Headings that were `asked` for settle that.
    named = [_heading(name, asked) for name in labels.names]
    for columns in (named, [name.rpartition(BETWEEN)[0] for name in labels.names]):
        masks = (np.array(columns) == column for column in set(columns))
        if all(_has_one_each(labels.values[:, mask]) for mask in masks):
            return columns
    return None


def _heading(name: str, asked: Sequence[str]) -> str:
    parts, keys = name.split(BETWEEN), set(map(name_key, asked))
    starts = (BETWEEN.join(parts[:count]) for count in range(len(parts) - 1, 0, -1))
    return next((start for start in starts if name_key(start) in keys), parts[0])


def _has_one_each(values: np.ndarray) -> bool:
    return bool(((values == 1).sum(axis=1) == (values != UNKNOWN).any(axis=1)).all())
