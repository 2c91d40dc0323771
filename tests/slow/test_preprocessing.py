"""Training, `predict` and the SavedModel see the same pixels, or the SavedModel refuses."""

import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from keras_attr.errors import UnreadableImage
from keras_attr.preprocessing import contrast, files, load_image
from keras_attr.preprocessing.graph import formats
from keras_attr.preprocessing.graph.formats import decode_batch
from tests.image_formats import bmp_32, chunk, deep_png, deep_tiff, exif, with_chunk, with_segment
from tests.support import ROOT, encoded

RGB = np.zeros((24, 40, 3), np.uint8)
RGB[:, :20], RGB[:12, 20:], RGB[12:, 20:] = (200, 40, 40), (40, 200, 40), (255, 255, 255)
PICTURE = Image.fromarray(RGB)
GREY = np.asarray(PICTURE.convert("L"))
CUT_OUT = np.dstack([RGB, np.full(GREY.shape, 255, np.uint8)])
CUT_OUT[12:, 20:] = 0
PNG, JPEG = encoded(RGB), encoded(RGB, "JPEG", quality=100, subsampling=0)
NOISE = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)

# Every level from black to white, so that stretching a deep copy gives it back.
RAMP = (np.arange(64 * 64) // 16).reshape(64, 64).astype(np.uint16)
COLOUR_RAMP = np.dstack([RAMP, RAMP.T, 255 - RAMP])
OPAQUE = np.full_like(RAMP, 65535)
ORIENTATIONS = range(1, 9)


def changed(values, **at):
    copy = values.copy()
    for place, value in zip([(0, 0), (-1, -1)], at.values(), strict=False):
        copy[place] = value
    return copy


def two_colours():
    image = Image.fromarray((GREY > 128).astype(np.uint8))
    image.putpalette([0, 0, 0, 255, 255, 255])
    return image


def animated(format, first=PICTURE, **options):
    later = [Image.fromarray(255 - RGB)]
    return encoded(first, format, save_all=True, append_images=later, **options)


def gif_of_part_of_its_screen():
    whole = encoded(RGB, "GIF")
    return whole[:6] + struct.pack("<HH", 50, 30) + whole[10:]


CLEAR = Image.fromarray(CUT_OUT)
CMYK = encoded(PICTURE.convert("CMYK"), "JPEG", quality=100)
BGRA = CUT_OUT[..., [2, 1, 0, 3]]
SERVABLE = {
    "png": (PNG, RGB),
    "jpeg": (JPEG, RGB),
    "progressive jpeg": (encoded(GREY, "JPEG", quality=100, progressive=True), GREY),
    "mpo": (animated("MPO", quality=100, subsampling=0), RGB),
    "cmyk jpeg": (CMYK, RGB),
    "grey jpeg": (encoded(GREY, "JPEG", quality=100), GREY),
    "lossless webp": (encoded(RGB, "WEBP", lossless=True), RGB),
    "lossy webp": (encoded(GREY, "WEBP", quality=100), GREY),
    "alpha webp": (encoded(CUT_OUT, "WEBP", quality=100, lossless=True), RGB),
    "lossy alpha webp": (encoded(CLEAR.convert("LA"), "WEBP", quality=100), GREY),
    "bmp": (encoded(RGB, "BMP"), RGB),
    "grey bmp": (encoded(GREY, "BMP"), GREY),
    "palette bmp": (encoded(PICTURE.quantize(3), "BMP"), RGB),
    "black and white palette bmp": (encoded(two_colours(), "BMP"), 255 * (GREY > 128)),
    "padded bmp": (bmp_32(np.dstack([RGB[..., ::-1], 0 * GREY])), RGB),
    "alpha bmp": (bmp_32(BGRA, (0xFF0000, 0xFF00, 0xFF, 0xFF000000)), RGB),
    "gif": (encoded(RGB, "GIF"), RGB),
    "animated gif": (animated("GIF", loop=0, duration=50, comment=b"," * 600), RGB),
    "transparent gif": (encoded(CUT_OUT, "GIF"), RGB),
    "transparent gif with its own palette": (
        encoded(CUT_OUT, "GIF", include_color_table=True, loop=0),
        RGB,
    ),
    "animated png": (animated("PNG"), RGB),
    "palette png": (encoded(PICTURE.quantize(3)), RGB),
    "alpha png": (encoded(CUT_OUT), RGB),
    "palette png with transparency": (encoded(CLEAR.quantize(3)), RGB),
    "png with a colour key": (encoded(CUT_OUT[..., :3], transparency=(0, 0, 0)), RGB),
    "grey png with a key": (encoded(CLEAR.convert("L"), transparency=0), GREY),
    "grey png with alpha": (encoded(CLEAR.convert("LA")), GREY),
    "1-bit png": (encoded(GREY > 128), 255 * (GREY > 128)),
    "grey png": (encoded(GREY), GREY),
    "16-bit png": (encoded(GREY.astype(np.uint16) * 256 + 99), GREY),
    "16-bit png with a key": (
        encoded(np.asarray(CLEAR.convert("L"), np.uint16) * 257, transparency=0),
        GREY,
    ),
    "16-bit alpha png": (deep_png(CUT_OUT.astype(np.uint16) * 257), RGB),
    "dim picture saved in 16 bits": (encoded(RAMP // 8 * 257), RAMP // 8),
    "flat 16-bit png": (encoded(0 * RAMP + 30_000), 0 * RAMP + 117),
    "12 bits in 16": (encoded(RAMP * 16), RAMP),
    "14 bits in 16": (encoded(RAMP * 64), RAMP),
    "12-bit colour in 16": (deep_png(COLOUR_RAMP * 16), COLOUR_RAMP),
    "12-bit grey with alpha": (deep_png(np.dstack([RAMP * 16, OPAQUE])), RAMP),
    "thermal": (encoded(29_000 + RAMP * 3), RAMP),
    "thermal with a dead and a hot pixel": (
        encoded(changed(29_000 + RAMP * 3, dead=0, hot=65_535)),
        RAMP,
    ),
    "one faint spot": (encoded(changed(0 * RAMP, spot=40)), changed(0 * RAMP, spot=255)),
}
PILLOW_ONLY = {
    "tiff": (encoded(RGB, "TIFF"), RGB),
    "turned tiff": (encoded(np.rot90(RGB), "TIFF", tiffinfo={0x0112: 6}), RGB),
    "16-bit tiff": (encoded(GREY.astype(np.uint16) * 257, "TIFF"), GREY),
    "12-bit colour tiff": (deep_tiff(COLOUR_RAMP * 16), COLOUR_RAMP),
    "deflated 12-bit colour tiff": (deep_tiff(COLOUR_RAMP * 16, ">", True), COLOUR_RAMP),
    "signed tiff": (encoded(RAMP.astype(np.int32) * 8 - 1000, "TIFF"), RAMP),
    "float tiff": (encoded(GREY.astype(np.float32) / 255, "TIFF"), GREY),
    "float tiff up to 255": (encoded(GREY.astype(np.float32), "TIFF"), GREY),
    "float tiff just past 1": (encoded(RAMP.astype(np.float32) / 250, "TIFF"), RAMP),
    "float tiff with gaps": (
        encoded(changed(RAMP.astype(np.float32) / 255, gap=np.nan, peak=np.inf), "TIFF"),
        RAMP,
    ),
    "animated webp": (animated("WEBP", lossless=True), RGB),
    "1-bit bmp": (encoded(GREY > 128, "BMP"), 255 * (GREY > 128)),
    "bmp in another order": (bmp_32(CUT_OUT, (0xFF, 0xFF00, 0xFF0000, 0xFF000000)), RGB),
    "cmyk jpeg from no Adobe program": (CMYK.replace(b"Adobe", b"Other"), RGB),
    "avif": (encoded(GREY, "AVIF", quality=100), GREY),
    "turned avif": (encoded(np.rot90(GREY), "AVIF", quality=100, exif=exif(6)), GREY),
    "ppm": (encoded(RGB, "PPM"), RGB),
    "12-bit pgm": (encoded(RAMP * 16, "PPM"), RAMP),
    "jpeg 2000": (encoded(RGB, "JPEG2000"), RGB),
    "heic": (encoded(GREY, "HEIF", quality=100), GREY),
    "turned heic": (
        encoded(np.rot90(GREY), "HEIF", quality=100, exif=b"Exif\0\0" + exif(6)),
        GREY,
    ),
}


def png_claiming(side):
    return PNG[:8] + chunk(b"IHDR", struct.pack(">IIBB3x", side, side, 8, 2)) + PNG[33:]


BAD = [
    b"",
    b"text",
    b"BM",
    b"GIF89a",
    b"RIFF\0\0\0\0WEBPVP8X",
    b"\xff\xd8\xff junk",
    encoded(NOISE)[:500],
    encoded(NOISE, "JPEG")[:900],
    encoded(NOISE, "AVIF")[:900],
    png_claiming(12_000),
]


@pytest.fixture(scope="module")
def served():
    """Gives the graph's pixels at full size, or None where it refuses."""

    def decode(content):
        try:
            return formats.decode(tf.constant(content)).numpy()
        except tf.errors.OpError:
            return None

    return decode


@pytest.mark.parametrize("kind", SERVABLE | PILLOW_ONLY)
def test_every_ordinary_file_gives_the_same_picture(kind):
    content, expected = (SERVABLE | PILLOW_ONLY)[kind]
    assert files.inspect(content) is None
    difference = files.decode(content).astype(int) - np.atleast_3d(expected)
    assert np.abs(difference).mean() < (1.5 if "jp" in kind or "lossy" in kind else 0.5)


@pytest.mark.parametrize("kind", SERVABLE)
def test_the_graph_decodes_as_training_does(kind, served):
    content, _ = SERVABLE[kind]
    np.testing.assert_allclose(served(content), files.decode(content), atol="cmyk" in kind)


def test_the_graph_refuses_what_it_would_get_wrong(served):
    contents = {kind: content for kind, (content, _) in PILLOW_ONLY.items()}
    contents["gif of part of its screen"] = gif_of_part_of_its_screen()
    contents["endless png"] = PNG[:33] + chunk(b"tEXt", b"a\0") * 2**14 + PNG[33:]
    assert [kind for kind, content in contents.items() if served(content) is not None] == []


def xmp(orientation):
    return f'<rdf:Description tiff:Orientation="{orientation}"/>'.encode()


def as_hexadecimal(content):
    lines = (b"Exif\0\0" + content).hex("\n", 36)
    return f"\nexif\n{len(content) + 6:8}\n{lines}\n".encode()


RAW_PROFILE = b"Raw profile type exif\0"
LONG_NOTE = NOISE.tobytes() * 5
TURNED = {
    "jpeg": lambda n: with_segment(JPEG, b"Exif\0\0" + exif(n)),
    "big-endian jpeg": lambda n: with_segment(JPEG, b"Exif\0\0" + exif(n, ">")),
    "jpeg with a long": lambda n: with_segment(JPEG, b"Exif\0\0" + exif(n, ">", kind=4)),
    "jpeg with a thumbnail first": lambda n: with_segment(
        with_segment(JPEG, b"Exif\0\0" + exif(n)),
        b"Photoshop 3.0\0" + with_segment(JPEG, b"Exif\0\0" + exif(3)),
        marker=0xED,
    ),
    "jpeg with fill bytes": lambda n: (
        b"\xff\xd8\xff\xff" + with_segment(JPEG, b"Exif\0\0" + exif(n))[2:]
    ),
    "jpeg with xmp": lambda n: encoded(RGB, "JPEG", xmp=xmp(n)),
    "jpeg whose xmp is stale": lambda n: encoded(
        RGB, "JPEG", xmp=xmp(6), exif=b"Exif\0\0" + exif(n)
    ),
    "png": lambda n: with_chunk(PNG, b"eXIf", exif(n, kind=4)),
    "png with exif last": lambda n: with_chunk(PNG, b"eXIf", exif(n, ">"), at=-12),
    "png with hexadecimal": lambda n: with_chunk(
        PNG, b"tEXt", RAW_PROFILE + as_hexadecimal(exif(n))
    ),
    "png with deflated hexadecimal": lambda n: with_chunk(
        PNG, b"zTXt", RAW_PROFILE + b"\0" + zlib.compress(as_hexadecimal(exif(n) + LONG_NOTE), 0)
    ),
    "png with xmp": lambda n: with_chunk(PNG, b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + xmp(n)),
    "png with deflated xmp": lambda n: with_chunk(
        PNG, b"iTXt", b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(xmp(n))
    ),
    "webp": lambda n: encoded(RGB, "WEBP", lossless=True, exif=exif(n), icc_profile=b"odd"),
    "big-endian webp": lambda n: encoded(RGB, "WEBP", exif=exif(n, ">")),
    "webp with xmp": lambda n: encoded(RGB, "WEBP", xmp=xmp(n)),
}


@pytest.mark.parametrize("kind", TURNED)
def test_all_orientations_are_turned_as_pillow_turns_them(kind, served):
    seen = set()
    for content in map(TURNED[kind], ORIENTATIONS):
        expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
        np.testing.assert_array_equal(files.decode(content), expected)
        np.testing.assert_array_equal(served(content), expected)
        seen.add(expected.tobytes())
    assert len(seen) == len(ORIENTATIONS)


def turned_jpeg_with(*entries):
    return with_segment(JPEG, b"Exif\0\0" + exif(6, before=entries))


TURNED_PNG = with_chunk(PNG, b"eXIf", exif(6))
BROKEN_METADATA = {
    "resolution as text": turned_jpeg_with((0x011A, 2, 3, b"72"), (0x0128, 3, 1, b"\2")),
    "resolution as one letter": turned_jpeg_with((0x011A, 2, 2, b"7"), (0x0128, 3, 1, b"\2")),
    "a value past the end": turned_jpeg_with((0x010F, 2, 99, b"\xff\xff")),
    "a directory past the end": turned_jpeg_with((0x8769, 4, 1, b"\xff\xff")),
    "a cut colour profile": with_segment(turned_jpeg_with(), b"ICC_PROFILE\0", marker=0xE2),
    "a wrong checksum on a note": TURNED_PNG[:33] + b"\0\0\0\2tEXta\0oops" + TURNED_PNG[33:],
    "a huge note": with_chunk(TURNED_PNG, b"zTXt", b"a\0\0" + zlib.compress(b"a" * 2**21)),
}


@pytest.mark.parametrize("kind", BROKEN_METADATA)
def test_broken_metadata_loses_neither_the_picture_nor_its_orientation(kind, served):
    content = BROKEN_METADATA[kind]
    expected = np.rot90(files.decode(JPEG if content.startswith(b"\xff") else PNG), -1)
    assert files.inspect(content) is None
    np.testing.assert_array_equal(files.decode(content), expected)
    np.testing.assert_array_equal(served(content), expected)


@given(st.sampled_from("<>"), st.dictionaries(st.integers(0, 37), st.integers(0, 255), max_size=3))
def test_both_sides_agree_however_the_exif_is_damaged(served, order, damage):
    block = bytearray(exif(6, order, before=[(0x8769, 4, 1, b"\x08")]))
    for at, value in damage.items():
        block[at] = value
    for length in (0, 7, 21, 33, 34, 38):
        content = with_segment(JPEG, b"Exif\0\0" + bytes(block[:length]))
        assert files.inspect(content) is None
        np.testing.assert_array_equal(served(content), files.decode(content))


@given(st.integers(0, 65_535), st.integers(0, 16), st.integers(1, 4))
def test_both_sides_agree_on_any_16_bit_png(served, darkest, bits, channels):
    samples = darkest + np.random.default_rng(bits).integers(0, 2**bits, (40, 50, channels))
    content = deep_png(samples.clip(max=65_535))
    np.testing.assert_array_equal(served(content), files.decode(content))


def test_the_contrast_rule_by_hand():
    def levels(*values, dtype=np.uint16):
        return contrast.to_8_bits(np.array(values, dtype)).tolist()

    assert levels(0, 8192, 16_385) == [0, 32, 64]
    assert levels(0, 8192, 16_384) == [0, 128, 255]
    assert levels(-3, np.nan, 1, 5, dtype=np.float32) == [0, 0, 128, 255]
    assert levels(np.nan, dtype=np.float32) == [0]


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "HEIF"])
def test_the_time_of_a_photograph_is_read(format):
    tags = Image.Exif()
    tags.get_ifd(0x8769)[0x9003] = "1970:01:01 00:01:05"
    assert files.inspect(encoded(RGB, format, exif=tags.tobytes())) == 65


def test_a_batch_is_resized_as_in_training_and_bad_bytes_are_invalid_alone():
    good = [PNG, TURNED["jpeg"](6)]
    pixels, valid = decode_batch(tf.constant([*BAD, *good, b""]), 16)
    assert valid.numpy().tolist() == [False] * len(BAD) + [True, True, False]
    np.testing.assert_array_equal(pixels[-3:-1], [load_image(content, 16) for content in good])
    assert not decode_batch(tf.constant(BAD), 16)[1].numpy().any()


@pytest.mark.parametrize("spare", [0, -1])
def test_the_graph_reads_each_formats_size_from_its_header(spare, monkeypatch):
    monkeypatch.setattr(formats, "MAX_PIXELS", GREY.size + spare)
    decode = tf.function(formats.decode.python_function, autograph=False)
    for kind in ("png", "jpeg", "lossless webp", "lossy webp", "lossy alpha webp", "gif", "bmp"):
        content = tf.constant(SERVABLE[kind][0])
        if spare == 0:
            assert decode(content).shape == RGB.shape
        else:
            with pytest.raises(tf.errors.InvalidArgumentError):
                decode(content)


@pytest.mark.parametrize("content", BAD, ids=range(len(BAD)))
def test_pillow_refuses_what_is_damaged_or_too_large(content):
    for read in (files.inspect, files.decode):
        with pytest.raises(UnreadableImage, match="pixels" if content == BAD[-1] else None):
            read(content)


def test_files_are_read_without_tensorflow():
    script = "import sys, keras_attr.preprocessing.files; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


@pytest.mark.parametrize("size", [(333, 250), (1603, 1205)])
def test_a_photograph_is_resized_nearly_as_the_graph_resizes_it(size):
    photograph = Image.fromarray(NOISE[:12, :16]).resize(size, Image.Resampling.BICUBIC)
    content = with_segment(encoded(photograph, "JPEG", quality=95), b"Exif\0\0" + exif(6))
    served = decode_batch(tf.constant([content]), 64)[0][0].numpy()
    np.testing.assert_allclose(load_image(content, 64), served.astype(int), atol=2)


def test_a_large_jpeg_is_never_decoded_whole(monkeypatch):
    content, sizes, load = encoded(np.zeros((1600, 2400), np.uint8), "JPEG"), [], Image.Image.load
    monkeypatch.setattr(Image.Image, "load", lambda self: sizes.append(self.size) or load(self))
    load_image(content, 64)
    assert max(sizes) == (300, 200)


def test_an_image_of_the_right_size_is_loaded_exactly():
    pixels = np.tile(NOISE, (4, 4, 1))
    np.testing.assert_array_equal(load_image(encoded(pixels), 256), pixels)
