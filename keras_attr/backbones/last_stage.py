"""Cuts a ResNet before its last stage, so that the stage can train on stored activations."""

import keras
from keras import ops

from keras_attr._types import Shape, Tensor
from keras_attr.backbones.backbone import Backbone
from keras_attr.backbones.family import Family
from keras_attr.backbones.winograd import WinogradConv
from keras_attr.errors import UsageError


def early_stages(backbone: Backbone) -> Backbone:
    """Returns the backbone up to its last stage. The two share their layers."""
    network = keras.Model(backbone.network.input, _last_stage_input(backbone))
    return Backbone(network, backbone.image_size, backbone.pixel_norm, family=Family.name)


class LastStage(keras.layers.Layer):
    """From what `early_stages` gives, or a crop of that, to the backbone's `maps` and `summary`.

    Training it trains the backbone. Batch norm stays as it is.
    """

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        stage = keras.Model(_last_stage_input(backbone), backbone.network.output)
        for layer in stage.layers:
            layer.trainable = not isinstance(layer, keras.layers.BatchNormalization)
        self.network = keras.models.clone_model(
            stage,
            keras.Input((None, None, stage.input.shape[-1])),
            lambda layer: WinogradConv(layer) if WinogradConv.suits(layer) else layer,
        )
        self.built = True

    def compute_output_shape(self, input_shape: Shape) -> dict[str, Shape]:
        maps = self.network.compute_output_shape(input_shape)
        return {"maps": maps, "summary": (maps[0], maps[-1])}

    def call(self, activations: Tensor, training: bool | None = None) -> dict[str, Tensor]:
        maps = self.network(ops.cast(activations, "float32"), training=False)
        return {"maps": maps, "summary": ops.mean(maps, axis=(1, 2))}


def _last_stage_input(backbone: Backbone) -> Tensor:
    """The last sum of a shortcut and a block that is larger than the backbone's maps."""
    side = backbone.network.output.shape[1]
    is_resnet = backbone.family.name == "resnet"
    ends = [
        layer.output
        for layer in (backbone.network.layers if is_resnet else [])
        if layer.name.endswith("_out") and layer.output.shape[1] > side
    ]
    if not ends:
        raise UsageError("Only a ResNet has a last stage that can be trained by itself.")
    return ends[-1]
