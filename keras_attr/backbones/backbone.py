"""A network together with its pixel preprocessing."""

import hashlib
from typing import Any

import keras
from keras import ops

from keras_attr._types import Config, Shape, Tensor

_IMAGENET_MEAN = (123.675, 116.28, 103.53)
_IMAGENET_DEVIATION = (58.395, 57.12, 57.375)
_PIXEL_NORMS = ("imagenet", "grey")


@keras.saving.register_keras_serializable(package="keras_attr")
class Backbone(keras.layers.Layer):
    """The feature extractor E: RGB pixels in 0–255, `[N, size, size, 3]`, to a dict.

    `maps` is `[N, H, W, C]`. `summary` describes the whole image: a transformer's class token,
    the network's second output if it has one, or else the mean of the maps.

    Args:
        network: gives maps, `[maps, summary]`, or tokens with the class token first.
        image_size: the side of the input in pixels.
        pixel_norm: `"imagenet"`, or `"grey"` for one channel standardised image by image.
    """

    def __init__(
        self, network: keras.Model, image_size: int, pixel_norm: str = "imagenet", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        if pixel_norm not in _PIXEL_NORMS:
            raise ValueError(f"pixel_norm must be one of {_PIXEL_NORMS}. Received: {pixel_norm!r}")
        self.network = network
        self.image_size = image_size
        self.pixel_norm = pixel_norm
        self.built = True
        # KerasHub resamples trained position embeddings when it saves, which would change them,
        # and the mask token is never used.
        for weight in network.weights:
            if weight.name in ("interpolated_position_embeddings", "mask_token"):
                weight.trainable = False

    @property
    def is_transformer(self) -> bool:
        return hasattr(self.network, "patch_size")

    def call(self, pixels: Tensor, training: bool | None = None) -> dict[str, Tensor]:
        pixels = ops.cast(pixels, "float32")
        if self.pixel_norm == "grey":
            grey = ops.mean(pixels, axis=-1, keepdims=True)
            mean, variance = ops.moments(grey, axes=(1, 2), keepdims=True)
            images = (grey - mean) * ops.rsqrt(ops.maximum(variance, 0.0) + 1.0)
        else:
            images = (pixels - ops.array(_IMAGENET_MEAN)) / ops.array(_IMAGENET_DEVIATION)

        if self.is_transformer:
            tokens = self.network({"images": images}, training=training)
            side = self.image_size // self.network.patch_size
            maps = ops.reshape(tokens[:, -side * side :], (-1, side, side, tokens.shape[-1]))
            summary = tokens[:, 0]
        elif len(self.network.outputs) == 2:
            maps, summary = self.network(images, training=training)
        else:
            maps = self.network(images, training=training)
            summary = ops.mean(ops.cast(maps, "float32"), axis=(1, 2))
        return {"maps": ops.cast(maps, "float32"), "summary": ops.cast(summary, "float32")}

    def compute_output_shape(self, input_shape: Shape) -> dict[str, Shape]:
        features = self.call(ops.zeros((1, *input_shape[1:])))
        return {name: (input_shape[0], *value.shape[1:]) for name, value in features.items()}

    def fingerprint(self) -> str:
        """A hash of the weights, sizes and preprocessing: all that decides the features."""
        # The same weights can be tapped at more stages, which only the output's shape tells.
        shapes = [tuple(output.shape[1:]) for output in self.network.outputs]
        digest = hashlib.sha256(f"{self.image_size} {self.pixel_norm} {shapes}".encode())
        for weight in self.network.weights:
            digest.update(str(weight.shape).encode() + weight.numpy().tobytes())
        return digest.hexdigest()

    def get_config(self) -> Config:
        return super().get_config() | {
            "network": keras.saving.serialize_keras_object(self.network),
            "image_size": self.image_size,
            "pixel_norm": self.pixel_norm,
        }

    @classmethod
    def from_config(cls, config: Config) -> "Backbone":
        return cls(**config | {"network": keras.saving.deserialize_keras_object(config["network"])})
