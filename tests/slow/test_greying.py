"""How `convnet` makes one channel of three."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from keras_attr.backbones.greying import by_brightness, by_contrast


def likeness(greys, shape):
    return abs(np.corrcoef(np.ravel(greys), shape.ravel())[0, 1])


def test_ink_as_bright_as_its_textured_ground_shows_only_by_contrast():
    ground = np.random.default_rng(0).uniform(60, 190, (1, 28, 28, 1)).repeat(3, axis=-1)
    stroke = np.zeros((1, 28, 28, 1), bool)
    stroke[:, 5:23, 12:16] = True
    pixels = np.where(stroke, (220, 60, 95), ground).astype("float32")
    assert likeness(by_brightness(pixels), stroke) < 0.1
    assert likeness(by_contrast(pixels), stroke) > 0.9


@given(st.integers(0, 1000), st.sampled_from([0, 1, 30, 255]))
def test_a_grey_image_comes_out_as_by_brightness(seed, reach):
    pixels = np.random.default_rng(seed).uniform(0, reach, (3, 16, 16, 1)).round()
    pixels = pixels.repeat(3, axis=-1).astype("float32")
    np.testing.assert_allclose(by_contrast(pixels), by_brightness(pixels), atol=2e-3)


@given(st.integers(0, 1000))
def test_an_image_does_not_depend_on_those_beside_it(seed):
    pixels = np.random.default_rng(seed).choice([0, 255], (4, 8, 8, 3)).astype("float32")
    pixels[0] = (255, 0, 0)
    together = np.asarray(by_contrast(pixels))
    assert np.isfinite(together).all() and abs(together[0]).max() < 0.01
    np.testing.assert_allclose(by_contrast(pixels[1:2]), together[1:2], atol=1e-4)
