"""The DINOv2 family."""

import keras
from keras import ops

from keras_attr._types import Tensor
from keras_attr.backbones.family import Family
from keras_attr.presets import earlier_layers


class Dinov2(Family):
    """Gives tokens: the class token, any registers, and then the patches row by row."""

    name = "dinov2"
    input_name = "images"
    is_transformer = True

    def owns(self, network: keras.Model) -> bool:
        import keras_hub  # Slow to import, and the small backbones do without it.

        return isinstance(network, keras_hub.models.DINOV2Backbone)

    def stride(self, network: keras.Model) -> int:
        return network.patch_size

    def features(self, network: keras.Model, outputs: Tensor, size: int) -> tuple[Tensor, Tensor]:
        side = size // self.stride(network)
        maps = ops.reshape(outputs[:, -side * side :], (-1, side, side, outputs.shape[-1]))
        return maps, outputs[:, 0]

    def earlier_maps(self, network: keras.Model) -> tuple[str, ...]:
        return tuple(earlier_layers(network.num_layers)) if self.owns(network) else ()

    def outputs_and_earlier(
        self, network: keras.Model, images: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]] | None:
        if not self.owns(network):
            return None
        last, stages = network.encoder(network.embeddings(images))
        tapped = earlier_layers(network.num_layers).items()
        earlier = {name: network.layernorm(stages[f"stage{depth}"]) for name, depth in tapped}
        return network.layernorm(last), earlier

    def freeze_constants(self, network: keras.Model) -> None:
        # KerasHub resamples trained position embeddings when it saves, which would change them,
        # and the mask token is never used.
        for weight in network.weights:
            if weight.name in ("interpolated_position_embeddings", "mask_token"):
                weight.trainable = False
