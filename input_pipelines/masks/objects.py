"""Tells masks that number their objects from masks that number their classes."""

from collections.abc import Sequence

import numpy as np

from input_pipelines.masks.pictures import TRANSPARENT, WHITE, Picture

_SAMPLED_PICTURES = 8
_FEWEST_COUNTED, _TOO_MANY_FOR_CLASSES = 5, 25  # Values in one picture.
_SINGLE_BLOBS = 0.85


def sampled(paths: Sequence[str]) -> Sequence[str]:
    return paths[:: len(paths) // _SAMPLED_PICTURES + 1]


def number_objects(pictures: Sequence[Picture], background: int) -> bool:
    """Whether each object has a value of its own, in these few pictures of a folder."""
    from scipy import ndimage

    counts, blobs, count_up = [], [], []
    for picture in pictures:
        values, numbered = np.unique(picture.values, return_inverse=True)
        numbered = numbered.reshape(picture.values.shape) + 1
        numbers = []
        for at, window in enumerate(ndimage.find_objects(numbered)):
            if values[at] not in (background, TRANSPARENT):
                blobs.append(ndimage.label(numbered[window] == at + 1, np.ones((3, 3)))[1])
                numbers.append(picture.indices.get(values[at], values[at]))
        counts.append(len(numbers))
        count_up.append(max(set(numbers) - {WHITE}, default=0) <= 1.1 * len(numbers))
    # Parts of a body are single blobs too, but they are few, and alike in number in each picture.
    counts_vary = len(set(counts)) >= min(len(counts), 3) > 1
    is_tally = all(count_up) and max(counts) >= _FEWEST_COUNTED and counts_vary
    are_many = max(counts) >= _TOO_MANY_FOR_CLASSES
    return (is_tally or are_many) and blobs.count(1) >= _SINGLE_BLOBS * len(blobs)
