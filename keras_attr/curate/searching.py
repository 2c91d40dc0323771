"""Finds the images that are like some examples."""

from collections.abc import Sequence

import numpy as np

from keras_attr.heads.spreading import LikenessGraph
from keras_attr.rows import thinned, unit_rows

_MOST_EXAMPLES, _MOST_RERANKED = 200, 600
_OTHERS_WEIGHT, _OTHERS_FOR_HALF_WEIGHT = 0.5, 5


def likeness_to(
    examples: Sequence[int], graph: LikenessGraph, others: Sequence[int] = ()
) -> np.ndarray:
    """Each image's cosine with the mean of the rows `examples`.

    Places are compared, not the images themselves, so that an example's quirks count for less.
    `others` are known to be of another class. The best images then gain by being unlike those.
    """
    places = graph.places
    scores = places @ unit_rows(places[thinned(np.array(examples), _MOST_EXAMPLES)].mean(axis=0))
    best = best_first(scores, _MOST_RERANKED)
    if len(negatives := best[np.isin(best, others)][:_MOST_EXAMPLES]):
        weight = _OTHERS_WEIGHT * len(negatives) / (len(negatives) + _OTHERS_FOR_HALF_WEIGHT)
        scores[best] += weight * (1 - (places[best] @ places[negatives].T).max(axis=1).clip(0))
    return scores


def best_first(scores: np.ndarray, count: int) -> np.ndarray:
    """The rows of the `count` highest scores."""
    rows = np.argpartition(-scores, min(count, len(scores)) - 1)[:count]
    return rows[np.lexsort((rows, -scores[rows]))]
