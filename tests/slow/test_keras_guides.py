"""The guides that build each paper from its parts run as printed, on tiny synthetic data."""

import re
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

from keras_attr import backbones
from tests.support import ROOT

RNG = np.random.default_rng(0)
SHAPES = {"svhn_cropped": (64, 32, 32, 3), "mnist": (8, 28, 28, 1), "celeb_a": (8, 20, 16, 3)}
FACE_ATTRIBUTES = ["Goatee", "Wearing_Earrings", "Bangs", "Heavy_Makeup", "Mustache"]
FACE_ATTRIBUTES += ["Sideburns", "Smiling", "Wearing_Necklace"]


def synthetic_set(name, split, as_supervised=False):
    images = RNG.integers(0, 256, SHAPES[name], "uint8")
    if as_supervised:
        return tf.data.Dataset.from_tensor_slices((images, np.arange(len(images)) % 10))
    attributes = {attribute: RNG.random(len(images)) < 0.5 for attribute in FACE_ATTRIBUTES}
    return tf.data.Dataset.from_tensor_slices({"image": images, "attributes": attributes})


def tiny_backbone(name, size):
    pixels = keras.Input((size, size, 3))
    maps = keras.layers.Conv2D(4, 3, strides=size // 4)(pixels)
    return backbones.Backbone(keras.Model(pixels, maps), size)


@pytest.mark.parametrize(
    ("page", "name", "size", "outputs"),
    [("ldva-in-keras.md", "digits", 32, 10), ("transfer-in-keras.md", "faces", 224, 2)],
)
def test_the_guide_trains_logs_and_saves(page, name, size, outputs, monkeypatch):
    monkeypatch.setattr(tfds, "load", synthetic_set)
    monkeypatch.setattr(backbones, "load_backbone", tiny_backbone)
    text = (ROOT / "docs/papers" / page).read_text("utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})

    assert {path.parent.name for path in Path("logs").rglob("events.*")} == {"train", "validation"}
    pixels = RNG.uniform(0, 255, (3, size, size, 3)).astype("float32")
    saved_model = tf.saved_model.load(f"{name}_saved_model")
    served = saved_model.serve(pixels)
    assert served.shape == (3, outputs) and np.isfinite(served).all()
    np.testing.assert_allclose(served, keras.saving.load_model(f"{name}.keras")(pixels), atol=1e-5)
