"""Lists a data set with what its archives and parquet files hold, and with its clips."""

import dataclasses
import logging
import posixpath
from collections.abc import Set
from pathlib import Path

from input_pipelines.folders.layout import folders_above
from input_pipelines.folders.masks import without_masks
from input_pipelines.image_files import OTHER_PICTURES, Listing, as_text, list_folder
from input_pipelines.image_set import Omission
from input_pipelines.packed import clips, parquet
from input_pipelines.packed.archives import is_archive, is_samples, unpacked_name
from input_pipelines.packed.files import archive_at, whole_of
from keras_attr.errors import InputError, first_few
from keras_attr.names import counted
from keras_attr.preprocessing.files import SUFFIXES

_LOG = logging.getLogger(__name__)


def is_data_set(path: Path) -> bool:
    return path.is_dir() or (_holds_files(path.name) and path.is_file())


def is_packed(name: str) -> bool:
    """Whether an image of this name is a box, or lies in an archive or a parquet file."""
    return "#xywh=" in name or any(map(_holds_files, whole_of(name).split("/")))


def lacks_images(folder: Path) -> bool:
    """Whether it is a folder with nothing that is, or may hold, an image."""
    if not folder.is_dir():
        return False
    listing = list_folder(folder)
    holders = (path for path in listing.other_files if _holds_files(path) or clips.is_clip(path))
    return not (listing.images or any(holders))


def answers_file(given: Path) -> Path:
    """Where `label` writes. An archive is never written to, so its answers lie beside it."""
    return given.with_name(f"{given.name}.labels.csv") if given.is_file() else given / "labels.csv"


def home_of_names(given: Path) -> Path:
    """What its images' names lead from. Those in a parquet file start with the file's own."""
    return given.parent if parquet.is_parquet(given.name) and given.is_file() else given


def contents_of(given: Path) -> tuple[Path, Listing, list[str]]:
    """What the listing's paths lead from, the listing, and the masks. A clip is as an image."""
    if not is_data_set(given):
        raise InputError(f"{given} is not a folder, an archive or a parquet file.")
    folder, listing = home_of_names(given), Listing(sub_folders={"": []})
    if given.is_dir():
        listing = list_folder(given)
    elif is_archive(given.name):
        _add_archive(listing, given, "")
    else:
        listing.other_files = [given.name]
    _open_archives(folder, listing)
    listing, masks = without_masks(folder, listing)
    _add_parquet_images(folder, listing)
    listing = _with_clips(listing)
    if not listing.images:
        reasons = (f" Left out, {one.reason}: {first_few(one.names)}." for one in listing.left_out)
        raise InputError(f"{given} holds no images.{''.join(reasons)}")
    return folder, listing, masks


def _holds_files(name: str) -> bool:
    return is_archive(name) or parquet.is_parquet(name)


def _open_archives(folder: Path, listing: Listing) -> None:
    """An archive beside images is most often the download that they were unpacked from."""
    opened, passed_over = [], []
    while archives := set(filter(is_archive, listing.other_files)):
        filled = folders_above([*listing.images, *filter(clips.is_clip, listing.other_files)])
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
    """Teachable Machine's zip is one, beside the folders of other classes."""
    if not is_samples(path) or not filled.isdisjoint({path[:-4], unpacked_name(path)}):
        return False
    names = archive_at(folder / path).names
    return all("/" not in name and posixpath.splitext(name)[1] in SUFFIXES for name in names)


def _add_archive(listing: Listing, folder: Path, home: str) -> None:
    archive, unreadable = archive_at(folder / home), list[str]()
    paths = [posixpath.join(home, name) for name in archive.names]
    for one in sorted(folders_above(paths) - listing.sub_folders.keys()):
        listing.sub_folders[one] = []
        listing.sub_folders[posixpath.dirname(one)].append(one)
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
    listing.left_out += [one for one in omissions if one.names]


def _add_parquet_images(folder: Path, listing: Listing) -> None:
    files = list(filter(parquet.is_parquet, listing.other_files))
    inside = [image for path in files for image in parquet.images_in(folder, path)]
    # A few pictures beside them illustrate a README. As many were unpacked from them.
    if len(inside) > len(listing.images):
        if beside := tuple(map(as_text, listing.images)):
            listing.left_out.append(Omission("beside parquet files of images", beside))
        listing.images, found = inside, counted(len(inside), "image")
        _LOG.info("%s: %s inside %s.", folder, found, first_few(map(as_text, files), 3))


def _with_clips(listing: Listing) -> Listing:
    found = clips.without_live_photographs([*listing.images, *listing.other_files])
    if not found:
        return listing
    others = sorted(set(listing.other_files) - set(found))
    if clips.can_read_clips():
        return dataclasses.replace(listing, images=[*listing.images, *found], other_files=others)
    lacking = Omission(clips.NEEDS_EXTRA, tuple(map(as_text, found)), missing=True)
    return dataclasses.replace(listing, other_files=others, left_out=[*listing.left_out, lacking])
