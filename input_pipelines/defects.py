"""Tells a folder's good images from its defective ones, and finds the latter's masks."""

import dataclasses
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from input_pipelines.folders import FolderIndex
from input_pipelines.image_set import TEST, TRAIN, ImageSet
from keras_attr.core.labels import UNKNOWN
from keras_attr.errors import InputError, first_few
from keras_attr.kinds.defects.head import DEFECT, GOOD
from keras_attr.names import name_key

_FAULT = r"(defect\w*|anomal\w*|fault\w*|damage\w*|flaw\w*)"
_GOOD = re.compile(
    rf"\b(good|ok|okay|normal|nominal|pass|passed|accepted|intact|free)\b"
    rf"|\b(no|non|not|un) ?{_FAULT}|\bfalse (alarm|positive)s?\b"
)
_NEGATED = re.compile(r"\b(no|non|not) (good|ok|okay|normal)\b")
_DEFECTIVE = re.compile(rf"\b({_FAULT}|bad|ng|nok|abnormal|fail\w*|reject\w*|broken)\b")


def is_good_name(name: str) -> bool:
    return bool(_GOOD.search(_words(name))) and not _NEGATED.search(_words(name))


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
    if len(trained) > 1 or any(_DEFECTIVE.search(_words(name)) for name in trained):
        raise InputError(
            f"{images.name}: which of {first_few(images.classes)} holds the good images? Name "
            "their folder good or ok, or give that folder alone."
        )
    return trained


def as_good_or_defect(images: ImageSet, good: Collection[str] = ()) -> ImageSet:
    """With just those two classes. Where no image has a class, their folder's name decides.

    They are good unless it names a defect. No test image is taken as either.
    """
    keys = set(map(name_key, good))
    is_defect = [not (name_key(name) in keys or is_good_name(name)) for name in images.classes]
    is_bad_folder = bool(_DEFECTIVE.search(_words(images.name))) and not is_good_name(images.name)
    labels = np.array([*is_defect, is_bad_folder], int)[images.labels]
    has_classes = (images.labels != UNKNOWN)[images.splits != TEST].any()
    unlabelled = (images.labels == UNKNOWN) & (has_classes | (images.splits == TEST))
    images = dataclasses.replace(images, classes=(GOOD, DEFECT), labels=labels)
    return images.without(unlabelled, "in no folder of good or of defective images")


def require_named_good(images: ImageSet, good: Collection[str]) -> None:
    """For a lesson, where loose images may as well be the defects that a model has missed."""
    is_named = is_good_name(images.name) or name_key(images.name) in map(name_key, good)
    if (images.labels == UNKNOWN).all() and not is_named:
        raise InputError(
            f"Nothing says that the images of {images.name} are good, so nothing was taught. If "
            "they are, put them in a folder named good. Defective images are for `evaluate`."
        )


def masks_of(folder: Path, image_names: Collection[str]) -> dict[str, Path]:
    """By image, in MVTec's layout: `test/crack/1.png` has `ground_truth/crack/1_mask.png`."""
    found = {
        (path.parent.name, path.stem.removesuffix("_mask")): path
        for path in folder.glob("**/ground_truth/*/*")
    }
    keys = {name: (Path(name).parent.name, Path(name).stem) for name in image_names}
    return {name: found[key] for name, key in keys.items() if key in found}


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", name.casefold()))
