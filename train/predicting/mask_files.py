"""What `--masks` writes: a PNG of class numbers for each image, and the classes' names."""

import io
from collections.abc import Sequence
from pathlib import Path

from keras_attr import atomic, parallel
from keras_attr.errors import InputError
from train.predicting.answering import Answer
from train.predicting.drawing import place_for

_NAMES = "classes.txt"


class MaskFiles:
    """Writes into `folder`, and replaces no file."""

    def __init__(self, folder: Path, classes: Sequence[str]) -> None:
        names = "".join(" ".join(name.splitlines()) + "\n" for name in classes).encode(
            errors="replace"
        )
        if (folder / _NAMES).exists() and (folder / _NAMES).read_bytes() != names:
            raise InputError(f"{folder} holds masks of other classes. Give --masks another folder.")
        atomic.write_bytes(folder / _NAMES, names)
        self._folder = folder

    def add(self, answers: Sequence[Answer]) -> None:
        """Writes their masks, and notes in each answer where."""
        readable = [answer for answer in answers if answer.prediction.mask]
        files = parallel.in_order(_png, readable, parallel.worker_count())
        for answer, file in zip(readable, files, strict=True):
            frame = "" if answer.shot.seconds is None else f"-{answer.shot.seconds:.2f}"
            path = Path(f"{place_for(answer.shot, self._folder)}{frame}.png")
            answer.more["mask_file"] = str(atomic.write_without_replacing(path, file))


def _png(answer: Answer) -> bytes:
    mask, buffer = answer.prediction.mask, io.BytesIO()
    assert mask
    mask.picture(mask.size).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()
