"""Finds the pictures that are masks of other images."""

import collections
import posixpath
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from input_pipelines.packed.files import read_file
from keras_attr.preprocessing.files import open_picture

_WORD = r"(?:masks?|seg|segmentations?|gt|ground[ _-]?truths?|labels?|annotations?|trimaps?)"
_SUFFIX = re.compile(rf"(.+?)[ _.-]*{_WORD}(?:[ _.-]?\d+)?")
_PREFIX = re.compile(rf"{_WORD}[ _.-]*(.+)")
_FOLDER = re.compile(rf"(?<![^/ _-]){_WORD}(?:class|object)?(?![^/ _-])")
# img_7.jpg has the mask mask_7.png, and 7_sat.jpg has 7_mask.png.
_IMAGE_WORD = re.compile(r"^(?:image|img)[ _.-]*|[ _.-]+(?:image|img|sat|rgb|raw)$")
_SAMPLED_MASKS = 5
_SIDE = 64
_MOST_COLOURS, _FLAT_SHARE = 12, 0.85


def find_masks(folder: Path, paths: Sequence[str], by_name_alone: bool = False) -> dict[str, str]:
    """Returns each mask's image.

    A name alone proves little: `ann_mask.jpg` may show Ann in a mask. So a mask is named as one,
    belongs to another image, and is made of a few flat colours.
    """
    masks, doubtful = dict[str, str](), dict[str, str]()
    for (_, is_beside), pairs in _families(paths).items():
        sample = pairs[:: max(len(pairs) // _SAMPLED_MASKS, 1)][:_SAMPLED_MASKS]
        # Drawings are flat too, so a weaker sign counts only beside a picture that is not.
        votes = [
            _mirrors(mask, image)
            or (_is_flat(folder / mask) and (is_beside or not _is_flat(folder / image)))
            for mask, image in sample
        ]
        if 2 * sum(votes) > len(votes):
            masks |= dict(pairs)
        else:
            doubtful |= dict(pairs)
    return masks or (doubtful if by_name_alone else {})


def stray_masks(paths: Sequence[str], masks: Mapping[str, str]) -> list[str]:
    """Finds the pictures without an image in a folder of masks, which would pass for a class."""
    paired, total = (collections.Counter(map(posixpath.dirname, of)) for of in (masks, paths))
    subdirs = {s for s in paired if is_masks_folder(s) and 2 * paired[s] >= total[s]}
    subdirs -= set(map(posixpath.dirname, masks.values()))
    return [path for path in paths if posixpath.dirname(path) in subdirs and path not in masks]


def is_masks_folder(name: str) -> bool:
    return bool(_FOLDER.search(name.lower()))


def _mirrors(mask: str, image: str) -> bool:
    """Whether their folders differ only in that one says masks where the other says images."""
    subdir = f"/{posixpath.dirname(mask).lower()}/"
    return (
        subdir.replace("/masks/", "/images/") == f"/{posixpath.dirname(image).lower()}/" != subdir
    )


def _families(paths: Sequence[str]) -> dict[tuple[str, bool], list[tuple[str, str]]]:
    """Pairs possible masks with their images, by folder and by whether they lie together."""
    parts = {path: posixpath.split(posixpath.splitext(path)[0].lower()) for path in paths}
    words = {subdir: len(_FOLDER.findall(subdir)) for subdir, _ in parts.values()}
    # A folder above them all, such as road_segmentation, marks none.
    fewest = min(words.values(), default=0)
    in_masks = {subdir for subdir in words if words[subdir] > fewest}
    # Of two files of one name, the PNG comes first and is overwritten.
    png_first = sorted(paths, key=lambda path: not path.lower().endswith(".png"))
    named = {parts[path]: path for path in png_first}
    beside = {(at, _IMAGE_WORD.sub("", stem)): path for (at, stem), path in named.items()} | named
    anywhere: dict[str, list[str]] = collections.defaultdict(list)
    for (subdir, stem), path in beside.items():
        anywhere[stem] += [] if subdir in in_masks else [path]
    families = collections.defaultdict(list)
    for path, (subdir, stem) in parts.items():
        marked = _SUFFIX.fullmatch(stem) or _PREFIX.fullmatch(stem)
        bare = marked[1] if marked else stem
        namesakes = anywhere[stem] or anywhere[bare] if subdir in in_masks else []
        if marked and (subdir, bare) in beside and not namesakes:
            families[subdir, True].append((path, beside[subdir, bare]))
        elif namesakes:
            families[subdir, False].append((path, _nearest(path, namesakes)))
        elif named[subdir, stem] != path and path.lower().endswith(".png"):
            families[subdir, False].append((path, named[subdir, stem]))
    return families


def _nearest(mask: str, images: Sequence[str]) -> str:
    """Each split may have an image of the mask's name."""

    def words(path: str) -> set[str]:
        subdir = posixpath.dirname(path).lower()
        return {*subdir.split("/"), *re.split(r"[/ _-]", subdir)}

    own = words(mask)
    return max(images, key=lambda image: (len(own & words(image)), -len(words(image))))


def _is_flat(path: Path) -> bool:
    try:
        picture = open_picture(read_file(path))
    except (OSError, ValueError):
        return False
    size = (min(picture.width, _SIDE), min(picture.height, _SIDE))
    pixels = np.asarray(picture.resize(size, Image.Resampling.NEAREST)).reshape(-1, 3)
    counts = np.sort(np.unique(pixels, axis=0, return_counts=True)[1])[::-1]
    return counts[: min(_MOST_COLOURS, len(pixels) // 8)].sum() >= _FLAT_SHARE * len(pixels)
