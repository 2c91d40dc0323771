"""An interval for a score that is no mean over images, such as average precision."""

from collections.abc import Callable

import numpy as np

from keras_attr.evaluation.expected import HeldOut, Interval, wilson
from keras_attr.rows import numbered

_DRAWS = 200
# However alike they score, the things in one group of images count as no more than so many.
_MOST_A_GROUP = 6


def interval_of(score: Callable[[np.ndarray], float], held_out: HeldOut, things: int) -> Interval:
    """`score` gives a percentage, from a weight for each image. `things` were scored in all.

    A Bayesian bootstrap of the groups gives its variance. Wilson's interval is then taken for as
    many independent trials as would vary so much.
    """
    groups = numbered(held_out.groups)
    count, value = groups.max() + 1, score(np.ones(len(groups)))
    weights = count * np.random.default_rng(0).dirichlet(np.ones(count), _DRAWS)
    variance = np.var([score(draw[groups]) for draw in weights]) * (count + 1) / max(count - 1, 1)
    trials = min(value * (100 - value) / (variance + 1e-9) or np.inf, things, _MOST_A_GROUP * count)
    return wilson(value, held_out.worth * max(trials, 1))
