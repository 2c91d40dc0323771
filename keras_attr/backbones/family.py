"""What a kind of network must state to serve as a backbone."""

import keras
from keras import ops

from keras_attr._types import Tensor


class Family:
    """By default: ImageNet's normalisation, one unnamed input, and maps as the only output."""

    name = "maps"
    input_name: str | None = None
    is_transformer = False

    def owns(self, network: keras.Model) -> bool:
        """Whether a network that came from a KerasHub preset is of this family."""
        return False

    def pixel_norm(self, network: keras.Model) -> str:
        return "imagenet"

    def stride(self, network: keras.Model) -> int:
        """The image's side must be a multiple of this."""
        return 1

    def features(self, network: keras.Model, outputs: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """The maps and the summary, from what the network gave for images of that size."""
        return outputs, ops.mean(ops.cast(outputs, "float32"), axis=(1, 2))

    def earlier_maps(self, network: keras.Model) -> tuple[str, ...]:
        """The names of what `outputs_and_earlier` adds."""
        return ()

    def outputs_and_earlier(
        self, network: keras.Model, images: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]] | None:
        """From one pass, the outputs, and earlier layers' in the same form. None without any."""
        return None

    def with_two_stages(self, network: keras.Model, dtype: str) -> keras.Model:
        """The network with finer detail in its maps, where the family can offer that."""
        return network

    def freeze_constants(self, network: keras.Model) -> None:
        """Marks the weights that fine-tuning must leave alone."""


class MapsAndSummary(Family):
    """A network that gives a summary of its own as a second output, as AlexNet does."""

    name = "maps_and_summary"

    def features(self, network: keras.Model, outputs: Tensor, size: int) -> tuple[Tensor, Tensor]:
        maps, summary = outputs
        return maps, summary
