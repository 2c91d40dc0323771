"""The table of `--splits` and of `splits.csv`."""

import collections
from collections.abc import Collection
from pathlib import Path

import numpy as np

from input_pipelines.image_set import SOURCE, TEST, TRAIN, VALIDATION, ImageSet
from input_pipelines.splits import regrouped
from input_pipelines.tables.annotations import listed_images
from input_pipelines.tables.table import read_table, to_csv
from keras_attr.errors import InputError
from keras_attr.names import name_key

_SPELLINGS = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("validation", "valid", "val"), VALIDATION),
    **dict.fromkeys(("test", "testing"), TEST),
    "source": SOURCE,
    "": "",
}


def apply_split_table(
    images: ImageSet, path: Path, unreadable: Collection[str] = (), allow_missing: bool = False
) -> ImageSet:
    """Keeps the images that the table lists. Those with a blank split are left to be dealt."""
    table = read_table(path, "image")
    column, group = table.require("split"), table.find("group")
    splits = [_SPELLINGS.get(name_key(text)) for text in table.columns[column]]
    if None in splits:
        row = splits.index(None)
        text = table.columns[column][row]
        raise InputError(f"{table.where(row, column)}: {text!r} is not train, validation or test.")
    images, listed = listed_images(images, table, unreadable, allow_missing)
    groups = table.columns[group] if group else [""] * len(splits)

    first: dict[tuple[str, str], int] = {}
    for at, content in zip(listed, images.digests, strict=True):
        # A published data set's own duplicates are part of its protocol.
        digest = content if images.is_folder else ""
        for tie, key in (("is in one group with", groups[at]), ("is the same file as", digest)):
            if (
                key
                and splits[at]
                and splits[other := first.setdefault((tie, key), at)] != splits[at]
            ):
                raise InputError(
                    f"{table.where(at)}: the splits overlap. {table.keys[at]!r} ({splits[at]}) "
                    f"{tie} {table.keys[other]!r} ({splits[other]})."
                )
    images = images.with_splits(np.array(splits, object)[listed])
    return regrouped(images, [groups[at] for at in listed])


def format_split_table(images: ImageSet) -> str:
    members = collections.defaultdict(list)
    for group, split in zip(images.groups, images.splits, strict=True):
        members[group].append(split)
    # A group that a published split cuts is left out, so that the table can be read back.
    whole = {group for group, splits in members.items() if len(splits) > 1 == len(set(splits))}
    rows = zip(images.images, images.splits, images.groups, strict=True)
    body = sorted((name, split, group if group in whole else "") for name, split, group in rows)
    return to_csv([("image", "split", "group"), *body])
