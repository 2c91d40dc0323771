"""Lists the images that a model is asked about: files, an archive's members, a clip's frames."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from input_pipelines.image_files import is_archive, is_clip, list_folder, without_live_photographs
from input_pipelines.packed.clips import frames_every
from input_pipelines.packed.files import keep_piece, read_file
from keras_attr.errors import InputError, first_few
from keras_attr.preprocessing.files import SUFFIXES
from keras_attr.preprocessing.sources import NamedBytes

_LOG = logging.getLogger(__name__)

_BATCH_BYTES = 64 * 2**20


class Shot(NamedTuple):
    path: Path
    is_packed: bool = False  # Only `read_file` can open it.
    seconds: float | None = None  # Into its clip.


def holds_images(path: Path) -> bool:
    """Whether it is a clip, an archive or a parquet file."""
    if not path.is_file() or path.suffix.lower() in SUFFIXES:
        return False
    # The readers of data sets take longer to import than an image takes to answer.
    from input_pipelines.folders.unpacking import is_data_set

    return is_clip(path.name) or is_data_set(path)


def shots_in(path: Path, seconds_apart: float, files_only: bool = False) -> list[Shot]:
    """Lists the images at a path. With `files_only`, it warns of clips and skips them."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        listing = list_folder(path)
        shots = [Shot(file) for file in sorted(path / name for name in listing.images)]
        folder, files = path, [*listing.images, *listing.other_files]
    elif not holds_images(path):
        return [Shot(path)]
    elif is_clip(path.name):
        return list(_frames(path, seconds_apart))
    else:
        from input_pipelines.folders.unpacking import contents_of

        folder, listing, _ = contents_of(path)
        shots = [Shot(folder / name, True) for name in listing.images if not is_clip(name)]
        files = [*listing.images, *listing.other_files]
    clips = [] if files_only else sorted(without_live_photographs(files))
    for clip in clips:
        try:
            shots += list(_frames(folder / clip, seconds_apart))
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
    if not shots:
        raise InputError(f"{path} holds no images.")
    return shots


def batches_of(shots: Sequence[Shot]) -> Iterator[list[Path] | list[NamedBytes]]:
    """Yields the images in order. Packed ones are read here, in batches of limited size."""
    for is_packed, run in itertools.groupby(shots, lambda shot: shot.is_packed):
        if not is_packed:
            yield [shot.path for shot in run]
            continue
        batch, size = list[NamedBytes](), 0
        for shot in run:
            if size > _BATCH_BYTES:
                yield batch
                batch, size = [], 0
            batch.append(NamedBytes(read_file(shot.path), str(shot.path)))
            size += len(batch[-1])
        yield batch


def _frames(clip: Path, seconds_apart: float) -> Iterator[Shot]:
    for frame in frames_every(clip, seconds_apart):
        name = keep_piece(clip.parent, clip.name, frame.piece, frame.jpeg)
        yield Shot(clip.with_name(name), True, round(frame.seconds, 2))
