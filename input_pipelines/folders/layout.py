"""Tells the folders of splits, of classes and of takes apart, by their names and their nesting.

A take holds the images of one thing, such as a clip's frames.
"""

import collections
import dataclasses
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from input_pipelines.grouping import FILMS, PEOPLE, THINGS, Grouping, words_of
from input_pipelines.image_files import Listing, as_text, is_archive, unpacked_name
from input_pipelines.image_set import TRAIN
from input_pipelines.splits import SPELLINGS
from keras_attr.errors import InputError

_SPLIT_NAME = re.compile(
    rf"(?:(.*?)[\s_.-])?({'|'.join(sorted(SPELLINGS, key=len, reverse=True))})[\s_.-]?(.*)"
)
# "train_images" is a split, and "train station" a class.
_FILLERS = {"", "images", "image", "imgs", "img", "set", "data", "dataset", "split", "labels"}
# Where CVAT, Roboflow and people put the images that nobody has labelled.
_NO_LABEL = re.compile(r"_*(no[\s_-]?labels?|(un|not[\s_-]?)(labell?ed|annotated))_*")

_NUMBERED = re.compile(rf"(?:^| )({'|'.join(PEOPLE + FILMS + THINGS)})(?: id| no| [a-z])? \d")
_FILM_FILE = re.compile(r"[._](mp4|mov|avi|mkv|webm)$", re.IGNORECASE)
_FRAME = re.compile(r"(?:^|[\W_])frame[\W_]?\d", re.IGNORECASE)
_WRAPPERS = {"images", "image", "imgs", "img", "photos", "frames", "data"}


@dataclasses.dataclass(frozen=True)
class Layout:
    """The folders of a data set's splits and classes, as paths relative to it."""

    root: str  # Below any folder that merely wraps the split folders.
    splits: dict[str, str]  # Each split folder's split.
    classes: list[str]

    def folders_of(self, split: str) -> list[str]:
        return [folder for folder, its_split in self.splits.items() if its_split == split]


def find_layout(folder: Path, listing: Listing, prefer_classes: bool = False) -> Layout:
    """Finds the split and class folders. `prefer_classes` reads `train` as a class if it can."""
    tree, root = _Tree(listing), ""
    while True:
        splits = _split_folders(folder, tree, root, prefer_classes)
        classes = [child for split in splits for child in tree.class_folders(split)]
        if classes or (len(splits) > 1 and not prefer_classes):
            return Layout(root, splits, classes)
        inner = tree.filled_children(root)
        if len(inner) != 1 or root in tree.with_direct_images:
            break
        root = inner[0]
    classes = tree.class_folders("")
    # cat/train, cat/test, dog/train, dog/test
    inside = [child for parent in classes for child in tree.filled_children(parent)]
    splits = splits_named(inside)
    if len(splits) == len(inside) and len(set(splits.values())) > 1:
        return Layout("", splits, classes)
    return Layout("", {}, classes)


def splits_named(paths: Iterable[str]) -> dict[str, str]:
    """The split of each path that is named after one: `Val`, `test_set`, `seg_train`."""
    found = {}
    for path in paths:
        if match := _SPLIT_NAME.fullmatch(folder_name(path).casefold()):
            found[path] = SPELLINGS[match[2]], (match[1] or "", match[3])
    return {
        path: split
        for path, (split, rest) in found.items()
        # Any other word counts where two splits share it.
        if set(rest) <= _FILLERS or any(r == rest and s != split for s, r in set(found.values()))
    }


def folder_name(path: str) -> str:
    """Returns the last part of the path. An archive is named as its unpacked folder."""
    return unpacked_name(posixpath.basename(path))


def parents(path: str) -> Iterator[str]:
    """Yields the folders above the path, from the nearest to the root, which is ""."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def folders_above(paths: Iterable[str]) -> set[str]:
    subdirs = {posixpath.dirname(path) for path in paths}
    return {above for subdir in subdirs for above in (subdir, *parents(subdir))}


def parent_among(path: str, folders: Iterable[str]) -> str | None:
    return next((parent for parent in parents(path) if parent in folders), None)


class _Tree:
    def __init__(self, listing: Listing):
        self.children = listing.sub_folders
        self.with_direct_images = {posixpath.dirname(path) for path in listing.images}
        self.filled = folders_above(listing.images)

    def filled_children(self, folder: str) -> list[str]:
        return [child for child in self.children[folder] if child in self.filled]

    def class_folders(self, folder: str) -> list[str]:
        """The sub-folders of `folder/images` if that holds the classes, or else of `folder`."""
        direct = self.children[folder]
        nested = next((p for p in direct if folder_name(p).lower() == "images"), None)
        if len(direct) == 1 and is_archive(direct[0]) and self.children[direct[0]]:
            return self.class_folders(direct[0])
        if nested and (self.children[nested] or set(self.filled_children(folder)) <= {nested}):
            direct = self.children[nested]
        return _without_unlabelled(direct)


def is_unlabelled(path: str) -> bool:
    """Whether it lies in a folder such as `unlabelled`."""
    return any(_NO_LABEL.fullmatch(folder_name(subdir).casefold()) for subdir in parents(path))


def _without_unlabelled(folders: list[str]) -> list[str]:
    names = {path: folder_name(path).casefold() for path in folders}
    others = [path for path in folders if not _NO_LABEL.fullmatch(names[path])]
    # Beside torn_label, no_label is a kind of bottle.
    return folders if any("label" in names[path] for path in others) else others


def _split_folders(folder: Path, tree: _Tree, root: str, prefer_classes: bool) -> dict[str, str]:
    splits = splits_named(tree.children[root])
    others = [child for child in tree.filled_children(root) if child not in splits]
    others = _without_unlabelled(others)
    if not others or len(set(splits.values())) > 1:
        return splits if tree.filled & set(splits) else {}
    # One split's name among other folders: a train is also a vehicle.
    for path, split in splits.items():
        holds_classes = len(tree.filled_children(path)) > 1 and path not in tree.with_direct_images
        if split == TRAIN and holds_classes and len(others) <= 2 and not prefer_classes:
            raise InputError(
                f"Is {folder / path} the training split, or a class beside {others[0]}? If it is "
                "the split, give it as the data set, or name the other folder test or validation. "
                "If it is a class, add --labels-from-folders."
            )
    return {}


def takes_in(paths: list[str], layout: Layout, has_class_folders: bool) -> list[Grouping]:
    """Returns two groupings: a sure one of takes, and a doubtful one of other sub-folders."""
    fixed = {layout.root, *parents(layout.root), *layout.splits}
    fixed |= set(layout.classes) if has_class_folders else set()
    folders = [posixpath.dirname(path) for path in paths]
    with_stills = {f for f, path in zip(folders, paths, strict=True) if not _is_frame(path)}
    films = set(folders) - with_stills
    siblings = collections.Counter(map(_parent, films))
    takes, others = {}, {}
    for folder in set(folders):
        below = [
            ancestor
            for ancestor in reversed([folder, *parents(folder)])
            if ancestor not in fixed and posixpath.basename(ancestor).lower() not in _WRAPPERS
        ]
        if has_class_folders:
            below = [ancestor for ancestor in below if parent_among(ancestor, layout.classes)]
        # A lone folder of frames is merely where the images are kept.
        of_frames = below[-1:] if folder in films and siblings[_parent(folder)] > 1 else []
        takes[folder] = next(iter([*filter(None, map(_take, below)), *of_frames]), "")
        others[folder] = below[0] if below else ""
    return [_grouping(takes, folders, sure=True), _grouping(others, folders, sure=False)]


def _parent(folder: str) -> str:
    """Returns the parent folder, which is the same for clip_a/frames and clip_b/frames."""
    above, name = posixpath.split(folder)
    return posixpath.dirname(above) if name.lower() in _WRAPPERS else above


def _is_frame(path: str) -> bool:
    return bool(_FRAME.search(posixpath.basename(path)))


def _take(folder: str) -> str | None:
    name = posixpath.basename(folder)
    numbered = _NUMBERED.search(" ".join(words_of(name)))
    if numbered and numbered[1] in PEOPLE:
        return name.casefold()  # One person may show several classes, and each class has a take 1.
    return folder if numbered or _FILM_FILE.search(name) else None


def _grouping(key_of: dict[str, str], folders: list[str], sure: bool) -> Grouping:
    example = min(filter(None, key_of.values()), default="")
    keys = {folder: as_text(key) for folder, key in key_of.items()}
    origin = f"sub-folders such as {as_text(example)}"
    return Grouping(origin, np.array([keys[folder] for folder in folders], object), sure)
