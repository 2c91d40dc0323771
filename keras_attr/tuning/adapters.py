"""The later half of a DINOv2 with low-rank adapters (Hu et al., 2022), as a Keras model."""

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_attr._types import Tensor
from keras_attr.backbones import Backbone
from keras_attr.layers._norms import unit_length

_RANK = 8
_BATCH = 8


class AdaptedBlocks(keras.Model):
    """From the tokens that `early_tokens` gives to `outputs` numbers. Patches may be left out.

    Only the adapters on the query, key and value, and the `head`, are trained. It takes over the
    backbone's layers.
    """

    def __init__(self, backbone: Backbone, outputs: int) -> None:
        super().__init__()
        network = backbone.network
        self._first = len(network.encoder.layers) // 2
        self.blocks, self.norm = network.encoder.layers[self._first :], network.layernorm
        for weight in network.weights:
            weight.trainable = False
        for layer in self._adapted().values():
            layer.trainable = True
            layer.enable_lora(_RANK)
            layer.bias.trainable = False
        self.centre = self.add_weight((network.hidden_dim,), "zeros", trainable=False)
        self.head = keras.layers.Dense(outputs)
        self.head.build((None, network.hidden_dim))
        self.built = True

    def summary_of(self, tokens: Tensor) -> Tensor:
        for block in self.blocks:
            tokens = block(tokens, training=False)
        return self.norm(tokens[:, :1])[:, 0]

    def call(self, tokens: Tensor) -> Tensor:
        return self.head(unit_length(self.summary_of(tokens) - self.centre))

    def restart(self, seed: int) -> None:
        """Resets the adapters, so that they change nothing."""
        rng = np.random.default_rng(seed)
        for layer in self._adapted().values():
            start = layer.lora_kernel_a
            start.assign(rng.normal(0, start.shape[0] ** -0.5, start.shape))
            layer.lora_kernel_b.assign(np.zeros(layer.lora_kernel_b.shape))

    def merged(self) -> dict[str, np.ndarray]:
        """Returns the adapted weights, under Hugging Face's names and in its layout."""
        kernels = {
            name: ops.convert_to_numpy(layer.kernel) for name, layer in self._adapted().items()
        }
        return {name: kernel.reshape(len(kernel), -1).T for name, kernel in kernels.items()}

    def _adapted(self) -> dict[str, keras.layers.EinsumDense]:
        return {
            f"encoder.layer.{number}.attention.attention.{name}.weight": getattr(
                block.attention.attention, f"{name}_dense"
            )
            for number, block in enumerate(self.blocks, self._first)
            for name in ("query", "key", "value")
        }


def early_tokens(backbone: Backbone, pictures: list[np.ndarray]) -> np.ndarray:
    """Returns the tokens after the first half of the blocks, in float16."""
    network = backbone.network

    @tf.function(jit_compile=True, autograph=False)
    def encode(pixels: Tensor) -> Tensor:
        tokens = network.embeddings(backbone.normalized(ops.cast(pixels, "float32")))
        for block in network.encoder.layers[: len(network.encoder.layers) // 2]:
            tokens = block(tokens, training=False)
        return tf.saturate_cast(tokens, tf.float16)

    found = []
    for start in range(0, len(pictures), _BATCH):
        batch = np.stack(pictures[start : start + _BATCH])
        # One batch size, so that the function is compiled once.
        found.append(encode(np.resize(batch, (_BATCH, *batch.shape[1:]))).numpy()[: len(batch)])
    return np.concatenate(found)
