"""The part autoencoder's loss."""

from keras import ops

from keras_attr._types import Tensor


def reconstruction_loss(part_features: Tensor, reconstruction: Tensor) -> Tensor:
    """ℓ_prob (Eq. 8) without its L2 terms: Σ_m ‖z_m − D_mᵀπ_m‖² / C. `[N, parts, C]` to `[N]`.

    Dividing by C makes the weight independent of the backbone's width. The target is held fixed,
    or a trainable backbone could lower the loss by forgetting the image.
    """
    error = ops.square(ops.stop_gradient(part_features) - reconstruction)
    return ops.sum(ops.mean(error, axis=-1), axis=-1)
