"""Builds a backbone from its name."""

from pathlib import Path

import keras

from keras_attr.backbones.alexnet import alexnet, load_torchvision_weights
from keras_attr.backbones.backbone import Backbone
from keras_attr.backbones.convnet import convnet
from keras_attr.errors import UsageError

PRESETS = {
    "dinov2-small": "hf://facebook/dinov2-small",
    "resnet18": "hf://timm/resnet18.a1_in1k",
    "resnet34": "hf://timm/resnet34.tv_in1k",
    "resnet50": "hf://timm/resnet50.a1_in1k",
}
BUILT_IN = (*PRESETS, "convnet", "alexnet")
_RESNETS = {
    "resnet18": ((2, 2, 2, 2), "basic_block"),
    "resnet34": ((3, 4, 6, 3), "basic_block"),
    "resnet50": ((3, 4, 6, 3), "bottleneck_block"),
}


def load_backbone(
    name: str,
    image_size: int = 224,
    *,
    weights: str = "pretrained",
    grey: bool = False,
    two_stages: bool = False,
    dtype: str = "float32",
) -> Backbone:
    """Builds a `Backbone`, downloading its weights if need be.

    Args:
        name: `dinov2-small`, `resnet18`, `resnet34`, `resnet50`, `convnet`, `alexnet`, or a
            KerasHub preset (or preset folder) of the ResNet or DINOv2 families.
        image_size: the side of the input in pixels.
        weights: `"pretrained"`, `"random"`, or for `alexnet` a safetensors file with torchvision's
            names. `convnet` always starts at random.
        grey: have `convnet` see one channel, standardised image by image.
        two_stages: put a ResNet's last stage but one beside its last, which adds finer detail.
            Other backbones ignore it.
        dtype: a Keras dtype policy, such as `"mixed_bfloat16"`.
    """
    if image_size < 8:
        raise UsageError(f"The image size must be at least 8. Received: {image_size}")
    if name == "convnet":
        network = convnet(image_size, 1 if grey else 3, dtype)
        return Backbone(network, image_size, "grey" if grey else "imagenet")
    if name == "alexnet":
        if weights == "pretrained":
            raise UsageError(
                "alexnet's weights are not downloaded: give a safetensors file with torchvision's "
                "names (--set weights=FILE), or choose another backbone."
            )
        network = alexnet(image_size, dtype)
        if weights != "random":
            load_torchvision_weights(network, Path(weights))
        return Backbone(network, image_size)
    if weights not in ("pretrained", "random"):
        raise UsageError(f"{name} takes weights 'pretrained' or 'random'. Received: {weights!r}")
    network = _from_hub(name, image_size, weights == "pretrained", dtype)
    if two_stages and hasattr(network, "stackwise_num_blocks"):
        network = _with_earlier_stage(network, dtype)
    return Backbone(network, image_size)


def _with_earlier_stage(resnet: keras.Model, dtype: str) -> keras.Model:
    *_, earlier, _ = resnet.pyramid_outputs.values()
    pooled = keras.layers.AveragePooling2D(2, padding="same", dtype=dtype)(earlier)
    return keras.Model(resnet.input, keras.layers.Concatenate(dtype=dtype)([pooled, resnet.output]))


def _from_hub(name: str, image_size: int, pretrained: bool, dtype: str) -> keras.Model:
    import keras_hub  # Slow to import, and the small backbones do without it.

    shape = (image_size, image_size, 3)
    if name in _RESNETS and not pretrained:
        blocks, block_type = _RESNETS[name]
        return keras_hub.models.ResNetBackbone(
            input_conv_filters=[64],
            input_conv_kernel_sizes=[7],
            stackwise_num_filters=[64, 128, 256, 512],
            stackwise_num_blocks=list(blocks),
            stackwise_num_strides=[1, 2, 2, 2],
            block_type=block_type,
            image_shape=shape,
            dtype=dtype,
        )
    try:
        network = keras_hub.models.Backbone.from_preset(
            PRESETS.get(name, name), load_weights=pretrained, image_shape=shape, dtype=dtype
        )
    except Exception as error:  # Each hub client has exceptions of its own.
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        raise UsageError(
            f"Cannot load the backbone {name!r} from {PRESETS.get(name, name)}: {cause}\n"
            f"Backbones: {', '.join(BUILT_IN)}, or a KerasHub preset or preset folder."
        ) from error
    if isinstance(network, keras_hub.models.DINOV2Backbone):
        if image_size % network.patch_size:
            raise UsageError(
                f"{name} needs an image size that is a multiple of {network.patch_size}. "
                f"Received: {image_size}"
            )
    elif not isinstance(network, keras_hub.models.ResNetBackbone):
        raise UsageError(f"{name} is a {type(network).__name__}, not a ResNet or a DINOv2.")
    return network
