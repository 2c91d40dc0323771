"""Lists the images that a model is asked about: files, an archive's members, a clip's frames."""

import io
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from input_pipelines.image_files import is_archive, is_clip, list_folder, without_live_photographs
from input_pipelines.packed.clips import check_clip, stills_every
from input_pipelines.packed.files import read_file
from keras_attr.errors import InputError, first_few
from keras_attr.preprocessing.files import SUFFIXES, ImageLike

_LOG = logging.getLogger(__name__)

BATCH_BYTES = 64 * 2**20


class Source(NamedTuple):
    """An image or a clip, which lies in or is the path that was `given`."""

    path: Path
    given: Path
    is_packed: bool = False  # Only `read_file` can open it.
    is_clip: bool = False
    is_replaced: bool = False  # Another image was answered under this path before.


class Shot(NamedTuple):
    """One image to answer for."""

    name: str
    image: ImageLike
    source: Source | None = None  # A live frame has none.
    seconds: float | None = None  # Into its clip or stream.
    time: str | None = None  # When a live frame arrived.

    @classmethod
    def of_frame(cls, whole: object, seconds: float, picture: Image.Image, digits: int) -> "Shot":
        # Compressing a frame would take longer than a small model takes to answer.
        picture.save(buffer := io.BytesIO(), "PPM")
        name = f"{whole}#t={seconds:.{digits}f}"
        return cls(name, buffer.getvalue(), seconds=round(seconds, digits))


def holds_images(path: Path) -> bool:
    """Whether it is a clip, an archive or a parquet file."""
    if not path.is_file() or path.suffix.lower() in SUFFIXES:
        return False
    # The readers of data sets take longer to import than an image takes to answer.
    from input_pipelines.folders.unpacking import is_data_set

    return is_clip(path.name) or is_data_set(path)


def sources_in(path: Path, files_only: bool = False) -> list[Source]:
    """Lists the images and clips at a path. With `files_only`, it warns of clips and skips them."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        listing = list_folder(path)
        images = sorted(listing.images, key=lambda name: name.split("/"))
        sources = [Source(path / name, path) for name in images]
        folder, files = path, [*listing.images, *listing.other_files]
    elif not holds_images(path):
        return [Source(path, path)]
    elif is_clip(path.name):
        check_clip(path)
        return [Source(path, path, is_clip=True)]
    else:
        from input_pipelines.folders.unpacking import contents_of

        folder, listing, _ = contents_of(path)
        images = [name for name in listing.images if not is_clip(name)]
        sources = [Source(folder / name, path, is_packed=True) for name in images]
        files = [*listing.images, *listing.other_files]
    clips = [] if files_only else sorted(without_live_photographs(files))
    for clip in clips:
        try:
            check_clip(folder / clip)
            sources.append(Source(folder / clip, path, is_clip=True))
        except InputError as error:
            _LOG.warning("Skipping %s", error)
    unused = sorted({name for name in files if is_clip(name)} - set(clips))
    packed = [name for name in files if is_archive(name) or name.lower().endswith(".parquet")]
    for reason, names in [
        *((omission.reason, omission.names) for omission in listing.left_out),
        ("a clip, where files are needed" if files_only else "a live photograph's clip", unused),
        ("an archive, which is read only if it is given by name", packed if path.is_dir() else []),
    ]:
        if names:
            _LOG.warning("%s: left out, %s: %s", path, reason, first_few(names, 3))
    if not sources:
        raise InputError(f"{path} holds no images.")
    return sources


def shots_of(sources: Iterable[Source], seconds_apart: float) -> Iterator[Shot]:
    """Yields the images in order. Packed ones and frames are read only when their turn comes."""
    for source in sources:
        if not source.is_clip:
            image = read_file(source.path) if source.is_packed else source.path
            yield Shot(str(source.path), image, source)
            continue
        digits = 2 if seconds_apart >= 0.01 else 3  # No two frames may share a name.
        try:
            for still in stills_every(source.path, seconds_apart):
                yield Shot.of_frame(source.path, *still, digits)._replace(source=source)
        except InputError as error:
            if source.path == source.given:
                raise
            _LOG.warning("Skipping %s", error)


def batches_of(shots: Iterable[Shot], most_images: int) -> Iterator[list[Shot]]:
    """Yields batches of limited size. An error comes after the images that were read before it."""
    batch, size = list[Shot](), 0
    try:
        for shot in shots:
            batch.append(shot)
            size += len(shot.image) if isinstance(shot.image, bytes) else 0
            if len(batch) >= most_images or size > BATCH_BYTES:
                yield batch
                batch, size = [], 0
    except InputError:
        if batch:
            yield batch
        raise
    if batch:
        yield batch
