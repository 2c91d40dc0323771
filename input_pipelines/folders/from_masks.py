"""Gives each photograph the mask that its mask pictures show."""

import collections
import dataclasses
import posixpath
import re
from collections.abc import Mapping, Sequence

import numpy as np

from input_pipelines.boxes.formats import Annotated, Format
from input_pipelines.boxes.frame import Frame
from input_pipelines.folders.annotated import read_annotations
from input_pipelines.folders.from_shapes import (
    BLANK_MASK,
    check_class_count,
    frame_of,
    with_regions,
)
from input_pipelines.folders.index import FolderIndex
from input_pipelines.folders.orientation import View, each_photograph
from input_pipelines.image_files import Listing, as_text
from input_pipelines.masks.class_lists import class_lists
from input_pipelines.masks.legend import Legend, legend_of
from input_pipelines.masks.objects import number_objects, sampled
from input_pipelines.masks.pairing import is_masks_folder
from input_pipelines.masks.pictures import Picture, open_mask
from input_pipelines.masks.survey import Survey
from input_pipelines.packed.files import read_file
from keras_attr import parallel
from keras_attr.errors import InputError, first_line
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar
from keras_attr.regions import BACKGROUND, UNLABELLED, Mask, Regions

_SECOND_CHOICE = re.compile("object|instance|vis|colou?r|overlay|preview", re.IGNORECASE)
_LEAST_OBLONG = 1.1


def with_mask_pictures(index: FolderIndex, listing: Listing) -> FolderIndex:
    class_of = _classes_of_folders(index.masks)
    files = list(class_of) or _one_set(index.masks)
    entries = [Annotated(file, (index.masks[file],), []) for file in files]
    form = Format("mask", lambda *_: files, lambda *_: iter(entries), image_sets="Segmentation")
    found = read_annotations(index, listing, form, files)
    lists = class_lists(index.folder, listing)
    used = [*found.files, *(one.file for one in lists)]
    index = dataclasses.replace(found, origin="the masks", files=used).noted_in(index)
    index = dataclasses.replace(index, has_boxes=False, why_unlabelled="it has no mask")

    def has_objects(background: int) -> bool:
        return number_objects([_opened(index, file) for file in sampled(files)], background)

    survey = _surveyed(index, files)
    try:
        legend = legend_of(survey, lists[0] if lists and not class_of else None, has_objects)
    except InputError as error:
        raise InputError(f"{index.folder}: its masks, such as {files[0]}: {error}") from error
    names = legend.names
    if by_folder := bool(class_of) and names[:1] == [BACKGROUND] and len(names) == 2:
        names = [BACKGROUND, *sorted(set(class_of.values()))]
    check_class_count(index, len(names))

    def mask_of(row: int, view: View) -> Regions:
        if (frame := frame_of(index, row)) is None:
            return BLANK_MASK
        layers = []
        for entry in found.of_photograph[row]:
            layers.append(layer := _upright(index, entry, legend, frame, view))
            if by_folder:
                layer[layer == 1] = names.index(class_of[entry.file])
        return Mask.of(_merged(layers, has_background=names[:1] == [BACKGROUND]), frame.size)

    rows = sorted(found.of_photograph)
    masks = each_photograph(index, rows, mask_of, "masks")
    return with_regions(index, dict(zip(rows, masks, strict=True)), names)


def _classes_of_folders(masks: Mapping[str, str]) -> dict[str, str]:
    """Each mask's class, where they lie as masks/cat/1.png and masks/dog/1.png do."""
    class_of = {}
    for mask, image in masks.items():
        *above, name = ["", *mask.split("/")[:-1]]
        if not (above and is_masks_folder(above[-1])) or name in image.split("/"):
            return {}
        class_of[mask] = as_text(name)
    pairs = {(masks[mask], name) for mask, name in class_of.items()}
    return class_of if len(pairs) > len(set(masks.values())) else {}


def _one_set(masks: Mapping[str, str]) -> list[str]:
    """Of an image's masks in several folders, takes those of one: by class, not by object."""
    by_image = collections.defaultdict(list)
    for mask, image in masks.items():
        by_image[image].append(mask)
    files = []
    for own in by_image.values():
        subdirs = sorted(map(posixpath.dirname, own))
        best = min(subdirs, key=lambda s: (len(_SECOND_CHOICE.findall(s)), "mask" not in s.lower()))
        files += [mask for mask in own if posixpath.dirname(mask) == best]
    return sorted(files)


def _opened(index: FolderIndex, file: str) -> Picture:
    try:
        return open_mask(read_file(index.folder / file))
    except (OSError, ValueError, SyntaxError) as error:
        path = index.folder / file
        raise InputError(f"The mask {path} cannot be read: {first_line(error)}") from error


def _surveyed(index: FolderIndex, files: Sequence[str]) -> Survey:
    def survey_of(file: str) -> Survey:
        return Survey.of(_opened(index, file))

    survey = Survey()
    with progress_bar("colours", len(files), "mask", delay=SECONDS_UNSHOWN) as bar:
        for one in parallel.in_order(survey_of, files, parallel.worker_count()):
            survey.add(one)
            bar.update()
    return survey


def _upright(
    index: FolderIndex, entry: Annotated, legend: Legend, frame: Frame, view: View
) -> np.ndarray:
    picture = _opened(index, entry.file)
    numbers = legend.numbers(picture.values)
    if not picture.is_upright:
        size = numbers.shape[1], numbers.shape[0]
        numbers = view.frame_for(frame, entry._replace(size=size)).upright(numbers)
    # A mask of another size is stretched, but none was resized from wide to tall.
    ratios = numbers.shape[1] / numbers.shape[0], frame.size[0] / frame.size[1]
    if max(ratios) > _LEAST_OBLONG and min(ratios) < 1 / _LEAST_OBLONG:
        raise InputError(
            f"The mask {index.folder / entry.file} is {'wide' if ratios[0] > 1 else 'tall'}, and "
            f"its image {entry.names[0]} is not. Turn one of them so that they match."
        )
    return numbers


def _merged(layers: Sequence[np.ndarray], has_background: bool) -> np.ndarray:
    """Lays an image's masks over each other. The background covers only what has no label."""
    merged = layers[0]
    for layer in layers[1:]:
        layer = np.asarray(Mask.of(layer, (merged.shape[1], merged.shape[0])))
        is_marked = (layer != UNLABELLED) & ((layer != 0) | (not has_background))
        merged = np.where(is_marked | (merged == UNLABELLED), layer, merged)
    return merged
