"""Moves a stream of batches into the cache, a shard at a time."""

import logging
import time
from collections.abc import Iterable

import numpy as np
from tqdm import tqdm

from keras_attr.features.cache import FeatureCache

_LOG = logging.getLogger(__name__)
_SHARD_BYTES = 48 * 2**20
_SHARD_SECONDS = 20

Arrays = dict[str, np.ndarray]


def joined(batches: list[Arrays]) -> Arrays:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def first_of_each(digests: np.ndarray) -> np.ndarray:
    """The rows that are no copy of an earlier one."""
    return np.sort(np.unique(digests.astype(str), return_index=True)[1])


def store(cache: FeatureCache, digests: np.ndarray, stream: Iterable[Arrays], bar: tqdm) -> None:
    pending: list[Arrays] = []
    done = stored = 0
    since = time.monotonic()
    for number, batch in enumerate(stream):
        count = len(next(iter(batch.values())))
        if number == 0:
            # The first batch includes compiling, so it says nothing of the rate.
            since = time.monotonic()
        elif number == 3:
            left = (len(digests) - done - count) * (time.monotonic() - since) / (3 * count)
            _LOG.info("Encoding will take about %s more.", tqdm.format_interval(left))
        pending.append(batch)
        done += count
        bar.update(count)
        full = (done - stored) * cache.row_bytes >= _SHARD_BYTES
        if (
            full
            or done == len(digests)
            or (number > 3 and time.monotonic() - since > _SHARD_SECONDS)
        ):
            cache.add(digests[stored:done], joined(pending))
            pending, stored = [], done
            since = time.monotonic() if number > 3 else since
