"""Chooses the window, the tiles and the rotations from a few good images."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.core.model import FeaturePipeline
from keras_attr.heads.embedding import PATCHES, Dense, Views
from keras_attr.kinds.defects.bank import empty_bank, find_foreground, nearest_rows
from keras_attr.kinds.defects.head import inside
from keras_attr.preprocessing.files import open_picture
from keras_attr.preprocessing.framing import WHOLE, Framing, Window, turned

SURVEYED_IMAGES = 12
# The backbone sees this many times fewer pixels across than the image has, before tiles are added.
_SHRINKING = 4 / 3
_MOST_TILES, _MOST_SIDES = 3, 4  # Across the window; and of the backbone's, across the image.
_FEWEST_FOR_WINDOW, _MARGIN, _STEPS, _LARGEST_WINDOW = 5, 0.04, 16, 0.6
_CORE_SHARE = 0.5
# Parts lie at any angle if this share of their patches is nearest to a turned reference's.
_TURNED_SHARE = 0.3


class Survey(NamedTuple):
    pipeline: FeaturePipeline
    turns: bool


def survey(pipeline: FeaturePipeline, contents: Sequence[bytes]) -> Survey:
    """Chooses the framing from at most `SURVEYED_IMAGES` files, each of another part."""
    size = pipeline.backbone.image_size
    whole = dataclasses.replace(pipeline, framing=Framing(size))
    pictures = [whole.pixels(content) for content in contents]
    patches = views_of(whole, pictures)["patches"]
    foreground = find_foreground(patches, pipeline.backbone.shapes["maps"][-1])
    # One image cannot show how parts lie, but one on a plain background is free to turn.
    turns = bool(foreground)
    if len(pictures) > 1:
        turns = _lie_at_any_angle(whole, pictures[0], patches, foreground)

    shape = np.median(
        [open_picture(content, _MOST_SIDES * size).size for content in contents[:3]], axis=0
    )
    window = WHOLE
    if foreground and not turns and len(pictures) >= _FEWEST_FOR_WINDOW:
        window = _window(patches, foreground) if shape.max() > _SHRINKING * size else WHOLE
    shares = np.subtract(window[2:], window[:2])
    across = math.sqrt(np.prod(shape * shares))
    tiles = int(np.clip(round(across / (_SHRINKING * size)), 1, _MOST_TILES))
    side = size * min(
        math.ceil(tiles / shares.min()), max(math.ceil(shape.max() / size), tiles), _MOST_SIDES
    )
    return Survey(dataclasses.replace(pipeline, framing=Framing(side, window, tiles)), turns)


def views_of(pipeline: FeaturePipeline, pictures: Sequence[np.ndarray]) -> Views:
    return PATCHES.views(pipeline.encode_framed(pictures))


def _lie_at_any_angle(
    pipeline: FeaturePipeline, first: np.ndarray, patches: np.ndarray, foreground: Dense | None
) -> bool:
    sideways = views_of(pipeline, [turned(first, 90), turned(first, 270)])["patches"]
    bank = empty_bank(patches, foreground)
    references, _ = bank.placed(np.concatenate([patches[:1], sideways]))
    points, counts = bank.placed(patches[1:])
    among = references.reshape(-1, references.shape[-1])
    nearest = np.array(list(nearest_rows(points[counts.reshape(len(counts), -1)], among)))
    return bool(np.mean(nearest >= references.shape[1]) > _TURNED_SHARE)


def _window(patches: np.ndarray, foreground: Dense) -> Window:
    """Returns a box around every place where a part lay, with room for it to move further."""
    along = inside(patches, foreground)
    # The foreground has a halo, which would leave little to cut off.
    core = along >= _CORE_SHARE * along.max(axis=(1, 2), keepdims=True)
    side, starts, ends = core.shape[1], [], []
    for lines in (core.any(axis=1), core.any(axis=2)):
        first, last = lines.argmax(axis=1) / side, 1 - lines[:, ::-1].argmax(axis=1) / side
        room = _MARGIN + np.ptp(first + last) / 4
        starts.append(max(math.floor((first.min() - room) * _STEPS) / _STEPS, 0.0))
        ends.append(min(math.ceil((last.max() + room) * _STEPS) / _STEPS, 1.0))
    is_small = (ends[0] - starts[0]) * (ends[1] - starts[1]) <= _LARGEST_WINDOW
    return (starts[0], starts[1], ends[0], ends[1]) if is_small else WHOLE
