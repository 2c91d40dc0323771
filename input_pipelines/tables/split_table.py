"""The table of `--splits` and of `splits.csv`."""

import collections
import dataclasses
import logging
from pathlib import Path

import numpy as np

from input_pipelines.image_set import SOURCE, TEST, ImageSet, Omission
from input_pipelines.splits import SPELLINGS, cut_groups, regrouped
from input_pipelines.tables.cells import read_groups
from input_pipelines.tables.image_names import ABSENT, ImageNames
from input_pipelines.tables.reading import read_table
from input_pipelines.tables.table import Table
from input_pipelines.tables.writing import to_csv
from keras_attr.errors import InputError, first_few
from keras_attr.label_cells import is_blank
from keras_attr.names import name_key

_LOG = logging.getLogger(__name__)


def apply_split_table(images: ImageSet, path: Path, allow_missing: bool = False) -> ImageSet:
    """Keeps the images that the table lists. Those with a blank split are left to be dealt."""
    # A row for an image that was left out already is no mistake.
    names = ImageNames([*images.images, *images.names_left_out()])
    table = read_table(path, "image", names.knows)
    splits = read_splits(table, table.require("split"))
    groups = read_groups(table, table.find("group"))
    rows = names.rows_of(table)
    absent = names.absent(table, rows, allow_missing)
    table.refuse_repeats(
        [table.keys[entry] if row == ABSENT else row for entry, row in enumerate(rows)]
    )
    listed = [int(entry) for entry in np.argsort(rows) if 0 <= rows[entry] < len(images)]
    if not listed:
        raise InputError(f"{path} lists none of the usable images of {images.name}.")
    unlisted = sorted(set(images.images) - {names.names[rows[entry]] for entry in listed})
    images = images.take(np.array(rows)[listed]).noting(
        Omission(f"no row in {path.name}", tuple(unlisted)),
        Omission(f"listed in {path.name}, but not found", tuple(absent), missing=True),
    )

    first: dict[tuple[str, str], int] = {}
    for entry, content in zip(listed, images.digests, strict=True):
        # A published data set's own duplicates are part of its protocol.
        digest = content if images.is_folder else ""
        for tie, key in (("is in one group with", groups[entry]), ("is the same file as", digest)):
            if (
                key
                and splits[entry]
                and splits[other := first.setdefault((tie, key), entry)] != splits[entry]
            ):
                raise InputError(
                    f"{table.where(entry)}: the splits overlap. {table.keys[entry]!r} "
                    f"({splits[entry]}) {tie} {table.keys[other]!r} ({splits[other]})."
                )
    images = images.with_splits(np.array(splits, object)[listed])
    images = dataclasses.replace(images, has_user_split=TEST in images.splits)
    if images.is_folder:
        warn_of_cut_groups(images, str(path))
    return regrouped(images, [groups[entry] for entry in listed])


def read_splits(table: Table, column: str) -> list[str]:
    """Each row's split, or "" for a blank."""
    splits = []
    for row, text in enumerate(table.columns[column]):
        split = "" if is_blank(text) else (SPELLINGS | {SOURCE: SOURCE}).get(name_key(text))
        if split is None:
            place = table.where(row, column)
            raise InputError(f"{place}: {text!r} is not train, validation or test.")
        splits.append(split)
    return splits


def warn_of_cut_groups(images: ImageSet, origin: str) -> None:
    if cut := cut_groups(images):
        _LOG.warning(
            "%s puts images of one burst or group into different splits, so the scores may "
            "flatter the model: %s.",
            *(origin, first_few((" and ".join(images.images[rows]) for rows in cut), 3)),
        )


def format_split_table(images: ImageSet) -> str:
    members = collections.defaultdict(list)
    for group, split in zip(images.groups, images.splits, strict=True):
        members[group].append(split)
    # A group that a published split cuts is left out, so that the table can be read back.
    whole = {group for group, splits in members.items() if len(splits) > 1 == len(set(splits))}
    rows = zip(images.images, images.splits, images.groups, strict=True)
    body = sorted((name, split, group if group in whole else "") for name, split, group in rows)
    return to_csv([("image", "split", "group"), *body])
