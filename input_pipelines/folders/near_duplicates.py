"""Keeps resized, re-compressed and cropped copies of a picture on one side of every split."""

import logging
from collections.abc import Sequence

import numpy as np

from input_pipelines import splits
from input_pipelines.grouping import Grouping, with_doubt
from input_pipelines.image_set import ImageSet
from keras_attr.core.copies import SKETCH, Copy, find_distinct_copies, sketch
from keras_attr.core.groups import LOOK_ALIKE, joined_groups, split_fixed_views
from keras_attr.errors import first_few

_LOG = logging.getLogger(__name__)


def copies_in(images: ImageSet) -> list[Copy]:
    def sketch_at(row: int) -> np.ndarray:
        made = images.sketches.get(images.digests[row])
        return sketch(images.read(row), images.levels) if made is None else made

    sketches = np.fromiter(map(sketch_at, range(len(images))), SKETCH, len(images))
    return find_distinct_copies(images.digests, sketches)


def with_copies_joined(
    images: ImageSet, copies: Sequence[Copy], use_labels: bool = True
) -> ImageSet:
    """In the user's own split, a training image whose copy is held out is left out."""
    labels = images.labels if use_labels else np.zeros(len(images), int)
    pairs, keys = split_fixed_views(images.digests, copies, labels)
    group_of = dict(zip(images.digests, images.groups, strict=True))
    images = splits.with_groups_joined(images, [(group_of[a], group_of[b]) for a, b in pairs])
    if any(keys):
        _LOG.warning(
            "%s: most images of a class look like one picture (%s). They are taken as distinct "
            "shots from a fixed camera. If they are copies, the scores flatter the model.",
            *(images.name, first_few(sorted(images.images[keys != ""]), 3)),
        )
        images = with_doubt(images, Grouping(LOOK_ALIKE, keys, sure=False), labels)
    if not (pairs and images.own_split):
        return images
    leaking = splits.leaking(images.splits, joined_groups(images.digests, pairs))
    return images.without(leaking, "a near-duplicate of it is held out")
