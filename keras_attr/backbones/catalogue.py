"""Builds a backbone from its name."""

from pathlib import Path

import keras

from keras_attr import presets
from keras_attr.backbones.alexnet import alexnet, load_torchvision_weights
from keras_attr.backbones.backbone import FAMILIES, Backbone
from keras_attr.backbones.convnet import convnet
from keras_attr.backbones.family import Family, MapsAndSummary
from keras_attr.backbones.resnet import LAYOUTS, random_resnet
from keras_attr.backbones.siglip_towers import image_tower
from keras_attr.errors import UsageError, first_line


def load_backbone(
    name: str,
    image_size: int = 224,
    *,
    weights: str = "pretrained",
    grey: bool = False,
    by_contrast: bool = False,
    two_stages: bool = False,
    dtype: str = "float32",
) -> Backbone:
    """Builds a `Backbone`, downloading its weights if need be.

    >>> load_backbone("convnet", 16)(np.zeros((2, 16, 16, 3)))["summary"].shape
    TensorShape([2, 128])

    Args:
        name: `dinov2-small`, `dinov2-base`, `resnet18`, `resnet34`, `resnet50`, `siglip-base`,
            `convnet`, `alexnet`, or a ResNet, DINOv2 or SigLIP given as Hugging Face's
            `owner/name`, which may end in `@revision`, or as a folder. The first two may be
            KerasHub presets too.
        image_size: the side of the input in pixels.
        weights: `"pretrained"`, `"random"`, or for `alexnet` a safetensors file with torchvision's
            names. `convnet` always starts at random.
        grey: have `convnet` see one channel, standardised image by image.
        by_contrast: make that channel from the colours that best tell an image's middle from the
            rest, and not from its brightness.
        two_stages: put a ResNet's last stage but one beside its last, which adds finer detail.
            Other backbones ignore it.
        dtype: a Keras dtype policy, such as `"mixed_bfloat16"`.
    """
    if image_size < 8:
        raise UsageError(f"The image size must be at least 8. Received: {image_size}")
    if name == "convnet":
        network = convnet(image_size, 1 if grey else 3, dtype)
        pixel_norm = ("contrast" if by_contrast else "grey") if grey else "imagenet"
        return Backbone(network, image_size, pixel_norm, family=Family.name, origin="random")
    if name == "alexnet":
        if weights == "pretrained":
            raise UsageError(
                "alexnet's weights are not downloaded: give a safetensors file with torchvision's "
                "names (--set weights=FILE), or choose another backbone."
            )
        network = alexnet(image_size, dtype)
        if weights != "random":
            load_torchvision_weights(network, Path(weights))
        return Backbone(network, image_size, family=MapsAndSummary.name, origin=weights)
    if weights not in ("pretrained", "random"):
        raise UsageError(f"{name} takes weights 'pretrained' or 'random'. Received: {weights!r}")

    network, source = _from_hub(name, image_size, weights == "pretrained", dtype)
    family = next((family for family in FAMILIES if family.owns(network)), None)
    if family is None:
        raise UsageError(
            f"{name} is a {type(network).__name__}, not a ResNet, a DINOv2 or a SigLIP."
        )
    if image_size % family.stride(network):
        raise UsageError(
            f"{name} needs an image size that is a multiple of {family.stride(network)}. "
            f"Received: {image_size}"
        )
    pixel_norm = source.pixel_norm or family.pixel_norm(network)
    if two_stages:
        network = family.with_two_stages(network, dtype)
    origin = source.origin if weights == "pretrained" else "random"
    return Backbone(network, image_size, pixel_norm, family=family.name, origin=origin)


def _from_hub(
    name: str, image_size: int, pretrained: bool, dtype: str
) -> tuple[keras.Model, presets.Source]:
    if name in LAYOUTS and not pretrained:
        return random_resnet(name, image_size, dtype), presets.Source(name, name)
    source = presets.locate(name, with_weights=pretrained)
    if source.is_siglip:
        return image_tower(Path(source.location), image_size, pretrained, dtype), source
    import keras_hub  # Slow to import, and the small backbones do without it.

    try:
        network = keras_hub.models.Backbone.from_preset(
            source.location,
            load_weights=pretrained,
            image_shape=(image_size, image_size, 3),
            dtype=dtype,
        )
    except Exception as error:  # Each hub client has exceptions of its own.
        raise UsageError(
            f"Cannot load the backbone {name!r} from {source.origin}: "
            f"{first_line(error)}\n{presets.CHOICES}"
        ) from error
    return network, source
