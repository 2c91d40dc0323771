"""Tells split folders from class folders, by their names and by how they nest."""

import dataclasses
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from input_pipelines.image_files import Listing
from input_pipelines.image_set import TRAIN
from input_pipelines.packed.archives import is_archive, unpacked_name
from input_pipelines.splits import SPELLINGS
from keras_attr.errors import InputError

_SPLIT_NAME = re.compile(
    rf"(?:(.*?)[\s_.-])?({'|'.join(sorted(SPELLINGS, key=len, reverse=True))})[\s_.-]?(.*)"
)
# "train_images" is a split, and "train station" a class.
_FILLERS = {"", "images", "image", "imgs", "img", "set", "data", "dataset", "split", "labels"}
# Where CVAT, Roboflow and people put the images that nobody has labelled.
_NO_LABEL = re.compile(r"_*(no[\s_-]?labels?|(un|not[\s_-]?)(labell?ed|annotated))_*")


@dataclasses.dataclass(frozen=True)
class Layout:
    """Folders are paths within the data set's own."""

    root: str  # Below any folder that merely wraps the split folders.
    splits: dict[str, str]  # Each split folder's split.
    classes: list[str]

    def folders_of(self, split: str) -> list[str]:
        return [folder for folder, own in self.splits.items() if own == split]


def find_layout(folder: Path, listing: Listing, prefer_classes: bool = False) -> Layout:
    """With `prefer_classes`, a folder named `train` is a class wherever it could be one."""
    tree, root = _Tree(listing), ""
    while True:
        splits = _split_folders(folder, tree, root, prefer_classes)
        classes = [one for split in splits for one in tree.class_folders(split)]
        if classes or (len(splits) > 1 and not prefer_classes):
            return Layout(root, splits, classes)
        inner = tree.filled_children(root)
        if len(inner) != 1 or root in tree.with_own_images:
            break
        root = inner[0]
    classes = tree.class_folders("")
    # cat/train, cat/test, dog/train, dog/test
    inside = [child for one in classes for child in tree.filled_children(one)]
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
    """An archive counts as the folder that it unpacks to."""
    return unpacked_name(posixpath.basename(path))


def parents(path: str) -> Iterator[str]:
    """The nearest first, and "" last."""
    while path:
        path = path.rpartition("/")[0]
        yield path


def folders_above(paths: Iterable[str]) -> set[str]:
    homes = {posixpath.dirname(path) for path in paths}
    return {above for home in homes for above in (home, *parents(home))}


def home_of(path: str, folders: Iterable[str]) -> str | None:
    return next((parent for parent in parents(path) if parent in folders), None)


class _Tree:
    def __init__(self, listing: Listing):
        self.children = listing.sub_folders
        self.with_own_images = {posixpath.dirname(path) for path in listing.images}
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
    return any(_NO_LABEL.fullmatch(folder_name(home).casefold()) for home in parents(path))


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
        holds_classes = len(tree.filled_children(path)) > 1 and path not in tree.with_own_images
        if split == TRAIN and holds_classes and len(others) <= 2 and not prefer_classes:
            raise InputError(
                f"Is {folder / path} the training split, or a class beside {others[0]}? If it is "
                "the split, give it as the data set, or name the other folder test or validation. "
                "If it is a class, add --labels-from-folders."
            )
    return {}
