"""What `--draw` writes: images and clips with the answers on them."""

import contextlib
import io
import logging
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from input_pipelines.packed.clips import Still, stills_every
from input_pipelines.shots import Shot, Source
from keras_attr import atomic, parallel
from keras_attr.answers import Prediction
from keras_attr.errors import InputError, UnreadableImage
from keras_attr.names import content_digest, printable
from keras_attr.preprocessing.contrast import Levels
from keras_attr.preprocessing.files import open_picture
from keras_attr.preprocessing.sources import content_of
from train.predicting.answering import Answer, short_stem
from train.predicting.clip_writer import ClipWriter
from train.predicting.wording import Wording

_LOG = logging.getLogger(__name__)

_LEAST_SIDE = 320  # A smaller image is enlarged, or the text would hide it.
_ROUNDING = 0.0051  # By how many seconds an answer's time may differ from its frame's.


def check_folder(flag: str, folder: Path, sources: Sequence[Path]) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{flag} needs a folder, and {folder} is a file.")
    for source in sources:
        if source.is_dir() and source.resolve().is_relative_to(folder.resolve()):
            raise InputError(
                f"{flag} {folder} would mix its pictures with the images in {source}. Give it a "
                "folder of its own."
            )


def place_for(shot: Shot, folder: Path) -> Path:
    """Returns a path without a suffix, with the sub-folders that the image has."""
    if not (source := shot.source):
        name = re.sub(r"\W+", "-", shot.name.rpartition("#")[0].rpartition("://")[2])
        return folder / (short_stem(Path(name.strip("-"))) or "stream")
    is_inside = source.path != source.given and source.path.is_relative_to(source.given)
    parents = source.path.parent.relative_to(source.given).parts if is_inside else ()
    stem = short_stem(source.path)
    if source.is_replaced:  # Numbering thousands of one name would take ever longer.
        stem += f"-{content_digest(content_of(shot.image))[:8]}"
    return folder.joinpath(*(part for part in parents if part != ".."), stem)


class Drawings:
    """Draws into `folder`, and replaces no file. With `in_full`, it writes all of each answer."""

    def __init__(
        self, folder: Path, wording: Wording, levels: Levels | None, in_full: bool
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._kind, self._levels = folder, wording.kind, levels
        self._lines_for = wording.in_full if in_full else wording.caption
        self._clip: ClipWriter | None = None
        self._clip_source: Source | None = None
        self._latest: Prediction | None = None
        # A clip file's next frame to draw, and those after it.
        self._still: Still | None = None
        self._stills: Iterator[Still] = iter(())

    def add(self, answers: Sequence[Answer]) -> None:
        """Draws them, and notes in each where."""
        readable = [answer for answer in answers if not answer.prediction.error]
        images = [answer for answer in readable if answer.shot.seconds is None]
        drawn = parallel.in_order(self._drawn_file, images, parallel.worker_count())
        for answer, file in zip(images, drawn, strict=True):
            if file:
                answer.more["drawn"] = str(atomic.write_without_replacing(*file))
        for answer in readable:
            if answer.shot.seconds is not None:
                answer.more["drawn"] = str(self._add_frame(answer, answer.shot.seconds))

    def finish(self) -> None:
        """Draws the rest of the last clip."""
        self._draw_stills_before(math.inf)
        self.close()

    def close(self) -> None:
        clip, self._clip = self._clip, None
        if clip:
            clip.close()

    def _drawn_file(self, answer: Answer) -> tuple[Path, bytes] | None:
        shot, buffer = answer.shot, io.BytesIO()
        try:
            picture = open_picture(shot.image, levels=self._levels)
        except UnreadableImage as error:  # It has changed since it was answered.
            _LOG.warning("%s is not drawn: %s", printable(shot.name), error)
            return None
        picture, place = self._drawn(picture, answer.prediction), place_for(shot, self.folder)
        if shot.name.lower().endswith(".png"):
            picture.save(buffer, "PNG", compress_level=1)
            return Path(f"{place}.png"), buffer.getvalue()
        picture.save(buffer, "JPEG", quality=90)
        return Path(f"{place}.jpg"), buffer.getvalue()

    def _drawn(self, picture: Image.Image, prediction: Prediction) -> Image.Image:
        from train.predicting.lettering import write_on  # Only drawing needs the font libraries.

        picture = self._kind.annotate(picture, prediction)
        if (scale := _LEAST_SIDE / max(picture.size)) > 1:
            picture = picture.resize((round(scale * picture.width), round(scale * picture.height)))
        lines = self._lines_for(prediction)
        doubt = (
            "This is unlike the training images." if prediction.unknown else "A person should look."
        )
        doubts = [doubt] if prediction.unknown or prediction.review else []
        colours = self._kind.caption_colours(prediction) or ["white"] * len(lines)
        write_on(picture, [*doubts, *lines], ["gold"] * len(doubts) + colours)
        return picture

    def _add_frame(self, answer: Answer, seconds: float) -> Path:
        shot = answer.shot
        if not self._clip or shot.source is not self._clip_source:
            self.finish()
            self._clip, self._clip_source = ClipWriter(place_for(shot, self.folder)), shot.source
            self._stills = _readable_stills(shot.source.path) if shot.source else iter(())
            self._still, self._latest = next(self._stills, None), None
        if shot.source:
            self._draw_stills_before(seconds - _ROUNDING)
        else:
            self._clip.add(seconds, self._drawn(open_picture(shot.image), answer.prediction))
        self._latest = answer.prediction
        return self._clip.path

    def _draw_stills_before(self, seconds: float) -> None:
        """Each frame of a clip file is kept, and shows the latest answer."""
        while self._clip and self._latest and self._still and self._still.seconds < seconds:
            self._clip.add(self._still.seconds, self._drawn(self._still.picture, self._latest))
            self._still = next(self._stills, None)


def _readable_stills(clip: Path) -> Iterator[Still]:
    with contextlib.suppress(InputError):  # Answering reports the damage.
        yield from stills_every(clip, 0)
