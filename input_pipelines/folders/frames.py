"""Replaces a folder's clips by some of their frames."""

import dataclasses
import logging

import numpy as np

from input_pipelines.folders.index import FolderIndex
from input_pipelines.grouping import Grouping
from input_pipelines.image_files import is_clip
from input_pipelines.packed.clips import varied_frames
from input_pipelines.packed.files import keep_piece
from keras_attr import parallel
from keras_attr.errors import InputError
from keras_attr.names import counted
from keras_attr.progress import SECONDS_UNSHOWN, progress_bar

_LOG = logging.getLogger(__name__)


def with_frames(index: FolderIndex) -> FolderIndex:
    """Replaces each clip by varied frames, which share its label and split, and form a group."""
    clips = list(filter(is_clip, index.paths))
    if not clips:
        return index

    faults = {}

    def frames_of(clip: str) -> list[str]:
        try:
            frames = varied_frames(index.folder / clip)
        except InputError as error:
            faults[clip] = str(error)
            return [clip]  # To be named and counted with the images that are unreadable.
        return [keep_piece(index.folder, clip, frame.piece, frame.jpeg) for frame in frames]

    frames = {}
    with progress_bar("frames", len(clips), "clip", delay=SECONDS_UNSHOWN) as bar:
        found = parallel.in_order(frames_of, clips, parallel.worker_count())
        for clip, paths in zip(clips, found, strict=True):
            frames[clip] = paths
            bar.update()
    taken = counted(sum(map(len, frames.values())) - len(faults), "varied frame")
    _LOG.info("%s: %s taken from %s.", index.folder, taken, counted(len(clips), "clip"))
    pieces = [
        (row, frame) for row, path in enumerate(index.paths) for frame in frames.get(path, [path])
    ]
    rows = [row for row, _ in pieces]
    keys = np.array([name if is_clip(name) else "" for name in index.names], object)[rows]
    index = index.of_pieces(rows, [path for _, path in pieces])
    groupings = [Grouping("the clip", keys, sure=True, given=True), *index.groupings]
    return dataclasses.replace(index, groupings=groupings, faults=faults)
