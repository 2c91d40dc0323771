"""A network together with its pixel preprocessing."""

import hashlib
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attr._types import Config, Shape, Tensor
from keras_attr.backbones.dinov2 import Dinov2
from keras_attr.backbones.family import Family, MapsAndSummary
from keras_attr.backbones.greying import by_brightness, by_contrast
from keras_attr.backbones.resnet import ResNet
from keras_attr.backbones.siglip import Siglip
from keras_attr.presets import PIXEL_NORMS, SMALLEST_BATCH

FAMILIES = (Siglip(), Dinov2(), ResNet(), Family(), MapsAndSummary())

_GREYS = {"grey": by_brightness, "contrast": by_contrast}
_PIXEL_NORMS = (*PIXEL_NORMS, *_GREYS)
_TURNS = (90, 180, 270)


@keras.saving.register_keras_serializable(package="keras_attr")
class Backbone(keras.layers.Layer):
    """The feature extractor E: RGB pixels in 0–255, `[N, size, size, 3]`, to a dict.

    `maps` is `[N, H, W, C]`. `summary` describes the whole image: a transformer's class token,
    the network's second output if it has one, or else the mean of the maps.

    >>> pixels = keras.Input((16, 16, 3))
    >>> backbone = Backbone(keras.Model(pixels, keras.layers.Conv2D(8, 3)(pixels)), 16)
    >>> backbone(np.zeros((2, 16, 16, 3)))["maps"].shape
    TensorShape([2, 14, 14, 8])

    Args:
        network: gives maps, `[maps, summary]`, or tokens with the class token first.
        image_size: the side of the input in pixels.
        pixel_norm: `"imagenet"`, `"signed"` for −1…1, `"grey"` for one channel standardised
            image by image, or `"contrast"` for one in which colour shows too.
        family: the name of the `Family` that reads the network's outputs. By default their
            number and rank say which of the three forms above they have.
        origin: where the weights came from.
        turns: also give the features of each quarter turn of the image, as `maps_90`,
            `summary_90` and so on. `LDVA` then joins the codes of all four views.
    """

    def __init__(
        self,
        network: keras.Model,
        image_size: int,
        pixel_norm: str = "imagenet",
        *,
        family: str | None = None,
        origin: str | None = None,
        turns: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if pixel_norm not in _PIXEL_NORMS:
            raise ValueError(f"pixel_norm must be one of {_PIXEL_NORMS}. Received: {pixel_norm!r}")
        families = {known.name: known for known in FAMILIES}
        family = family or _form_of_outputs(network)
        if family not in families:
            raise ValueError(f"family must be one of {tuple(families)}. Received: {family!r}")
        self.network = network
        self.image_size = image_size
        self.pixel_norm = pixel_norm
        self.family = families[family]
        self.origin = origin
        self.turns = turns
        self.built = True
        if not self.trainable:
            network.trainable = False
        self.family.freeze_constants(network)

    @property
    def is_transformer(self) -> bool:
        return self.family.is_transformer

    @property
    def is_bfloat16(self) -> bool:
        return any(layer.compute_dtype == "bfloat16" for layer in self.network.layers)

    @property
    def is_frozen_float32(self) -> bool:
        return not (self.trainable or self.is_bfloat16)

    def call(self, pixels: Tensor, training: bool | None = None) -> dict[str, Tensor]:
        images = self.normalized(ops.cast(pixels, "float32"))
        features = self._features(images, training)
        for degrees in _TURNS if self.turns else ():
            images = ops.flip(ops.transpose(images, (0, 2, 1, 3)), axis=1)
            features |= _of_turn(self._features(images, training), degrees)
        return features

    def with_earlier_maps(self, pixels: Tensor) -> dict[str, Tensor]:
        """At test time: the features, and for DINOv2 also `middle_maps` and `late_maps`."""
        images = self.normalized(ops.cast(pixels, "float32"))
        tapped = not self.turns and self.family.outputs_and_earlier(self.network, images)
        if not tapped:
            return self(pixels, training=False)
        outputs, earlier = tapped
        maps = {name: self._read(tokens)["maps"] for name, tokens in earlier.items()}
        return self._read(outputs) | maps

    def _features(self, images: Tensor, training: bool | None) -> dict[str, Tensor]:
        inputs = {self.family.input_name: images} if self.family.input_name else images
        return self._read(self.network(inputs, training=training))

    def _read(self, outputs: Tensor) -> dict[str, Tensor]:
        maps, summary = self.family.features(self.network, outputs, self.image_size)
        return {"maps": ops.cast(maps, "float32"), "summary": ops.cast(summary, "float32")}

    def with_network(self, network: keras.Model) -> "Backbone":
        """This backbone around another network that gives the same outputs."""
        return Backbone(
            network,
            self.image_size,
            self.pixel_norm,
            family=self.family.name,
            origin=self.origin,
            turns=self.turns,
        )

    def normalized(self, pixels: Tensor) -> Tensor:
        if self.pixel_norm in _GREYS:
            return _GREYS[self.pixel_norm](pixels)
        mean, deviation = PIXEL_NORMS[self.pixel_norm]
        return (pixels - ops.array(mean)) / ops.array(deviation)

    def compute_output_shape(self, input_shape: Shape) -> dict[str, Shape]:
        if None in keras.tree.flatten([list(output.shape[1:]) for output in self.network.outputs]):
            # A network for images of any size tells its shapes only by running.
            features = self.call(ops.zeros((SMALLEST_BATCH, *input_shape[1:])))
            return {name: (input_shape[0], *value.shape[1:]) for name, value in features.items()}
        outputs = self.network.outputs if len(self.network.outputs) > 1 else self.network.outputs[0]
        maps, summary = self.family.features(self.network, outputs, self.image_size)
        count = input_shape[0]
        upright = {"maps": (count, *maps.shape[1:]), "summary": (count, summary.shape[-1])}
        shapes = dict(upright)
        for degrees in _TURNS if self.turns else ():
            shapes |= _of_turn(upright, degrees)
        return shapes

    def fingerprint(self) -> str:
        """A hash of the weights, sizes and preprocessing: all that decides the features."""
        # The same weights can be tapped at more stages, which only the output's shape tells.
        shapes = [tuple(output.shape[1:]) for output in self.network.outputs]
        digest = hashlib.sha256(f"{self.image_size} {self.pixel_norm} {shapes}".encode())
        digest.update(b"turns" if self.turns else b"")
        for weight in self.network.weights:
            digest.update(str(weight.shape).encode())
            digest.update(np.ascontiguousarray(weight.numpy()).view(np.uint8).data)
        return digest.hexdigest()

    def get_config(self) -> Config:
        return super().get_config() | {
            "network": keras.saving.serialize_keras_object(self.network),
            "image_size": self.image_size,
            "pixel_norm": self.pixel_norm,
            "family": self.family.name,
            "origin": self.origin,
            "turns": self.turns,
        }

    @classmethod
    def from_config(cls, config: Config) -> "Backbone":
        return cls(**config | {"network": keras.saving.deserialize_keras_object(config["network"])})


def turned_views(features: dict[str, Tensor]) -> list[dict[str, Tensor]]:
    """The `maps` and `summary` of each turn that a backbone's `features` hold."""
    return [
        {name: features[f"{name}_{degrees}"] for name in ("maps", "summary")}
        for degrees in _TURNS
        if f"maps_{degrees}" in features
    ]


def _of_turn(features: dict[str, Tensor], degrees: int) -> dict[str, Tensor]:
    return {f"{name}_{degrees}": value for name, value in features.items()}


def _form_of_outputs(network: keras.Model) -> str:
    if len(network.outputs) == 2:
        return MapsAndSummary.name
    gives_tokens = len(network.outputs[0].shape) == 3
    return Dinov2.name if gives_tokens else Family.name
