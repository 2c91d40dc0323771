"""The part autoencoder's loss."""

from keras import ops

from keras_attr._types import Tensor


def reconstruction_loss(part_features: Tensor, reconstruction: Tensor) -> Tensor:
    """ℓ_prob (Eq. 8) without its L2 terms: Σ_m ‖z_m − D_mᵀπ_m‖² / C. `[N, parts, C]` to `[N]`.

    Dividing by C makes the weight independent of the backbone's width. The target is held fixed,
    or a trainable backbone could lower the loss by forgetting the image.

    >>> float(reconstruction_loss(np.ones((1, 4, 8)), np.zeros((1, 4, 8)))[0])
    4.0
    """
    target = ops.stop_gradient(ops.cast(part_features, "float32"))
    error = ops.square(target - ops.cast(reconstruction, "float32"))
    return ops.sum(ops.mean(error, axis=-1), axis=-1)
