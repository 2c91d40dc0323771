"""A drawing on a clear ground is seen, whatever its colour."""

import numpy as np
import pytest

from keras_attr.errors import InputError
from keras_attr.preprocessing import files
from keras_attr.preprocessing.sources import listed
from tests.image_formats import deep_png
from tests.support import encoded

STROKE = np.eye(16, dtype=bool)


def drawing(level, alpha=255):
    return (STROKE[..., None] * [level, level, level, alpha]).astype(np.uint8)


def saved_in_each_way(rgba):
    yield from (encoded(rgba), encoded(rgba[..., 2:]), encoded(rgba, "WEBP", lossless=True))
    yield from (deep_png(rgba.astype(np.uint16) * 257), encoded(rgba, "GIF"))
    yield encoded(rgba[..., :3], transparency=(0, 0, 0))


@pytest.mark.parametrize(("level", "ground"), [(255, 0), (241, 0), (240, 255), (9, 255)])
def test_a_white_drawing_lies_over_black_and_any_other_over_white(level, ground):
    rgba = drawing(level)
    for content in (*saved_in_each_way(rgba), encoded(rgba, "TIFF"), *listed(rgba)):
        assert (files.decode(content)[..., 0] == np.where(STROKE, level, ground)).all()


@pytest.mark.slow
def test_the_saved_model_chooses_the_same_ground():
    from keras_attr.preprocessing.graph import formats

    for rgba in (drawing(255), drawing(255, 90), drawing(241), drawing(240), drawing(0, 0)):
        for content in saved_in_each_way(rgba):
            np.testing.assert_array_equal(formats.decode(content), files.decode(content))


def test_the_web_page_chooses_the_same_ground(browser):
    import importlib.resources

    from tests.clients import hosted

    pixels_of = """async (bytes) => {
      const { pixelsOf } = await import("/alone.pixels.js");
      return [...(await pixelsOf(new Blob([new Uint8Array(bytes)]), 16))];
    }"""
    static = importlib.resources.files("train.web") / "static"
    with hosted(static) as address, browser.new_page() as page:
        page.goto(address)
        for content in map(encoded, (drawing(255), drawing(255, 90), drawing(240), drawing(0, 0))):
            pixels = page.evaluate(pixels_of, list(content))
            np.testing.assert_allclose(pixels, files.decode(content).ravel(), atol=1)


def test_a_set_of_blank_images_is_named():
    blank = [encoded(np.full((side, side), 255, np.uint8)) for side in (8, 9)]
    with pytest.raises(InputError, match="Every image is blank"):
        files.check_not_blank([*blank, encoded(drawing(0, 0))])
    for other in (drawing(255), np.zeros((8, 8), np.uint8)):
        files.check_not_blank([*blank, encoded(other)])
