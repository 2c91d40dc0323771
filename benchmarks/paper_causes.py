"""The paper's values for zero-shot on CUB, on a trained backbone, and changes to them.

python -m benchmarks.paper_causes RUN_FOLDER

The run is `--recipe accurate --backbone resnet34`, whose last stage is trained at 448 px. The parts
stay where clustering puts them, so that their features are pooled once and 120 epochs are quick.
"""

import functools
import sys
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from benchmarks import internals
from keras_attr import FeatureExtractor
from keras_attr.layers import PartAutoencoder, PartEncoder, SemanticHead
from keras_attr.losses import reconstruction_loss

_BATCH, _EPOCHS, _LAST_STAGE_CHANNELS = 32, 120, 512


class Values(NamedTuple):
    learning_rate: float = 1e-5
    prototypes: int = 16
    hidden_units: int = 32
    margin: float | None = 0.3
    reconstruction_weight: float = 1.0


CHANGES = {
    "The paper's values": Values(),
    "Ten times the learning rate": Values(learning_rate=1e-4),
    "No Eq. 8": Values(reconstruction_weight=0.0),
    "Cross-entropy for Eq. 9": Values(margin=None),
    "V without its 32 hidden units": Values(hidden_units=0),
    "That, with 64 prototypes": Values(hidden_units=0, prototypes=64),
}


class Head(keras.Model):
    def __init__(self, values: Values, class_vectors: np.ndarray) -> None:
        super().__init__()
        self.values = values
        self.autoencoder = PartAutoencoder(values.prototypes, l2=1e-4)
        self.head = SemanticHead(class_vectors, values.hidden_units, values.margin)
        self.head.projection[-1].kernel_initializer.scale *= 1e-4

    def code(self, parts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        code, rebuilt = self.autoencoder(parts)
        return ops.reshape(code, (-1, code.shape[1] * code.shape[2])), rebuilt

    def call(self, parts: tf.Tensor) -> tf.Tensor:
        code, rebuilt = self.code(parts)
        error = ops.mean(reconstruction_loss(parts, rebuilt))
        self.add_loss(self.values.reconstruction_weight * error)
        return self.head(code)


def embeddings(
    values: Values, parts: np.ndarray, rows: np.ndarray, labels: np.ndarray, vectors: np.ndarray
) -> np.ndarray:
    """Trains on `rows`, whose `labels` index `vectors`, and embeds every image."""
    keras.utils.set_random_seed(0)
    model, steps = Head(values, vectors), len(rows) // _BATCH
    optimizer = keras.optimizers.Adam(values.learning_rate)
    model.compile(optimizer, model.head.loss(), jit_compile=True, steps_per_execution=steps)
    features, targets = tf.constant(parts[rows]), tf.constant(labels)
    plan = [np.random.permutation(len(rows))[: steps * _BATCH] for _ in range(_EPOCHS)]
    batches = tf.data.Dataset.from_tensor_slices(np.reshape(plan, (-1, _BATCH)))
    batches = batches.map(lambda some: (tf.gather(features, some), tf.gather(targets, some)))
    model.fit(batches, shuffle=False, verbose=0)
    return np.asarray(model.head.embed({"code": model.code(parts)[0]}))


def main(run: Path) -> None:
    cub = internals.zero_shot_split("cub")
    extractor = FeatureExtractor(keras.saving.load_model(run / "model.keras").backbone)

    def maps_of(rows: np.ndarray) -> np.ndarray:
        maps = extractor.extract([cub.read(int(row)) for row in rows], maps=True).maps
        assert maps is not None
        return maps[..., -_LAST_STAGE_CHANNELS:].astype(np.float32)

    encoder = PartEncoder(4, whole_image=False)
    encoder.adapt({"maps": maps_of(np.random.default_rng(0).permutation(cub.rows("train"))[:256])})
    pieces = np.array_split(np.arange(len(cub)), len(cub) // 256)
    parts = np.concatenate([encoder(maps_of(rows))["part_features"] for rows in pieces])
    print("Change | Validation H | Unseen | Seen | H")
    for name, values in CHANGES.items():
        scores = internals.calibrated_zero_shot(cub, functools.partial(embeddings, values, parts))
        print(" | ".join([name, *(f"{score:.1f}" for score in scores)]), flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
