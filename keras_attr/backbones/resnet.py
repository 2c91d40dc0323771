"""The ResNet family."""

import keras

from keras_attr.backbones.family import Family

# Blocks in each stage and their kind, so that random weights need no download.
LAYOUTS = {
    "resnet18": ((2, 2, 2, 2), "basic_block"),
    "resnet34": ((3, 4, 6, 3), "basic_block"),
    "resnet50": ((3, 4, 6, 3), "bottleneck_block"),
}


class ResNet(Family):
    name = "resnet"

    def owns(self, network: keras.Model) -> bool:
        import keras_hub  # Slow to import, and the small backbones do without it.

        return isinstance(network, keras_hub.models.ResNetBackbone)

    def pixel_norm(self, network: keras.Model) -> str:
        # ResNetV2, which activates before each convolution, was trained on pixels in −1…1.
        return "signed" if network.use_pre_activation else "imagenet"

    def with_two_stages(self, network: keras.Model, dtype: str) -> keras.Model:
        *_, earlier, _ = network.pyramid_outputs.values()
        pooled = keras.layers.AveragePooling2D(2, padding="same", dtype=dtype)(earlier)
        joined = keras.layers.Concatenate(dtype=dtype)([pooled, network.output])
        return keras.Model(network.input, joined)


def random_resnet(name: str, image_size: int, dtype: str) -> keras.Model:
    import keras_hub

    blocks, block_type = LAYOUTS[name]
    return keras_hub.models.ResNetBackbone(
        input_conv_filters=[64],
        input_conv_kernel_sizes=[7],
        stackwise_num_filters=[64, 128, 256, 512],
        stackwise_num_blocks=list(blocks),
        stackwise_num_strides=[1, 2, 2, 2],
        block_type=block_type,
        image_shape=(image_size, image_size, 3),
        dtype=dtype,
    )
