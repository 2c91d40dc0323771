"""Gives photographs the masks that were painted in the workbench, in place of any others."""

import dataclasses

import numpy as np

from input_pipelines.folders.from_shapes import check_class_count, with_regions
from input_pipelines.folders.index import FolderIndex
from input_pipelines.image_files import Listing, as_text
from input_pipelines.image_set import Omission
from input_pipelines.masks.painted import PAINTED_MASKS, Owners, PaintedFile, painted_classes
from keras_attr.core.labels import Labels
from keras_attr.names import name_key
from keras_attr.regions import BACKGROUND, Regions


def with_workbench_masks(index: FolderIndex, listing: Listing) -> FolderIndex:
    """`index` has the folder's other masks, if there are any."""
    own = painted_classes(index.folder)
    by_row, others = dict[int, Regions](), list[str]()
    if index.labels.kind == "masks":
        others = list(index.labels.names)
        rows = np.flatnonzero(index.labels.known).tolist()
        by_row = {row: index.labels.regions_of(row) for row in rows}
    # The classes keep the order of their lists, so that `predict` numbers them as the files do.
    in_order = dict[str, str]()
    for name in (BACKGROUND, *own, *others):
        in_order.setdefault(name_key(name), name)
    classes = Labels.of_classes([*others, *own], list(in_order.values()))
    check_class_count(index, len(classes.names))
    of_others, of_own = np.split(classes.values, [len(others)])
    by_row = {row: mask.renumbered(of_others) for row, mask in by_row.items()}
    row_of = {name: row for row, name in enumerate(index.names)}
    owners, strays = Owners(row_of), []
    for path in listing.painted:
        file = PaintedFile.read(index.folder / path, len(own))
        if image := owners.of(path, file):
            by_row[row_of[image]] = file.mask.renumbered(of_own)
        else:
            strays.append(as_text(path))
    index = dataclasses.replace(
        index,
        origin=f"{index.origin} and {PAINTED_MASKS}" if others else PAINTED_MASKS,
        why_unlabelled="it has no mask",
        left_out=(*index.left_out, Omission("a mask without an image", tuple(strays))),
        has_class_folders=False,
    )
    return with_regions(index, by_row, classes.names)
