"""Writes lines of text on a picture, in whichever installed fonts have their letters."""

import functools
import importlib.util
import itertools
import logging
import textwrap
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from keras_attr.names import printable

_LOG = logging.getLogger(__name__)

_LEAST_SIZE, _LETTERS_A_SIDE = 12, 22
_SHADE = 170  # How opaque the band behind the text is, of 255.
_FONTS_IN_USE = threading.Lock()  # FreeType's objects may not be shared between threads.
_STYLES = ("bold", "italic", "oblique", "light", "thin", "black")
_chosen_fonts: list[str] = []


def write_on(picture: Image.Image, lines: Sequence[str], colours: Sequence[str]) -> None:
    """Writes in the top left corner. Long lines are wrapped, and at most half is covered."""
    size = max(min(picture.size) // _LETTERS_A_SIDE, _LEAST_SIZE)
    height, pen = round(1.5 * size), ImageDraw.Draw(picture, "RGBA")
    with _FONTS_IN_USE:
        rows = [
            (part, colour)
            for line, colour in zip(lines, colours, strict=True)
            for part in _wrapped(printable(" ".join(line.split())), size, picture.width - size)
        ]
        if len(rows) > (most := max(picture.height // (2 * height), 3)):
            rows[most - 1 :] = [("…", colours[-1])]
        for row, (line, colour) in enumerate(rows):
            left, top = size / 2, row * height
            pen.rectangle((0, top, _width(line, size) + size, top + height - 1), (0, 0, 0, _SHADE))
            for text, font in _runs(line, size):
                pen.text((left, top + 1.1 * size), text, colour, font, anchor="ls")
                left += font.getlength(text)


def _wrapped(line: str, size: int, room: int) -> list[str]:
    if (width := _width(line, size)) <= room:
        return [line]
    # Letters differ in width, so it leaves a tenth spare.
    return textwrap.wrap(line, max(int(0.9 * len(line) * room / width), 1))


def _width(line: str, size: int) -> float:
    return sum(font.getlength(text) for text, font in _runs(line, size))


def _runs(line: str, size: int) -> list[tuple[str, ImageFont.FreeTypeFont]]:
    """Splits a line where the font changes. A letter that none has is given by its number."""
    runs = []
    for file, letters in itertools.groupby(line, _font_with):
        text = "".join(letters)
        runs.append((text if file else ascii(text)[1:-1], _font(file or _usual_font(), size)))
    return runs


@functools.lru_cache(maxsize=32)
def _font(file: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)


@functools.cache
def _usual_font() -> str:
    """DejaVu Sans, which comes with Matplotlib. Importing that is slow, and rarely needed."""
    package = importlib.util.find_spec("matplotlib")
    assert package and package.origin
    return str(Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf")


@functools.cache
def _font_with(letter: str) -> str | None:
    if letter.isascii() or letter == "…" or _has_letter(_usual_font(), letter):
        return _usual_font()
    # A font that was chosen before comes early, so that a word keeps to one.
    for file in (*_chosen_fonts, *_installed_fonts()):
        if _has_letter(file, letter):
            if file not in _chosen_fonts:
                _chosen_fonts.append(file)
            return file
    _warn_of_missing_font()
    return None


@functools.cache
def _installed_fonts() -> list[str]:
    from matplotlib.font_manager import findSystemFonts

    def plainest_first(file: str) -> tuple[Any, ...]:
        name = Path(file).name.lower()
        return any(style in name for style in _STYLES), "sans" not in name, name

    # A font of last resort has a box for every letter.
    files = [file for file in findSystemFonts() if "lastresort" not in file.lower()]
    return sorted(files, key=plainest_first)


def _has_letter(file: str, letter: str) -> bool:
    from matplotlib.ft2font import FT2Font

    try:
        # Pillow cannot open a font of bitmaps at any size.
        return bool(FT2Font(file).get_char_index(ord(letter)) and _font(file, _LEAST_SIZE))
    except (OSError, RuntimeError):
        return False


@functools.cache
def _warn_of_missing_font() -> None:
    _LOG.warning(
        "No installed font has all the letters of the labels, so some are drawn as numbers, such "
        "as \\u732b. Install a font for that script, such as Noto Sans."
    )
