"""Tells a folder's good images from its defective ones, and finds the latter's masks."""

import dataclasses
from collections.abc import Collection
from pathlib import Path

import numpy as np

from input_pipelines.folders import FolderIndex
from input_pipelines.image_set import TEST, TRAIN, ImageSet
from keras_attr.core.labels import UNKNOWN
from keras_attr.errors import InputError, first_few
from keras_attr.kinds.defects.head import DEFECT, GOOD
from keras_attr.kinds.defects.names import is_defect_name, is_good_name, label_for
from keras_attr.names import name_key
from keras_attr.preprocessing.files import open_picture
from keras_attr.regions import BACKGROUND, Mask, Regions

_BOX_SIDE = 512  # Boxes are painted into a mask of this size.


def shows_one_class(index: FolderIndex) -> str | None:
    """The name of the training images' only class, if that name says that they are good."""
    if index.labels.kind != "classes":
        return None
    training = np.flatnonzero(index.labelled & np.isin(index.splits, ("", TRAIN)))
    if len(classes := set(index.labels.values[training])) != 1:
        return None
    name = index.labels.names[classes.pop()]
    return name if is_good_name(name) else None


def good_classes(images: ImageSet) -> list[str]:
    """For a run: those that are named so, or else the training images' only class."""
    if named := [name for name in images.classes if is_good_name(name)]:
        return named
    trained = [images.classes[label] for label in images.classes_in(images.rows("", TRAIN))]
    if len(trained) > 1 or any(map(is_defect_name, trained)):
        raise InputError(
            f"{images.name}: which of {first_few(images.classes)} holds the good images? Name "
            "their folder good or ok, or give that folder alone."
        )
    return trained


def as_good_or_defect(images: ImageSet, good: Collection[str] = ()) -> ImageSet:
    images = by_kind_of_defect(images, good)
    return dataclasses.replace(images, classes=(GOOD, DEFECT), labels=images.labels.clip(max=1))


def by_kind_of_defect(images: ImageSet, good: Collection[str] = ()) -> ImageSet:
    """The first class is good, and the others are defects.

    Where no image has a class, they are good unless their folder names a defect. No test image is
    taken as either.
    """
    keys = set(map(name_key, good))
    names = [GOOD if name_key(name) in keys else label_for(name) for name in images.classes]
    if is_good_name(images.name) and GOOD not in names:  # Such as good/monday and good/tuesday.
        names = [name if is_defect_name(name) else GOOD for name in names]
    names.append(label_for(images.name) if is_defect_name(images.name) else GOOD)
    classes = tuple(dict.fromkeys([GOOD, *names]))
    labels = np.array(list(map(classes.index, names)))[images.labels]
    has_classes = (images.labels != UNKNOWN)[images.splits != TEST].any()
    unlabelled = (images.labels == UNKNOWN) & (has_classes | (images.splits == TEST))
    images = dataclasses.replace(images, classes=classes, labels=labels)
    return images.without(unlabelled, "not marked as good or defective")


def by_regions(images: ImageSet) -> ImageSet:
    """An image with a box or an outline shows a defect of that name, and any other is good."""
    assert images.regions is not None
    is_thing = [name_key(name) != BACKGROUND for name in images.classes]
    amounts = np.array([one.amounts(len(is_thing)) * is_thing for one in images.regions])
    labels = np.where(amounts.any(axis=1), 1 + amounts.argmax(axis=1), 0)
    masks = np.empty(len(images), object)
    masks[:] = [_marked(one, np.flatnonzero(is_thing)) for one in images.regions]
    return dataclasses.replace(
        images, classes=(GOOD, *images.classes), labels=labels, regions=masks
    )


def require_named(images: ImageSet, good: Collection[str]) -> None:
    """For a lesson, where loose images may be false alarms or missed defects."""
    is_named = is_good_name(images.name) or name_key(images.name) in map(name_key, good)
    if (images.labels == UNKNOWN).all() and not (is_named or is_defect_name(images.name)):
        raise InputError(
            f"Nothing says that the images of {images.name} are good or defective, so nothing was "
            "taught. Put good ones in a folder named good, and others in one named defects."
        )


def masks_of(folder: Path, images: ImageSet) -> dict[int, Mask]:
    """By row, where each defect lies.

    In MVTec's layout, `test/crack/1.png` has `ground_truth/crack/1_mask.png`.
    """
    rows = np.flatnonzero(images.labels > 0).tolist()
    if images.regions is not None:
        return {row: images.regions[row] for row in rows}
    found = {
        (path.parent.name, path.stem.removesuffix("_mask")): path
        for path in (folder.glob("**/ground_truth/*/*") if images.is_folder else ())
    }
    keys = {
        row: (Path(images.images[row]).parent.name, Path(images.images[row]).stem) for row in rows
    }
    return {row: _read(found[key]) for row, key in keys.items() if key in found}


def _read(path: Path) -> Mask:
    greys = np.asarray(open_picture(path).convert("L"))
    return Mask.of(greys > greys.max() // 2)


def _marked(regions: Regions, things: np.ndarray) -> Mask:
    if isinstance(regions, Mask):
        return Mask.of(np.isin(np.asarray(regions.picture()), things))
    marked = np.zeros((_BOX_SIDE, _BOX_SIDE), bool)
    for left, top, right, bottom in (regions.edges * (_BOX_SIDE - 1)).astype(int):
        marked[top : bottom + 1, left : right + 1] = True
    return Mask.of(marked)
