"""Tells how large the things are that a person has only clicked on."""

import numpy as np
from PIL import Image

from keras_attr.heads.grids import sampled
from keras_attr.rows import floats

SIDES = np.geomspace(1 / 80, 1 / 3, 15)  # As shares of an image's longer side.
_PIXELS_A_SIDE = 6
_CORE = 0.4  # The radius of a thing's even middle, as a share of its side.


def contrasts_at(picture: Image.Image, points: np.ndarray) -> np.ndarray:
    """Returns for each of `SIDES` how much a blob of that side stands out at the points.

    That is the mean length of a Laplacian of Gaussian. `points` are shares of the picture.
    """
    steps = np.arange(-_PIXELS_A_SIDE, _PIXELS_A_SIDE + 1)
    squares = (steps[:, None] ** 2 + steps**2) / (_CORE * _PIXELS_A_SIDE) ** 2
    weights = (1 - squares) * np.exp(-squares)
    contrasts = []
    for side in SIDES:
        size = np.ceil(np.divide(picture.size, max(picture.size)) * _PIXELS_A_SIDE / side)
        small = floats(picture.resize(size.astype(int).tolist(), Image.Resampling.BOX))
        places = (points * size)[..., None] + steps
        around = sampled(small, places[:, 0], places[:, 1])
        responses = np.einsum("nyxc,yx->nc", around, weights - weights.mean())
        contrasts.append(np.linalg.norm(responses, axis=1).mean())
    return np.array(contrasts)
