"""The masks that the workbench saves: PNG files of class numbers, and a list of the classes."""

import base64
import collections
import io
import posixpath
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, PngImagePlugin

from input_pipelines.documents import read_lines
from input_pipelines.image_files import as_text
from input_pipelines.masks.painting import held_size
from input_pipelines.packed.files import read_file
from keras_attr.errors import InputError, first_line
from keras_attr.preprocessing.files import inspect
from keras_attr.regions import UNLABELLED, Mask
from keras_attr.reporting.overlays import colours_of

PAINTED_MASKS = "painted_masks"
CLASS_LIST = f"{PAINTED_MASKS}/classes.txt"


class PaintedFile(NamedTuple):
    """A finished `mask` has its `strokes` as a note. An unfinished one is just its strokes."""

    mask: Mask
    strokes: Mask | None
    image: str
    revision: str

    @classmethod
    def read(cls, path: Path, classes: int) -> "PaintedFile":
        try:
            inspect(content := read_file(path), header_only=True)
            picture = Image.open(io.BytesIO(content), formats=["PNG"])
            held, notes = (
                picture.resize(held_size(picture.size), Image.Resampling.NEAREST),
                picture.info,
            )
            strokes = base64.b64decode(notes.get("strokes", ""))
            strokes_mask = Mask(strokes, picture.size) if strokes else None
        except (OSError, ValueError, SyntaxError) as error:
            raise InputError(f"The mask {path} cannot be read: {first_line(error)}") from error
        if held.mode not in ("P", "L") or any(held.histogram()[classes:UNLABELLED]):
            raise InputError(
                f"The mask {path} must hold the number of a line of {CLASS_LIST} in each pixel, "
                "counted from 0. Save it as an indexed PNG with its own palette."
            )
        mask = Mask.of(np.asarray(held), picture.size)
        return cls(mask, strokes_mask, str(notes.get("image", "")), str(notes.get("revision", "")))

    def to_png(self, names: Sequence[str]) -> bytes:
        """Has a palette, so that any viewer shows the classes."""
        picture, notes = self.mask.picture(self.mask.size), PngImagePlugin.PngInfo()
        colours = [ImageColor.getrgb(colour or "black") for colour in colours_of(names)]
        colours += [(255, 255, 255)] * (256 - len(colours))
        picture.putpalette([channel for colour in colours for channel in colour])
        notes.add_itxt("image", self.image)
        notes.add_text("revision", self.revision)
        if self.strokes:
            notes.add_text("strokes", base64.b64encode(self.strokes.png).decode())
        picture.save(buffer := io.BytesIO(), "PNG", pnginfo=notes, compress_level=3)
        return buffer.getvalue()


def is_painted(path: str) -> bool:
    return path.partition("/")[0] == PAINTED_MASKS


def painted_classes(folder: Path) -> list[str]:
    try:
        return "\n".join(read_lines(folder / CLASS_LIST)).rstrip().splitlines()
    except OSError as error:
        raise InputError(f"{folder / CLASS_LIST} names the masks' classes: {error}") from error


def paths_for(image: str) -> tuple[str, str]:
    """Where an image's mask lies. The second serves if an image of the same stem has the first."""
    return f"{PAINTED_MASKS}/{posixpath.splitext(image)[0]}.png", f"{PAINTED_MASKS}/{image}.png"


class Owners:
    """Finds the image that a mask belongs to."""

    def __init__(self, images: Collection[str]) -> None:
        self._images = collections.defaultdict(list)
        for image in images:
            for path in paths_for(image):
                self._images[path].append(image)

    def of(self, path: str, file: PaintedFile) -> str | None:
        images = self._images.get(as_text(path), [])
        return file.image if file.image in images else next(iter(images), None)
