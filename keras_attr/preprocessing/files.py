"""Decodes images as people save them, with Pillow."""

import contextlib
import io
import os
import warnings
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from keras_attr.errors import UnreadableImage
from keras_attr.preprocessing.resizing import MAX_PIXELS, resize

_SUFFIXES_OF = {
    "JPEG": ".jpg .jpeg .jpe .jfif .mpo",
    "PNG": ".png .apng",
    "WEBP": ".webp",
    "AVIF": ".avif",
    "BMP": ".bmp .dib",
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

# MAX_PIXELS is the limit, and it lies above the size at which Pillow starts to warn.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

ImageLike = bytes | str | os.PathLike[str]


def load_image(image: ImageLike, size: int) -> np.ndarray:
    """Reads a path or encoded bytes into upright uint8 RGB `[size, size, 3]`."""
    return resize(decode(image), size).numpy()


def decode(image: ImageLike) -> np.ndarray:
    """Reads a path or encoded bytes into upright uint8 RGB `[H, W, 3]`."""
    with _opened(image) as opened:
        return _to_rgb(ImageOps.exif_transpose(opened))


def inspect(encoded: bytes) -> float | None:
    """Raises `UnreadableImage` unless the whole image decodes; returns its EXIF time in seconds."""
    with _opened(encoded) as opened:
        opened.draft(None, (64, 64))
        opened.load()
        taken = opened.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
    try:
        return datetime.strptime(str(taken), "%Y:%m:%d %H:%M:%S").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None


@contextlib.contextmanager
def _opened(image: ImageLike) -> Iterator[Image.Image]:
    try:
        encoded = image if isinstance(image, bytes) else Path(image).read_bytes()
        with Image.open(io.BytesIO(encoded), formats=_FORMATS) as opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield opened
    except Image.DecompressionBombError:
        raise UnreadableImage(f"more than {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        hint = "" if "HEIF" in _FORMATS else " (HEIC needs the `heic` extra)"
        raise UnreadableImage(f"not a {', '.join(_FORMATS)} image{hint}") from None
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise UnreadableImage(str(error)) from error


def _to_rgb(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I") or image.mode == "F":
        # Pillow's own conversion clips deep greys to white.
        grey = np.asarray(image)
        scaled = grey * 255 if image.mode == "F" and grey.max() <= 1 else grey
        if image.mode != "F":
            scaled = grey >> 8 if image.mode != "I" or grey.max() > 255 else grey
        image = Image.fromarray(np.clip(scaled, 0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))
