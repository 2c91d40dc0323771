"""Speeds up a frozen convolutional backbone by folding batch norm into the convolutions."""

import collections
from typing import Any

import keras
import numpy as np

from keras_attr.backbones.backbone import Backbone


def fold_batch_norm(backbone: Backbone) -> Backbone:
    """An inference-only copy with the same outputs; the backbone itself if nothing folds."""
    network = backbone.network
    convolutions = [layer for layer in network.layers if isinstance(layer, keras.layers.Conv2D)]
    norms = {}
    if convolutions:
        readers = _readers(network)
        for convolution in convolutions:
            first, *others = readers[id(convolution.output)] or [None]
            if isinstance(first, keras.layers.BatchNormalization) and not others:
                norms[convolution.name] = first
    if not norms:
        return backbone

    def call(layer: keras.Layer, *args: Any, **kwargs: Any) -> Any:
        if layer in norms.values():
            return args[0]
        if layer.name not in norms:
            return layer(*args, **kwargs)
        gamma, beta, mean, variance = norms[layer.name].get_weights()
        scale = gamma / np.sqrt(variance + norms[layer.name].epsilon)
        bias = layer.bias.numpy() if layer.use_bias else 0.0
        folded = keras.layers.Conv2D.from_config(layer.get_config() | {"use_bias": True})
        outputs = folded(*args)
        folded.set_weights([layer.kernel.numpy() * scale, beta + (bias - mean) * scale])
        return outputs

    # A plain functional view, because KerasHub's subclass cannot be cloned layer by layer.
    plain = keras.Model(network.input, network.output)
    folded = keras.models.clone_model(plain, clone_function=lambda layer: layer, call_function=call)
    return backbone.with_network(folded)


def _readers(network: keras.Model) -> dict[int, list[keras.Operation | None]]:
    """By a tensor's id, the operations that take it; `None` stands for the network's output."""
    readers: dict[int, list[keras.Operation | None]] = collections.defaultdict(list)
    for operation in network.operations:
        for tensor in keras.tree.flatten(operation.input):
            readers[id(tensor)].append(operation)
    for tensor in network.outputs:
        readers[id(tensor)].append(None)
    return readers
