"""Decodes images as people save them, within the limits of `limits.py`."""

import contextlib
import io
import math
import os
import struct
import warnings
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from keras_attr.errors import InputError, UnreadableImage
from keras_attr.preprocessing import contrast, limits
from keras_attr.preprocessing.contrast import Extent, Levels
from keras_attr.preprocessing.metadata import JPEG, PNG, TIFF, Metadata, separate
from keras_attr.preprocessing.pixels import flattened, resize_array

if TYPE_CHECKING:
    from keras_attr.preprocessing.tiff import Tiff

_SUFFIXES_OF = {
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "PNG": ".png .apng",
    "WEBP": ".webp",
    "AVIF": ".avif",
    "BMP": ".bmp",
    "GIF": ".gif",
    "TIFF": ".tif .tiff",
    "PPM": ".ppm .pgm .pbm .pnm",
    "JPEG2000": ".jp2 .j2k .jpf .jpx",
    "HEIF": ".heic .heif .hif",
}
# HEIC is here even without its extra, so that such a file is named with the remedy.
SUFFIXES = frozenset(" ".join(_SUFFIXES_OF.values()).split())

# Naming the formats keeps Pillow from handing a disguised EPS file to Ghostscript.
_FORMATS = list(_SUFFIXES_OF)
try:
    import pillow_heif

    pillow_heif.register_heif_opener()
except ImportError:
    _FORMATS.remove("HEIF")

# In one block, a large image goes back to the system. Each thread's heap would keep small blocks.
Image.core.set_block_size(2**30)
# MAX_PIXELS is the limit, and it lies above the size at which Pillow starts to warn.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
# Pillow warns of each broken EXIF tag, without naming the file. The picture is none the worse.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")

# What the decoders raise on damaged bytes.
_DAMAGE = (
    OSError,
    SyntaxError,
    ValueError,
    TypeError,
    LookupError,
    EOFError,
    ArithmeticError,
    AttributeError,
    RuntimeError,
    struct.error,
)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = [_TURNS[orientation] for orientation in range(5, 9)]
# What a decoder holds at its peak. Pillow's own image takes 4, and most decoders little more.
_BYTES_PER_PIXEL = {"WEBP": 16, "JPEG2000": 16, "AVIF": 14, "HEIF": 14}

# A large image is decoded at no less than this many times the size that it is resized to.
_DETAIL_KEPT = 3
# A JPEG's decoder can reduce it for nothing. Other formats are reduced only past this size.
_MOST_UNREDUCED_PIXELS = 2**24
# Pillow's resizing is several times quicker than NumPy's, but may be a level off the SavedModel's.
_MOST_PIXELS_RESIZED_EXACTLY = 128 * 128

ImageLike = bytes | str | os.PathLike[str]


class _Decoded(NamedTuple):
    picture: Image.Image  # RGB, and not yet upright.
    box: tuple[float, float, float, float] | None  # A reduced image ends inside its last pixels.
    turn: Image.Transpose | None


def load_image(image: ImageLike, size: int, levels: Levels | None = None) -> np.ndarray:
    """Reads a path or encoded bytes into upright uint8 RGB `[size, size, 3]`."""
    picture, box, turn = _decoded(image, _DETAIL_KEPT * size, levels)
    if picture.width * picture.height <= _MOST_PIXELS_RESIZED_EXACTLY and box is None:
        return resize_array(np.asarray(_turned(picture, turn)), size)
    return np.array(_turned(picture.resize((size, size), Image.Resampling.BILINEAR, box), turn))


def load_resized(image: ImageLike, size: tuple[int, int], levels: Levels | None) -> Image.Image:
    """Reads an image upright, at this width and height."""
    picture, box, turn = _decoded(image, _DETAIL_KEPT * min(size), levels)
    stored_size = size[::-1] if turn in _SIDEWAYS else size
    return _turned(picture.resize(stored_size, Image.Resampling.BILINEAR, box), turn)


def upright_size(encoded: bytes) -> tuple[int, int]:
    """Returns the width and height, from the header alone."""
    with _refusing_damage():
        return _ImageFile(encoded).upright_size


def decode(
    image: ImageLike, least_side: int | None = None, levels: Levels | None = None
) -> np.ndarray:
    """Reads a path or encoded bytes into upright uint8 RGB `[H, W, 3]`.

    With `least_side`, a large image may come out as small as that, which is much quicker.
    `levels` is the scale of an image of more than 8 bits, which is otherwise scaled by itself.
    """
    return np.asarray(open_picture(image, least_side, levels))


def open_picture(
    image: ImageLike, least_side: int | None = None, levels: Levels | None = None
) -> Image.Image:
    """`decode`, for a caller that goes on with Pillow."""
    picture, _, turn = _decoded(image, least_side, levels)
    return _turned(picture, turn)


def shared_levels(contents: Iterable[bytes]) -> Levels | None:
    """The one scale of a set's images of more than 8 bits. Unreadable ones are passed over."""
    return contrast.levels_of(map(extent_in, contents))


def extent_in(encoded: bytes) -> Extent | None:
    """Returns the range of a deep image's values. For 8 bits, it reads only the header."""
    if encoded.startswith(JPEG):
        return None
    with contextlib.suppress(UnreadableImage), _refusing_damage():
        file = _ImageFile(encoded)
        if file.is_deep:
            with file.decoding():
                return contrast.extent_of(file.samples()[0])
    return None


def open_deep_grey(encoded: bytes) -> Image.Image | None:
    """Opens a deep grey image upright and at full depth. Any other image gives None."""
    with _refusing_damage():
        file = _ImageFile(encoded)
        if not file.is_deep:
            return None
        with file.decoding():
            colours, _ = file.samples()
        if colours.shape[-1] > 1:
            return None
        grey = colours[..., 0] if colours.dtype == np.uint16 else colours[..., 0].astype(np.float32)
        return _turned(Image.fromarray(grey), _TURNS.get(file.orientation))


def inspect(encoded: bytes, header_only: bool = False) -> float | None:
    """Raises `UnreadableImage` unless the image decodes; returns its EXIF time in seconds."""
    with _refusing_damage():
        file = _ImageFile(encoded)
        if not header_only:
            file.decode(least_side=64)
    try:
        return datetime.strptime(file.taken(), "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
    except _DAMAGE:
        return None


def check_not_blank(contents: Iterable[bytes], levels: Levels | None = None) -> None:
    """Raises if all images show one and the same colour. It stops at the first that does not."""
    colours = set[tuple[int, ...]]()
    for encoded in contents:
        pixels = decode(encoded, 64, levels)
        colours |= {tuple(pixels.min(axis=(0, 1))), tuple(pixels.max(axis=(0, 1)))}
        if len(colours) > 1:
            return
    if colours:
        raise InputError(
            "Every image is blank: all have one and the same colour all over, so there is nothing "
            "to learn from. Check how they were saved."
        )


def _decoded(image: ImageLike, least_side: int | None, levels: Levels | None) -> _Decoded:
    with _refusing_damage():
        encoded = image if isinstance(image, bytes) else Path(image).read_bytes()
        return _ImageFile(encoded).decode(least_side, levels)


class _ImageFile:
    """Reads the header, and refuses what is too large. It can be decoded once."""

    _image: ImageFile.ImageFile  # Unless tifffile decodes it.

    def __init__(self, encoded: bytes) -> None:
        self._content, metadata = separate(encoded)
        self._tiff = _open_tiff(encoded)
        self._is_for_tifffile = self._tiff is not None and not self._tiff.is_plain
        if self._tiff and self._is_for_tifffile:
            self._size, self.is_deep = self._tiff.size, self._tiff.is_deep
            self._metadata, self.orientation = Metadata(), self._tiff.orientation
        else:
            self._image = image = _open(self._content)
            self._size = image.size
            self.is_deep = image.mode.startswith(("I", "F")) or _is_deep_png(self._content)
            self._metadata = metadata or _metadata_of(image)
            # Pillow turns a TIFF as it loads it.
            self.orientation = 1 if self._tiff else self._metadata.orientation()
        self._bytes_per_pixel = (
            self._tiff.bytes_per_pixel
            if self._tiff
            else _bytes_per_pixel(self._image, self._content, self.is_deep)
        )
        limits.check_size(*self._size, self._bytes_per_pixel)

    @property
    def upright_size(self) -> tuple[int, int]:
        width, height = self._size
        return (height, width) if _TURNS.get(self.orientation) in _SIDEWAYS else (width, height)

    def taken(self) -> str:
        if self._tiff:
            return str(self._tiff.taken)
        exif = Image.Exif()
        exif.load(self._metadata.exif)
        return str(exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal))

    @contextlib.contextmanager
    def decoding(self, more_bytes: int = 0) -> Iterator[None]:
        """Waits for the memory, and frees it before another thread may have it."""
        with limits.DECODING.reserve(math.prod(self._size) * self._bytes_per_pixel + more_bytes):
            try:
                yield
            finally:
                if not self._is_for_tifffile:
                    self._image.close()
                    del self._image

    def decode(self, least_side: int | None, levels: Levels | None = None) -> _Decoded:
        box, factor = None, max(min(self._size) // least_side, 1) if least_side else 1
        if least_side and factor > 1 and self._content.startswith(JPEG):
            _, box = self._image.draft(None, (least_side, least_side)) or (None, None)
            # A progressive JPEG's coefficients are held at full size all the same.
            self._size = self._size if "progressive" in self._image.info else self._image.size
        if box or math.prod(self._size) <= _MOST_UNREDUCED_PIXELS:
            factor = 1
        with self.decoding(more_bytes=4 * math.prod(self._size) // factor**2):
            picture = self._at_8_bits(levels)
            if factor > 1:
                box = (0, 0, picture.width / factor, picture.height / factor)
            picture = flattened(picture, factor)
        return _Decoded(picture, box, _TURNS.get(self.orientation))

    def samples(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The colours at full depth, `[H, W, 1 to 3]`, and any alpha, `[H, W]`."""
        if self._tiff and self._is_for_tifffile:
            return self._tiff.read()
        if _is_deep_png(self._content):
            return _deep_png(self._content)
        samples = np.asarray(self._image)[..., None]
        return samples.astype(samples.dtype.newbyteorder("="), copy=False), None

    def _at_8_bits(self, levels: Levels | None) -> Image.Image:
        if self._tiff:
            self._tiff.note_unread_pages()
        if not (self.is_deep or self._is_for_tifffile):
            self._image.load()
            return self._image
        colours, alpha = self.samples()
        if self.is_deep:
            colours = contrast.to_8_bits(colours, levels)
        if alpha is not None:
            is_float = alpha.dtype.kind == "f"
            alpha = (alpha * 255 if is_float else alpha >> 8 * (alpha.itemsize - 1)).astype("uint8")
        if colours.shape[-1] == 2:  # They become red and green.
            colours = np.pad(colours, ((0, 0), (0, 0), (0, 1)))
        image = Image.fromarray(colours[..., 0] if colours.shape[-1] == 1 else colours)
        if alpha is None:
            return image
        image.putalpha(Image.fromarray(alpha))
        if self._tiff and self._tiff.is_premultiplied:
            return Image.merge(image.mode[:-1] + "a", image.split()).convert(image.mode)
        return image


def _turned(picture: Image.Image, turn: Image.Transpose | None) -> Image.Image:
    return picture if turn is None else picture.transpose(turn)


@contextlib.contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except UnreadableImage:
        raise
    except Image.DecompressionBombError:
        raise UnreadableImage(f"this image has more than {limits.MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        hint = "" if "HEIF" in _FORMATS else " (HEIC needs the `heic` extra)"
        formats = f"{', '.join(_FORMATS[:-1])} or {_FORMATS[-1]}"
        raise UnreadableImage(f"this file is not a {formats} image{hint}") from None
    except _DAMAGE as error:
        raise UnreadableImage(_in_plain_words(error)) from error


def _in_plain_words(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"this file cannot be opened ({error.strerror})"
    if "truncated" in str(error).lower():
        return "this image is cut short"
    return "this image is damaged, or saved in a way that cannot be read"


def _open(picture: bytes) -> ImageFile.ImageFile:
    if not picture:
        raise UnreadableImage("this file is empty")
    try:
        opened = Image.open(io.BytesIO(picture), formats=_FORMATS)
    except UnidentifiedImageError:
        if picture.startswith((JPEG, PNG)):
            raise UnreadableImage("this image is cut short or damaged") from None
        raise
    if opened.format == "BMP" and opened.mode == "1" and picture[28] == 8:
        # Pillow takes a palette of black and white for one bit a pixel. Claim a third colour.
        return _open(picture[:46] + b"\3" + picture[47:])
    return opened


def _metadata_of(opened: Image.Image) -> Metadata:
    return Metadata(opened.info.get("exif") or b"", opened.info.get("xmp") or b"")


def _open_tiff(encoded: bytes) -> "Tiff | None":
    if not encoded.startswith(TIFF):
        return None
    from keras_attr.preprocessing.tiff import Tiff  # Slow to import.

    return Tiff(encoded)


def _bytes_per_pixel(image: Image.Image, content: bytes, is_deep: bool) -> int:
    if _is_deep_png(content):
        return 16 if image.mode.startswith("RGB") else 8
    if "progressive" in image.info:
        return 2 * len(image.getbands()) + 4
    return max(_BYTES_PER_PIXEL.get(image.format or "", 4), 12 * is_deep)


def _is_deep_png(content: bytes) -> bool:
    return content.startswith(PNG) and content[12:16] == b"IHDR" and content[24] == 16


def _deep_png(content: bytes) -> tuple[np.ndarray, np.ndarray | None]:
    import imagecodecs  # Pillow would keep only the high bytes of colour.

    samples = np.atleast_3d(imagecodecs.png_decode(content))
    if samples.shape[-1] % 2:
        return samples, None
    # What is nowhere even a quarter opaque is no alpha, but a further band of 12 or 14 bits.
    is_band = 0 < samples[..., -1].max() <= contrast.NARROW_SHARE * contrast.FULL_16_BITS
    return samples[..., :-1], None if is_band else samples[..., -1]
