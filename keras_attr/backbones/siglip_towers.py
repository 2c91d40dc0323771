"""Builds SigLIP's image tower from KerasHub's layers, with the weights of a Hugging Face folder."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import safetensors

from keras_attr.backbones.siglip import Siglip
from keras_attr.siglip_sizes import TowerSizes


class _Weights:
    """The tensors under one prefix, and how PyTorch's layouts map to Keras's."""

    def __init__(self, file: Any, prefix: str) -> None:
        self._file, self._prefix = file, prefix

    def __truediv__(self, name: str) -> "_Weights":
        return _Weights(self._file, f"{self._prefix}.{name}")

    def __getitem__(self, name: str) -> np.ndarray:
        return self._file.get_tensor(f"{self._prefix}.{name}")

    def into_norm(self, layer: keras.Layer) -> None:
        layer.set_weights([self["weight"], self["bias"]])

    def into_dense(self, layer: keras.Layer) -> None:
        _set_dense(layer, self["weight"], self["bias"])

    def into_mlp(self, mlp: keras.Layer) -> None:
        (self / "fc1").into_dense(mlp.fc1)
        (self / "fc2").into_dense(mlp.fc2)

    def into_blocks(self, blocks: list[keras.Layer]) -> None:
        for number, block in enumerate(blocks):
            stored = self / f"encoder.layers.{number}"
            attention = block.self_attn
            (stored / "layer_norm1").into_norm(block.layer_norm1)
            (stored / "self_attn.q_proj").into_dense(attention.query_dense)
            (stored / "self_attn.k_proj").into_dense(attention.key_dense)
            (stored / "self_attn.v_proj").into_dense(attention.value_dense)
            (stored / "self_attn.out_proj").into_dense(attention.output_dense)
            (stored / "layer_norm2").into_norm(block.layer_norm2)
            (stored / "mlp").into_mlp(block.mlp)

    def into_pooling(self, pooling: keras.Layer) -> None:
        pooling.probe.assign(self["probe"])
        attention = pooling.attention
        for layer, weight, bias in zip(
            (attention.query_dense, attention.key_dense, attention.value_dense),
            np.split(self["attention.in_proj_weight"], 3),
            np.split(self["attention.in_proj_bias"], 3),
            strict=True,
        ):
            _set_dense(layer, weight, bias)
        (self / "attention.out_proj").into_dense(attention.output_dense)
        (self / "layernorm").into_norm(pooling.layer_norm)
        (self / "mlp").into_mlp(pooling.mlp)


def image_tower(folder: Path, image_size: int, pretrained: bool, dtype: str) -> keras.Model:
    """Images in −1…1 to the patches' tokens and the pooled summary."""
    import keras_hub  # Slow to import, and the small backbones do without it.

    sizes = TowerSizes.of_images(folder, image_size)
    tower = keras_hub.models.SigLIPVisionEncoder(
        sizes.patch_size,
        hidden_dim=sizes.hidden_size,
        num_layers=sizes.num_hidden_layers,
        num_heads=sizes.num_attention_heads,
        intermediate_dim=sizes.intermediate_size,
        image_shape=(image_size, image_size, 3),
        dtype=dtype,
    )
    if pretrained:
        with safetensors.safe_open(folder / "model.safetensors", "np") as file:
            weights = _Weights(file, "vision_model")
            patches = weights / "embeddings.patch_embedding"
            kernel = patches["weight"].transpose(2, 3, 1, 0)
            tower.embedding.patch_embedding.set_weights([kernel, patches["bias"]])
            positions = weights["embeddings.position_embedding.weight"]
            tower.embedding.position_embedding.set_weights([positions])
            weights.into_blocks(tower.encoder_layers)
            (weights / "post_layernorm").into_norm(tower.post_layer_norm)
            (weights / "head").into_pooling(tower.head)
    outputs = [tower.post_layer_norm.output, tower.output]
    return keras.Model(tower.inputs[0], outputs, name=Siglip.name)


def _set_dense(layer: keras.Layer, weight: np.ndarray, bias: np.ndarray) -> None:
    """Attention's layers keep the heads as an axis of their own."""
    layer.set_weights([weight.T.reshape(layer.kernel.shape), bias.reshape(layer.bias.shape)])
