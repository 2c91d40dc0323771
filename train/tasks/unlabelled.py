"""Gathers the images without labels that a few-shot run learns from."""

import dataclasses
import logging

import numpy as np

from input_pipelines import splits, summary
from input_pipelines.folders import open_images
from input_pipelines.folders.indexing import index_pile
from input_pipelines.image_set import TEST, ImageSet, concatenate
from train.experiment.data import Data
from train.experiment.request import Request

_LOG = logging.getLogger(__name__)


def with_unlabelled(images: ImageSet, request: Request, most: int) -> Data:
    """Adds the folder's unlabelled images and those of `--unlabelled`, less labelled files."""
    piles, in_folder = [], images.unlabelled
    if in_folder:
        # The user's test split is left for testing, labelled or not.
        in_folder = in_folder.take(np.flatnonzero(in_folder.splits != TEST))
        piles.append(in_folder)
    if request.unlabelled:
        piles.append(open_images(index_pile(request.unlabelled, request.read_options.skim)))
        summary.warn_of_left_out(piles[-1])
    if not (most and sum(map(len, piles))):
        return Data(images)
    pile, labelled = splits.distinct(concatenate(piles)), set(images.digests)
    rows = [row for row in np.argsort(pile.digests) if pile.digests[row] not in labelled]
    if len(rows) > most:
        _LOG.info(
            "Of %d unlabelled images, %d are used. --set most_unlabelled=N changes that limit.",
            len(rows),
            most,
        )
    used = set(in_folder.images) if in_folder else set()
    left_out = (
        entry._replace(names=tuple(n for n in entry.names if n not in used))
        for entry in images.left_out
    )
    images = dataclasses.replace(images, left_out=tuple(entry for entry in left_out if entry.names))
    return Data(images, unlabelled=pile.take(np.array(rows[:most])) if rows else None)
