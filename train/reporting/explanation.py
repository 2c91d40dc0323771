"""The picture that `predict --explain` draws."""

import importlib.resources
import io
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from keras_attr.answers import Explanation
from keras_attr.heads.evidence import in_words
from keras_attr.names import printable
from keras_attr.preprocessing.files import decode
from keras_attr.preprocessing.thumbnails import SIDE
from keras_attr.reporting.pictures import PART_COLOURS, outlined, overlay, spotlight

_PANEL = 512
_LEAST_PANEL = 64
_LINE = 26
_MARGIN = 12
_CELL = 2 * _PANEL // 4
_MOST_LETTERS = 28
_PLACE, _PLACE_LETTERS, _RING = 190, 22, 16


def draw_explanation(path: Path, explanation: Explanation) -> Image.Image:
    """The image beside its evidence and its parts, and the training images most like it.

    For defects it is the image at its own size, with a line around each.
    """
    if explanation.heat_map is not None:
        return Image.fromarray(outlined(decode(path), explanation.heat_map))
    panels, legends = _panels(path, explanation), 2 + (explanation.evidence is not None)
    height = panels.height + legends * _LINE + 2 * _MARGIN
    height += SIDE + 2 * _LINE if explanation.nearest else 0
    reasons = [reason for reason in explanation.reasons if reason[0] in explanation.places]
    height += _PLACE + 3 * _LINE if reasons else 0
    sheet = Image.new("RGB", (max(2 * _PANEL, panels.width), height), "white")
    sheet.paste(panels, ((sheet.width - panels.width) // 2, 0))
    font = importlib.resources.files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    pen, top = ImageDraw.Draw(sheet), panels.height + _MARGIN
    pen.font = ImageFont.truetype(io.BytesIO(font.read_bytes()), 15)

    rival = f", ahead of {_short(explanation.runner_up)}" if explanation.runner_up else ""
    pen.text((_MARGIN, top), f"Answer: {_short(explanation.winner)}{rival}", "black")
    if explanation.evidence is not None:
        top += _LINE
        reason = f"The model judged it {in_words(explanation.views)}. " if explanation.views else ""
        pen.text(
            (_MARGIN, top), f"{reason}The second picture is bright where the evidence lay.", "black"
        )
    _legend(pen, top + _LINE, len(explanation.attention))
    if reasons:
        pen.text((_MARGIN, top + 2 * _LINE), "Where the deciding attributes lie:", "black")
        for index, (name, _, is_present) in enumerate(reasons):
            left, ringed = _MARGIN + index * (_PLACE + _MARGIN), _ringed(path, explanation, name)
            sheet.paste(ringed, (left, top + 3 * _LINE))
            words = ("" if is_present else "not ") + printable(name).replace("_", " ")
            lines = textwrap.wrap(words, _PLACE_LETTERS, max_lines=2, placeholder="…")
            pen.text((left, top + 3 * _LINE + ringed.height + 4), "\n".join(lines), "black")
        top += _PLACE + 3 * _LINE
    if explanation.nearest:
        pen.text((_MARGIN, top + 2 * _LINE), "The most similar training images:", "black")
    for index, example in enumerate(explanation.nearest):
        left = _MARGIN + index * _CELL
        sheet.paste(Image.open(io.BytesIO(example.thumbnail)), (left, top + 3 * _LINE))
        pen.text((left, top + 3 * _LINE + SIDE + 4), _short(example.label), "black")
    return sheet


def _panels(path: Path, explanation: Explanation) -> Image.Image:
    image = Image.fromarray(decode(path, _PANEL))
    # A thin strip is widened, or its parts could not be seen.
    width, height = (
        max(round(side * _PANEL / max(image.size)), _LEAST_PANEL) for side in image.size
    )
    pixels = np.asarray(image.resize((width, height)))
    panels = [pixels]
    if explanation.evidence is not None:
        panels.append(spotlight(pixels, explanation.evidence))
    panels += [overlay(pixels, explanation.attention)] if len(explanation.attention) else []
    return Image.fromarray(np.hstack(panels))


def _ringed(path: Path, explanation: Explanation, attribute: str) -> Image.Image:
    """The image with a ring around an attribute's place, which shows on any colour."""
    picture = Image.fromarray(decode(path, _PLACE))
    width, height = (max(round(side * _PLACE / max(picture.size)), 1) for side in picture.size)
    picture = picture.resize((width, height))
    centre = np.multiply(explanation.place_of(attribute) or (0.5, 0.5), picture.size).tolist()
    for radius, colour, thickness in ((_RING + 1, "black", 4), (_RING, "white", 2)):
        ImageDraw.Draw(picture).circle(centre, radius, outline=colour, width=thickness)
    return picture


def _legend(pen: ImageDraw.ImageDraw, top: int, parts: int) -> None:
    words = "Each colour is one part that was found:" if parts else ""
    pen.text((_MARGIN, top), words, "black")
    for part, colour in enumerate(PART_COLOURS[:parts]):
        left = 330 + 85 * part
        pen.rectangle((left, top + 2, left + 14, top + 16), tuple(colour.tolist()), "grey")
        pen.text((left + 20, top), f"part {part + 1}", "black")


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= _MOST_LETTERS else name[: _MOST_LETTERS - 1] + "…"
