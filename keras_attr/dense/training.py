"""Trains a decoder as a Keras model on tf.data."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from keras_attr._types import Ops, Tensor
from keras_attr.dense.decoder import Decoder, folded, for_cells
from keras_attr.dense.windows import Batch
from keras_attr.heads import structure
from keras_attr.heads.embedding import Dense

_STEPS_AN_EPOCH = 25
_LEARNING_RATE, _WEIGHT_DECAY = 8e-3, 0.05

Loss = Callable[[Tensor, Tensor, Ops], Tensor]


class DecoderModel(keras.Model):
    """A `Decoder` with trainable weights. It takes reduced patches, and pixels in 0–255."""

    def __init__(self, start: Decoder, of_colours: Dense, dropout: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        tree, arrays = structure.split(start)
        self._assemble = lambda values: structure.joined(
            tree, dict(zip(arrays, values, strict=True)).__getitem__
        )
        of_cells = for_cells(of_colours, start.cell)
        self._standardised = lambda layer: folded(of_cells, layer, ops)
        self.arrays = [self.add_weight(array.shape, "zeros") for array in arrays.values()]
        for weight, array in zip(self.arrays, arrays.values(), strict=True):
            weight.assign(array)
        self.dropout = keras.layers.SpatialDropout2D(dropout, seed=0)
        self.built = True

    def call(self, inputs: tuple[Tensor, Tensor], training: bool = False) -> Tensor:
        patches, pixels = (ops.cast(values, "float32") for values in inputs)
        decoder = self._assemble([ops.convert_to_tensor(weight) for weight in self.arrays])
        decoder = dataclasses.replace(decoder, of_pixels=self._standardised(decoder.of_pixels))
        return decoder(self.dropout(patches, training=training), pixels, ops)

    def decoder(self) -> Decoder:
        return self._assemble([weight.numpy() for weight in self.arrays])


class Trainer:
    """Trains from the same start again and again, and traces the step only once."""

    def __init__(self, model: DecoderModel, loss: Loss, steps: int) -> None:
        self._model, self._epochs = model, -(-steps // _STEPS_AN_EPOCH)
        warmup = self.steps // 10
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, self.steps - warmup, warmup_target=_LEARNING_RATE, warmup_steps=warmup
        )
        optimizer = keras.optimizers.AdamW(rate, _WEIGHT_DECAY, beta_2=0.99)
        optimizer.build(self._model.trainable_weights)
        self._model.compile(
            optimizer, lambda targets, outputs: loss(targets, outputs, ops), jit_compile=False
        )
        self._variables = [*self._model.variables, *optimizer.variables]
        self._at_start = [variable.numpy() for variable in self._variables]

    @property
    def steps(self) -> int:
        return self._epochs * _STEPS_AN_EPOCH

    def train(
        self, batches: Iterator[Batch], log: Callable[[Mapping[str, float], int], None]
    ) -> Decoder:
        """`log` is given the loss and the step after each epoch."""
        for variable, value in zip(self._variables, self._at_start, strict=True):
            variable.assign(value)
        first = next(batches)
        dataset = tf.data.Dataset.from_generator(
            lambda: itertools.chain([first], batches),
            output_signature=tuple(map(tf.TensorSpec.from_tensor, map(tf.constant, first))),
        ).map(lambda patches, pixels, targets: ((patches, pixels), targets))
        reporter = keras.callbacks.LambdaCallback(
            on_epoch_end=lambda epoch, logs: log(logs, (epoch + 1) * _STEPS_AN_EPOCH)
        )
        options = {"steps_per_epoch": _STEPS_AN_EPOCH, "shuffle": False, "verbose": 0}
        self._model.fit(dataset.prefetch(2), epochs=self._epochs, callbacks=[reporter], **options)
        return self._model.decoder()
