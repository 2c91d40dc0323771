"""Images of more than 8 bits share one scale."""

import numpy as np
import pytest
import tensorflow as tf

from input_pipelines import loaders
from input_pipelines.folders import read_folder
from input_pipelines.image_set import concatenate
from keras_attr.preprocessing import files, load_image, resize
from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.graph.formats import decode_batch
from tests.image_formats import deep_png
from tests.support import encoded

RAMP = np.arange(24 * 32, dtype=np.uint16).reshape(24, 32)
COOL, HOT = encoded(30_000 + RAMP), encoded(31_233 + RAMP)
SHALLOW, WIDENED = encoded((RAMP // 8).astype(np.uint8)), encoded(RAMP // 8 * 257)


def test_the_scale_spans_the_set_with_a_tenth_to_spare():
    # The darkest and the brightest pixel are ignored: 30,001 to 31,999.
    assert files.shared_levels([COOL, HOT]) == pytest.approx((29_801.2, 32_198.8))


def test_what_is_not_of_the_scene_sets_no_scale():
    faulty = 30_500 + RAMP
    faulty[0, :2] = 0, 65_535
    others = [encoded(faulty), encoded(0 * RAMP + 9), SHALLOW, WIDENED, b"junk", COOL[:60]]
    assert files.shared_levels([COOL, HOT, *others]) == files.shared_levels([COOL, HOT])
    blinded = encoded(60_000 + RAMP)
    assert files.shared_levels([COOL, HOT] * 50 + [blinded]) == files.shared_levels([COOL, HOT])


def test_ordinary_pictures_keep_their_scale():
    photograph, floats = encoded(RAMP * 80), encoded((RAMP / 800).astype(np.float32), "TIFF")
    assert files.shared_levels([SHALLOW, WIDENED]) is None
    assert files.shared_levels([photograph, photograph, encoded(RAMP)]) == (0, 65_536)
    assert files.shared_levels([floats]) == (0, 1)
    assert files.shared_levels([photograph, floats]) is None
    for content in (SHALLOW, WIDENED):
        assert (files.decode(content, levels=Levels(9, 99))[..., 0] == RAMP // 8).all()


def test_the_graph_gives_the_same_pixels_on_any_scale():
    square = np.arange(32 * 32 * 3).reshape(32, 32, 3) + 29_500
    keyed = encoded(square.astype(np.uint8), transparency=(1, 2, 3))
    contents = [deep_png(square), deep_png(square[..., :1]), deep_png(square % 256 * 257), keyed]
    served = tf.function(lambda levels: decode_batch(tf.constant(contents), 32, levels)[0])
    for levels in (files.shared_levels([COOL, HOT]), Levels(30_000, 30_768), Levels(0, 0)):
        expected = [load_image(content, 32, levels) for content in contents]
        np.testing.assert_array_equal(served(tf.constant(levels, tf.float32)), expected)


def test_a_warmer_class_stays_brighter(tmp_path):
    for name, content in (("cool", COOL), ("hot", HOT)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "0.png").write_bytes(content)
    images = read_folder(tmp_path)
    images = concatenate([images.take(np.argsort(images.labels))])
    assert images.read(0) == COOL
    cool, hot = loaders.decoding(images, files.decode, resize, 8)(tf.range(2)).numpy()
    assert cool.max() < hot.min()
