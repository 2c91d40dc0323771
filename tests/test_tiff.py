"""TIFFs of microscopes and satellites show what a plain picture of the same bands shows."""

import io
import itertools

import numpy as np
import pytest
import tifffile

from keras_attr.errors import UnreadableImage
from keras_attr.preprocessing import files
from tests.image_formats import deep_png
from tests.support import encoded

BANDS = np.random.default_rng(0).integers(1, 255, (20, 24, 5), np.uint8)
RGB, PLANES = BANDS[..., :3], np.moveaxis(BANDS, -1, 0)
RED_AND_GREEN = RGB * np.uint8([1, 1, 0])
DEEP = BANDS.astype(np.uint16) * 9 + 600
STACK = np.stack([PLANES[:2] // 2, PLANES[:2], PLANES[:2] // 3])


def tiff(values, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, values, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (PLANES[:2], {"imagej": True, "metadata": {"axes": "CYX"}}),
        (PLANES[:2], {"ome": True, "metadata": {"axes": "CYX"}}),
        (PLANES[:2], {"metadata": None}),
        (BANDS[..., :2], {}),
        (BANDS[..., :2], {"photometric": "minisblack", "planarconfig": "contig"}),
        (STACK, {"imagej": True, "metadata": {"axes": "ZCYX"}}),
        (STACK.swapaxes(0, 1), {"ome": True, "metadata": {"axes": "CZYX"}}),
        (STACK[1:], {"imagej": True, "metadata": {"axes": "TCYX"}}),
        (STACK, {"metadata": {"axes": "ZCYX"}}),
    ],
)
def test_both_channels_are_seen(values, options):
    np.testing.assert_array_equal(files.decode(tiff(values, **options)), RED_AND_GREEN)


@pytest.mark.parametrize("photometric", ["rgb", "minisblack"])
@pytest.mark.parametrize("bands", [3, 4, 5])
def test_any_layout_of_bands_gives_the_first_three(photometric, bands):
    plain = deep_png(DEEP[..., :3])
    storages = [{}, {"compression": "lzw", "byteorder": ">"}, {"tile": (16, 16), "bigtiff": True}]
    for planar, storage in itertools.product(("contig", "separate"), storages):
        options = {"photometric": photometric, "planarconfig": planar} | storage
        for values, expected in ((BANDS, RGB), (DEEP, files.decode(plain))):
            stored = np.moveaxis(values[..., :bands], -1, 0 if planar == "separate" else -1)
            content = tiff(stored, **options)
            np.testing.assert_array_equal(files.decode(content), expected)
        assert files.extent_in(content) == files.extent_in(plain)


def test_a_band_that_is_tagged_as_alpha_is_left_out_and_a_line_says_so(caplog):
    from keras_attr.preprocessing.tiff import _warn_once

    _warn_once.cache_clear()
    saturated = BANDS[..., :4].copy()
    saturated[0, :, 3] = 255
    for _ in range(2):
        np.testing.assert_array_equal(files.decode(tiff(saturated, extrasamples=[2])), RGB)
    assert caplog.messages == ["A TIFF has 4 bands or channels. Only the first three are read."]
    four, three = (files.decode(deep_png(DEEP[..., :bands])) for bands in (4, 3))
    np.testing.assert_array_equal(four, three)


@pytest.mark.parametrize("kind", ["unassalpha", "assocalpha"])
@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_true_alpha_is_still_transparency(kind, scale):
    rgba = np.dstack([RGB, np.full(RGB.shape[:2], 255, np.uint8)])
    rgba[:5] = 0
    content = tiff(rgba * scale, extrasamples=[kind])
    np.testing.assert_array_equal(files.decode(content), files.decode(encoded(rgba)))


def test_orientation_inversion_and_gaps_are_honoured():
    grey = PLANES[0].astype(np.uint16) * 257
    turned = tiff(np.rot90(grey), extratags=[(274, "H", 1, 6)])
    for content in (turned, tiff(65_535 - grey, photometric="miniswhite")):
        np.testing.assert_array_equal(files.decode(content)[..., 0], PLANES[0])
        np.testing.assert_array_equal(files.open_deep_grey(content), grey)
    heights = PLANES[0].astype(np.float32)
    heights[:4] = -9999
    assert files.extent_in(tiff(heights, extratags=[(42113, "s", 0, "-9999")])).low > 0


def test_a_damaged_tiff_is_read_or_refused_in_words():
    rng, whole = np.random.default_rng(0), tiff(STACK.astype(np.uint16), imagej=True)
    refused = 0
    for _ in range(300):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[rng.integers(4, 300, 3)] = rng.integers(0, 256, 3)
        try:
            assert files.decode(damaged.tobytes()).shape[2] == 3
        except UnreadableImage:
            refused += 1
    assert 0 < refused < 300
