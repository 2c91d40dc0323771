"""Feature maps to the LDVA code."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_attr._replicas import mean_for_add_loss, replica_id, sum_over_replicas
from keras_attr._types import Config, Shape, Tensor
from keras_attr.heads.embedding import ATTENTION_THRESHOLD, no_attention
from keras_attr.heads.part_discovery import discover_parts, principal_directions
from keras_attr.layers._norms import standardize
from keras_attr.layers._sublayers import inherited
from keras_attr.layers.channel_grouping import ChannelGrouping
from keras_attr.layers.part_attention import PartAttention
from keras_attr.layers.part_autoencoder import PartAutoencoder
from keras_attr.losses import compactness_loss, diversity_loss, reconstruction_loss

# With their defaults.
LOSS_SETTINGS = {
    "compactness_weight": 1.25,
    "diversity_weight": 0.25,
    "diversity_margin": 0.02,
    "reconstruction_weight": 0.06,
}
_MEAN_MOMENTUM = 0.95
_FAINTEST = 0.05  # Of the mean deviation. A channel that is all but dead is not blown up.


@keras.saving.register_keras_serializable(package="keras_attr")
class PartEncoder(keras.layers.Layer):
    """Eq. 1–2 and 6–7 in a row: feature maps `[N, H, W, C]` to the code π.

    It also takes a backbone's `{"maps", "summary"}`. Without a summary, the mean of the maps is it.
    Unless it is frozen, it adds Eq. 3 and 8 to the losses of the model that it is in.

    The result is a dict: `code` `[N, slots · prototypes]`, `attention` `[N, parts, H, W]`,
    `part_features` and their `reconstruction` `[N, slots, C]`, and the `summary` as it came.

    >>> encoder = PartEncoder(parts=4, prototypes=16, whole_image=False)
    >>> encoder(np.ones((2, 7, 7, 8)))["code"].shape, len(encoder.losses)
    (TensorShape([2, 64]), 1)

    Args:
        parts: M. With 0 nothing is attended to, and the mean of the map takes one slot.
        prototypes: K.
        whole_image: encode the summary too, as one more slot beside the parts.
        normalize: see `PartAttention`. Also centres each z_m on a running training mean and
            standardises it, which involves no other image of the batch.
        dropout: the share of z that is dropped in training.
        softmax: see `PartAutoencoder`.
        l2: see `PartAutoencoder`.
        threshold: see `PartAttention`.
        by_image: see `ChannelGrouping`.
        even_channels: divide each channel by its deviation, which `adapt` measures. Without that,
            a ResNet's last stage drowns the one before, whose values are a seventh as large.
        compactness_weight: the weight of Eq. 4. An `LDVA` uses its own for this and the next three.
        diversity_weight: the weight of Eq. 5.
        diversity_margin: ζ, the overlap that is free.
        reconstruction_weight: the weight of Eq. 8.
    """

    def __init__(
        self,
        parts: int = 4,
        prototypes: int = 64,
        whole_image: bool = True,
        normalize: bool = True,
        dropout: float = 0.0,
        softmax: bool = False,
        l2: float = 0.0,
        *,
        threshold: float = ATTENTION_THRESHOLD,
        by_image: bool = True,
        even_channels: bool = False,
        compactness_weight: float = 1.25,
        diversity_weight: float = 0.25,
        diversity_margin: float = 0.02,
        reconstruction_weight: float = 0.06,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not 0 <= dropout < 1:
            raise ValueError(f"dropout must lie in [0, 1). Received: {dropout}")
        if parts < 0:
            raise ValueError(f"parts must not be negative. Received: {parts}")
        self.parts = parts
        self.whole_image = whole_image
        self.normalize = normalize
        self.dropout = dropout
        self.by_image = by_image
        self.even_channels = even_channels
        self.compactness_weight = compactness_weight
        self.diversity_weight = diversity_weight
        self.diversity_margin = diversity_margin
        self.reconstruction_weight = reconstruction_weight
        self.grouping = ChannelGrouping(parts, by_image, **inherited(self)) if parts else None
        self.attention = PartAttention(normalize, threshold, **inherited(self))
        self.autoencoder = PartAutoencoder(prototypes, softmax, l2, **inherited(self))
        self.seeds = keras.random.SeedGenerator()

    def build(self, features_shape: dict[str, Shape]) -> None:
        features_shape = _by_name(features_shape)
        if len(features_shape.get("maps", ())) != 4:
            raise ValueError(
                'PartEncoder takes maps [N, H, W, C], or a dict that has them as "maps". '
                f"Received: {features_shape}"
            )
        channels = features_shape["maps"][-1]
        if self.whole_image and features_shape.get("summary", [channels])[-1] != channels:
            raise ValueError(
                "whole_image needs a summary as wide as the maps. "
                f"Received: {features_shape['summary'][-1]} and {channels}"
            )
        slots = max(self.parts, 1) + self.whole_image
        if self.grouping:
            self.grouping.build(features_shape["maps"])
        self.autoencoder.build((None, slots, channels))
        self.mean = self.add_weight(
            (slots, channels),
            "zeros",
            trainable=False,
            autocast=False,
            aggregation="only_first_replica",
        )
        if self.even_channels:
            self.scales = self.add_weight((channels,), "ones", trainable=False)

    def adapt(self, features: dict[str, np.ndarray], seed: int = 0) -> None:
        """Starts G and the training mean from a few hundred images' features."""
        features = _with_summary(features)
        if not self.built:
            self.build({name: value.shape for name, value in features.items()})
        if self.even_channels:
            deviations = np.std(features["maps"], axis=(0, 1, 2))
            self.scales.assign(1 / np.maximum(deviations, _FAINTEST * deviations.mean() + 1e-6))
        if self.grouping:
            maps = np.asarray(self._scaled(features["maps"]))
            self.grouping.part_vectors.assign(discover_parts(maps, self.parts, seed))
        self.mean.assign(ops.mean(self._pool(features)[1], axis=0))

    def fit_in_closed_form(self, features: dict[str, np.ndarray], seed: int = 0) -> None:
        """`adapt`, and then prototypes that need no training: the cells' principal directions."""
        self.adapt(features, seed)
        maps = np.asarray(self._scaled(_by_name(features)["maps"]))
        directions = principal_directions(maps, self.autoencoder.prototypes)
        for weight in (self.autoencoder.projection, self.autoencoder.dictionary):
            weight.assign(np.broadcast_to(directions, weight.shape))

    def call(
        self, features: dict[str, Tensor], training: bool | None = None, add_losses: bool = True
    ) -> dict[str, Tensor]:
        features = _with_summary(features)
        attention, slots = self._pool(features)
        if self.normalize:
            pooled = slots
            slots = standardize(slots - ops.cast(self.mean, slots.dtype))
            if training and self.trainable:
                self._follow_mean(ops.stop_gradient(pooled))
        kept = slots
        if training and self.dropout:
            # Keras's own dropout draws the same mask on every replica.
            seed = self.seeds.next()
            seed = seed + ops.cast(ops.stack([replica_id(), 0]), seed.dtype)
            kept = tf.nn.experimental.stateless_dropout(slots, self.dropout, seed)
        code, reconstruction = self.autoencoder(kept)
        encoded = {
            "code": ops.reshape(code, (-1, code.shape[1] * code.shape[2])),
            "attention": attention,
            "part_features": slots,
            "reconstruction": reconstruction,
            "summary": features["summary"],
        }
        if add_losses:
            self.add_part_losses(encoded, self)
        return encoded

    def add_part_losses(self, encoded: dict[str, Tensor], owner: keras.Layer) -> None:
        """Adds Eq. 3 and 8, with the `LOSS_SETTINGS` of `owner`."""
        if not self.trainable:
            return
        error = reconstruction_loss(encoded["part_features"], encoded["reconstruction"])
        loss = owner.reconstruction_weight * error
        if self.parts:
            attention = encoded["attention"]
            overlap = diversity_loss(attention, owner.diversity_margin, self.normalize)
            loss += owner.compactness_weight * compactness_loss(attention, self.normalize)
            loss += owner.diversity_weight * overlap
        self.add_loss(mean_for_add_loss(loss))

    def attend(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 1–2: the attention `[N, parts, H, W]`, and what it pools, `[N, parts, C]`."""
        maps = self._scaled(maps)
        if self.grouping:
            return self.attention(maps, self.grouping(maps))
        return no_attention(maps, ops), ops.mean(maps, axis=(1, 2))[:, None]

    def _pool(self, features: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        attention, slots = self.attend(features["maps"])
        if self.whole_image:
            summary = self._scaled(ops.cast(features["summary"], slots.dtype))
            slots = ops.concatenate([slots, summary[:, None]], axis=1)
        return attention, slots

    def _scaled(self, features: Tensor) -> Tensor:
        return ops.multiply(features, self.scales) if self.even_channels else features

    def _follow_mean(self, pooled: Tensor) -> None:
        pooled = ops.cast(pooled, "float32")
        count = sum_over_replicas(ops.cast(ops.shape(pooled)[0], "float32"))
        batch_mean = sum_over_replicas(ops.sum(pooled, axis=0)) / count
        self.mean.assign(_MEAN_MOMENTUM * self.mean + (1 - _MEAN_MOMENTUM) * batch_mean)

    def get_config(self) -> Config:
        return super().get_config() | {
            "parts": self.parts,
            "prototypes": self.autoencoder.prototypes,
            "whole_image": self.whole_image,
            "normalize": self.normalize,
            "dropout": self.dropout,
            "softmax": self.autoencoder.softmax,
            "l2": self.autoencoder.l2,
            "threshold": self.attention.threshold,
            "by_image": self.by_image,
            "even_channels": self.even_channels,
            **{name: getattr(self, name) for name in LOSS_SETTINGS},
        }


def _by_name(features: Any) -> dict[str, Any]:
    return features if isinstance(features, dict) else {"maps": features}


def _with_summary(features: Any) -> dict[str, Tensor]:
    features = _by_name(features)
    if "summary" in features:
        return features
    return features | {"summary": ops.mean(features["maps"], axis=(1, 2))}
