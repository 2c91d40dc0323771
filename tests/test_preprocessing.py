import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from keras_attr.errors import UnreadableImage
from keras_attr.preprocessing import files, load_image, uploads
from tests.support import encoded

RGB = np.zeros((24, 40, 3), np.uint8)
RGB[:, :20], RGB[:12, 20:], RGB[12:, 20:] = (200, 40, 40), (40, 200, 40), (255, 255, 255)
PICTURE = Image.fromarray(RGB)
GREY = np.asarray(PICTURE.convert("L"))
CUT_OUT = np.dstack([RGB, np.full(GREY.shape, 255, np.uint8)])
CUT_OUT[12:, 20:] = 0


def rotated():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(np.rot90(RGB), "JPEG", exif=exif, quality=100, subsampling=0)


SERVABLE = {
    "png": (encoded(RGB), RGB),
    "jpeg": (encoded(RGB, "JPEG", quality=100, subsampling=0), RGB),
    "cmyk jpeg": (encoded(PICTURE.convert("CMYK"), "JPEG", quality=100), RGB),
    "grey jpeg": (encoded(GREY, "JPEG", quality=100), GREY),
    "lossless webp": (encoded(RGB, "WEBP", lossless=True), RGB),
    "lossy webp": (encoded(GREY, "WEBP", quality=100), GREY),
    "alpha webp": (encoded(CUT_OUT, "WEBP", quality=100, lossless=True), RGB),
    "bmp": (encoded(RGB, "BMP"), RGB),
    "gif": (encoded(RGB, "GIF"), RGB),
    "palette png": (encoded(PICTURE.quantize(3)), RGB),
    "alpha png": (encoded(CUT_OUT), RGB),
    "palette png with transparency": (encoded(Image.fromarray(CUT_OUT).quantize(3)), RGB),
    "grey png with alpha": (encoded(Image.fromarray(CUT_OUT).convert("LA")), GREY),
    "1-bit png": (encoded(GREY > 128), 255 * (GREY > 128)),
    "grey png": (encoded(GREY), GREY),
    "16-bit png": (encoded(GREY.astype(np.uint16) * 257), GREY),
}
PILLOW_ONLY = {
    "tiff": (encoded(RGB, "TIFF"), RGB),
    "16-bit tiff": (encoded(GREY.astype(np.uint16) * 257, "TIFF"), GREY),
    "float tiff": (encoded(GREY.astype(np.float32) / 255, "TIFF"), GREY),
    "exif rotation": (rotated(), RGB),
    "avif": (encoded(GREY, "AVIF", quality=100), GREY),
    "ppm": (encoded(RGB, "PPM"), RGB),
    "pgm": (encoded(GREY, "PPM"), GREY),
    "jpeg 2000": (encoded(RGB, "JPEG2000"), RGB),
    "heic": (encoded(GREY, "HEIF", quality=100), GREY),
}


def png_claiming(side):
    header = b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return encoded(RGB)[:12] + header + struct.pack(">I", zlib.crc32(header)) + encoded(RGB)[33:]


NOISE = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
BAD = [
    b"",
    b"text",
    b"BM",
    b"\xff\xd8\xff junk",
    encoded(NOISE)[:500],
    encoded(NOISE, "JPEG")[:900],
    png_claiming(12_000),
]


@pytest.mark.parametrize("kind", SERVABLE | PILLOW_ONLY)
def test_every_ordinary_file_gives_the_same_picture(kind):
    content, expected = (SERVABLE | PILLOW_ONLY)[kind]
    difference = files.decode(content).astype(int) - np.atleast_3d(expected)
    assert np.abs(difference).mean() < 1.5


def test_the_graph_decodes_and_resizes_as_training_does():
    contents = [content for content, _ in SERVABLE.values()] + [encoded(NOISE, "JPEG")]
    pixels, valid = uploads.decode_batch(tf.constant(contents), 16)
    assert valid.numpy().all()
    for kind, content, served in zip([*SERVABLE, "noise"], contents, pixels.numpy(), strict=True):
        np.testing.assert_allclose(served, load_image(content, 16), atol=1, err_msg=kind)


def test_bad_bytes_are_invalid_alone():
    pixels, valid = uploads.decode_batch(tf.constant([*BAD, encoded(RGB), b""]), 16)
    assert valid.numpy().tolist() == [False] * len(BAD) + [True, False]
    np.testing.assert_array_equal(pixels[-2], load_image(encoded(RGB), 16))
    assert not uploads.decode_batch(tf.constant(BAD), 16)[1].numpy().any()


@pytest.mark.parametrize("spare", [0, -1])
def test_the_graph_reads_each_formats_size_from_its_header(spare, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_PIXELS", 24 * 40 + spare)
    extended = encoded(CUT_OUT, "WEBP")
    for content in [content for content, _ in SERVABLE.values()] + [extended]:
        assert bool(uploads._within_limits(tf.constant(content))) == (spare == 0)


@pytest.mark.parametrize("content", BAD, ids=range(len(BAD)))
def test_pillow_refuses_what_is_damaged_or_too_large(content):
    with pytest.raises(UnreadableImage, match="pixels" if content == BAD[-1] else None):
        files.inspect(content)
