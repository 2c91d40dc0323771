"""Tells a table of several label columns, each with one value an image, from one of tags."""

import dataclasses
from collections.abc import Collection, Sequence

import numpy as np

from input_pipelines.image_set import ImageSet
from keras_attr.core.labels import BETWEEN, UNKNOWN, Labels, columns_of
from keras_attr.errors import InputError, first_few
from keras_attr.names import name_key


def has_columns(labels: Labels) -> bool:
    """Whether the table has a column of words, and any other columns hold yes or no."""
    is_worded = labels.kind == "tags" and any(BETWEEN in name for name in labels.names)
    return is_worded and columns_of(_with_yes_and_no(labels)) is not None


def by_column(images: ImageSet, asked: Sequence[str] = (), known: Collection[str] = ()) -> ImageSet:
    """Returns the images with a tag for each value of each column.

    A lone column gives its values bare, so they take the name that it was `asked` for by, or else
    that of the one `known` tag which has that value.
    """
    assert images.attributes is not None
    labels = Labels(images.attribute_names, images.attributes)
    if len(asked) == 1 and name_key(labels.names[0]) != name_key(asked[0]):
        labels = Labels(tuple(f"{asked[0]}{BETWEEN}{name}" for name in labels.names), labels.values)
    labels = _with_yes_and_no(
        Labels(tuple(_in_full(n, known) for n in labels.names), labels.values)
    )
    if columns_of(labels, asked) is None:
        raise InputError(
            f"{images.name} gives an image several values of one column, among "
            f"{first_few(labels.names)}. --task tags learns those as tags."
        )
    return dataclasses.replace(images, attribute_names=labels.names, attributes=labels.values)


def _in_full(name: str, known: Collection[str]) -> str:
    matches = [tag for tag in known if name_key(tag).endswith(BETWEEN + name_key(name))]
    return matches[0] if len(matches) == 1 and BETWEEN not in name else name


def _with_yes_and_no(labels: Labels) -> Labels:
    names, columns = list[str](), list[np.ndarray]()
    for name, flags in zip(labels.names, labels.values.T, strict=True):
        is_flag = BETWEEN not in name
        names += [f"{name}{BETWEEN}no", f"{name}{BETWEEN}yes"] if is_flag else [name]
        columns += [np.where(flags == UNKNOWN, UNKNOWN, 1 - flags), flags] if is_flag else [flags]
    return Labels(tuple(names), np.column_stack(columns).astype(np.int8))
