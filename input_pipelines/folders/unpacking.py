"""Lists a data set's images, with those in archives, parquet files and clips, and without masks."""

import dataclasses
import logging
import posixpath
from collections.abc import Collection, Set
from pathlib import Path

from input_pipelines.folders.layout import folders_above
from input_pipelines.image_files import (
    OTHER_PICTURES,
    Listing,
    as_text,
    is_archive,
    is_clip,
    is_parquet,
    is_samples,
    list_folder,
    unpacked_name,
    without_live_photographs,
)
from input_pipelines.image_set import Omission
from input_pipelines.masks.painted import is_painted
from input_pipelines.masks.pairing import find_masks, stray_masks
from input_pipelines.packed import clips, parquet
from input_pipelines.packed.files import archive_at, container_of
from keras_attr.errors import InputError, first_few
from keras_attr.names import counted
from keras_attr.preprocessing.files import SUFFIXES

_LOG = logging.getLogger(__name__)


def is_data_set(path: Path) -> bool:
    return path.is_dir() or (_holds_files(path.name) and path.is_file())


def is_packed(name: str) -> bool:
    """Whether an image of this name is a box, or lies in an archive or a parquet file."""
    return "#xywh=" in name or any(map(_holds_files, container_of(name).split("/")))


def lacks_images(folder: Path) -> bool:
    """Whether it is a folder with nothing that is, or may hold, an image."""
    if not folder.is_dir():
        return False
    listing = list_folder(folder)
    holders = (path for path in listing.other_files if _holds_files(path) or is_clip(path))
    return not (listing.images or any(holders))


def answers_file(given: Path) -> Path:
    """Returns the file that `label` writes. For an archive, it lies beside the archive."""
    return given.with_name(f"{given.name}.labels.csv") if given.is_file() else given / "labels.csv"


def root_of_names(given: Path) -> Path:
    """Returns the folder that the images' names are relative to."""
    return given.parent if is_parquet(given.name) and given.is_file() else given


def contents_of(given: Path, wants_masks: bool = False) -> tuple[Path, Listing, dict[str, str]]:
    """Returns the root folder, its listing and each mask's image. Clips are listed as images."""
    if not is_data_set(given):
        raise InputError(f"{given} is not a folder, an archive or a parquet file.")
    folder, listing = root_of_names(given), Listing(sub_folders={"": []})
    if given.is_dir():
        listing = list_folder(given)
    elif is_archive(given.name):
        _add_archive(listing, given, "")
    else:
        listing.other_files = [given.name]
    listing = _with_painted_apart(listing)
    _open_archives(folder, listing)
    masks = find_masks(folder, listing.images, by_name_alone=wants_masks)
    strays = set(stray_masks(listing.images, masks))
    listing = _without(listing, masks, "a mask of another image")
    listing = _without(listing, strays, "a mask without an image")
    _add_parquet_images(folder, listing)
    listing = _with_clips(listing)
    if not listing.images:
        reasons = (f" Left out, {why}: {first_few(names)}." for why, names, _ in listing.left_out)
        raise InputError(f"{given} holds no images.{''.join(reasons)}")
    return folder, listing, masks


def _with_painted_apart(listing: Listing) -> Listing:
    painted = list(filter(is_painted, listing.images))
    others = [path for path in listing.other_files if not is_painted(path)]
    sub_folders = {
        parent: [child for child in children if not is_painted(child)]
        for parent, children in listing.sub_folders.items()
        if not is_painted(parent)
    }
    images = [path for path in listing.images if not is_painted(path)]
    return Listing(images, others, sub_folders, listing.left_out, painted)


def _holds_files(name: str) -> bool:
    return is_archive(name) or is_parquet(name)


def _open_archives(folder: Path, listing: Listing) -> None:
    """Lists what archives hold, unless they lie beside images, as a download often does."""
    opened, passed_over = [], []
    while archives := set(filter(is_archive, listing.other_files)):
        filled = folders_above([*listing.images, *filter(is_clip, listing.other_files)])
        listing.other_files = [path for path in listing.other_files if path not in archives]
        for path in sorted(archives):
            if posixpath.dirname(path) in filled and not _is_new_class(folder, path, filled):
                passed_over.append(as_text(path))
            else:
                _add_archive(listing, folder, path)
                opened.append(as_text(path))
    if opened:
        _LOG.info("%s: read in place, each as a folder: %s.", folder, first_few(opened, 3))
    if passed_over:
        listing.left_out.append(Omission("an archive beside unpacked images", tuple(passed_over)))


def _is_new_class(folder: Path, path: str, filled: Set[str]) -> bool:
    """Whether the archive is a Teachable Machine class that has no folder yet."""
    if not is_samples(path) or not filled.isdisjoint({path[:-4], unpacked_name(path)}):
        return False
    names = archive_at(folder / path).names
    return all("/" not in name and posixpath.splitext(name)[1] in SUFFIXES for name in names)


def _add_archive(listing: Listing, folder: Path, subdir: str) -> None:
    archive, unreadable = archive_at(folder / subdir), list[str]()
    paths = [posixpath.join(subdir, name) for name in archive.names]
    for sub_folder in sorted(folders_above(paths) - listing.sub_folders.keys()):
        listing.sub_folders[sub_folder] = []
        listing.sub_folders[posixpath.dirname(sub_folder)].append(sub_folder)
    for path in paths:
        suffix = posixpath.splitext(path)[1].lower()
        if suffix in SUFFIXES:
            listing.images.append(path)
        else:
            (unreadable if suffix in OTHER_PICTURES else listing.other_files).append(path)
    omissions = (
        Omission("in a format that cannot be read", tuple(map(as_text, unreadable)), missing=True),
        Omission("a link in an archive", tuple(map(as_text, archive.links))),
        Omission("its path leads out of the archive", tuple(map(as_text, archive.outside))),
    )
    listing.left_out += [omission for omission in omissions if omission.names]


def _add_parquet_images(folder: Path, listing: Listing) -> None:
    files = list(filter(is_parquet, listing.other_files))
    inside = [image for path in files for image in parquet.images_in(folder, path)]
    # A few pictures beside them illustrate a README. As many were unpacked from them.
    if len(inside) > len(listing.images):
        if beside := tuple(map(as_text, listing.images)):
            listing.left_out.append(Omission("beside parquet files of images", beside))
        listing.images, found = inside, counted(len(inside), "image")
        _LOG.info("%s: %s inside %s.", folder, found, first_few(map(as_text, files), 3))


def _with_clips(listing: Listing) -> Listing:
    found = without_live_photographs([*listing.images, *listing.other_files])
    if not found:
        return listing
    others = sorted(set(listing.other_files) - set(found))
    if clips.can_read_clips():
        return dataclasses.replace(listing, images=[*listing.images, *found], other_files=others)
    lacking = Omission(clips.NEEDS_EXTRA, tuple(map(as_text, found)), missing=True)
    return dataclasses.replace(listing, other_files=others, left_out=[*listing.left_out, lacking])


def _without(listing: Listing, masks: Collection[str], reason: str) -> Listing:
    """Returns the listing without segmentation masks or their folders."""
    if not masks:
        return listing
    images = [path for path in listing.images if path not in masks]
    emptied = folders_above(listing.images) - folders_above(images)
    sub_folders = {
        parent: [child for child in children if child not in emptied]
        for parent, children in listing.sub_folders.items()
    }
    names = sorted(map(as_text, masks))
    left_out = [*listing.left_out, Omission(reason, tuple(names))]
    listing = dataclasses.replace(listing, images=images, sub_folders=sub_folders)
    return dataclasses.replace(listing, left_out=left_out)
