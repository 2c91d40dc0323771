"""LDVA's part losses. Each takes `attention` `[N, parts, H, W]` and gives `[N]`.

As printed (`normalize=False`) they are smallest when every map is zero. Normalised, each map
sums to 1, so it can only get better by moving.
"""

from keras import ops

from keras_attr._types import Tensor

_EPSILON = 1e-8


def compactness_loss(attention: Tensor, normalize: bool = True) -> Tensor:
    """L_dis (Eq. 4), summed over parts: attention times its squared distance from the peak.

    Coordinates run from 0 to 1 when normalised, and count cells otherwise.

    >>> float(compactness_loss(np.array([[[[0.75, 0.25]]]]))[0])
    0.25
    """
    height, width = attention.shape[2:]
    maps = _flat(attention, normalize)
    cells = ops.arange(height * width)
    rows = ops.cast(cells // width, maps.dtype) / (max(height - 1, 1) if normalize else 1)
    columns = ops.cast(cells % width, maps.dtype) / (max(width - 1, 1) if normalize else 1)
    peak = ops.argmax(maps, axis=-1)[..., None]
    distance = ops.square(rows - ops.take(rows, peak)) + ops.square(
        columns - ops.take(columns, peak)
    )
    return ops.sum(maps * distance, axis=(1, 2))


def diversity_loss(attention: Tensor, margin: float = 0.02, normalize: bool = True) -> Tensor:
    """L_div (Eq. 5), summed over parts: attention times the strongest other part, less ζ.

    When normalised, the other parts' maps are scaled to a peak of 1.

    >>> apart = np.array([[[[1.0, 0.0]], [[0.0, 1.0]]]])
    >>> float(diversity_loss(apart, margin=0)[0])
    0.0
    """
    maps = rivals = _flat(attention, normalize)
    if normalize:
        rivals = maps / (ops.max(maps, axis=-1, keepdims=True) + _EPSILON)
    others = 1 - ops.eye(attention.shape[1], dtype=maps.dtype)
    strongest = ops.max(rivals[:, None] * others[:, :, None], axis=2)
    return ops.sum(maps * (strongest - margin), axis=(1, 2))


def part_loss(
    attention: Tensor, diversity_weight: float = 1.0, margin: float = 0.02, normalize: bool = True
) -> Tensor:
    """ℓ_part (Eq. 3): L_dis + λ·L_div, with `diversity_weight` as λ and `margin` as ζ.

    >>> part_loss(np.ones((2, 4, 7, 7))).shape
    TensorShape([2])
    """
    return compactness_loss(attention, normalize) + diversity_weight * diversity_loss(
        attention, margin, normalize
    )


def _flat(attention: Tensor, normalize: bool) -> Tensor:
    _, parts, height, width = attention.shape
    maps = ops.reshape(ops.cast(attention, "float32"), (-1, parts, height * width))
    return maps / (ops.sum(maps, axis=-1, keepdims=True) + _EPSILON) if normalize else maps
