"""Few-shot accuracy by the nearest mean."""

import numpy as np

from keras_attr.rows import unit_rows

_EPISODES_PER_CHUNK = 50


def episode_accuracies(
    embeddings: np.ndarray, support: np.ndarray, queries: np.ndarray, metric: str = "cosine"
) -> np.ndarray:
    """Each episode's percentage. `support` and `queries` are rows, `[episodes, ways, count]`.

    A query is compared with the support alone, and never with other queries.
    """
    accuracies = []
    truth = np.repeat(np.arange(queries.shape[1]), queries.shape[2])
    for start in range(0, len(support), _EPISODES_PER_CHUNK):
        chunk = slice(start, start + _EPISODES_PER_CHUNK)
        means = embeddings[support[chunk]].mean(axis=2)
        if metric == "cosine":
            means = unit_rows(means)
        asked = embeddings[queries[chunk].reshape(len(means), -1)]
        nearness = 2 * asked @ means.swapaxes(1, 2) - np.square(means).sum(axis=-1)[:, None]
        accuracies.append(100 * (nearness.argmax(axis=-1) == truth).mean(axis=1))
    return np.concatenate(accuracies)


def confidence_interval(accuracies: np.ndarray) -> float:
    """Half the width of the 95% interval of their mean."""
    return float(1.96 * accuracies.std(ddof=1) / np.sqrt(len(accuracies)))
