"""Asks a model about batches of images."""

import dataclasses
import functools
import io
import logging
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from input_pipelines.shots import Shot
from keras_attr import atomic, parallel
from keras_attr.answers import Prediction
from keras_attr.drift import MOST_IMAGES, DriftWatch
from keras_attr.exported_model import ExportedModel
from keras_attr.heads.corrections import Corrections
from keras_attr.kinds import KINDS
from keras_attr.names import printable
from keras_attr.reporting.confidence import Confidence
from keras_attr.store.manifest import Manifest
from train.predicting.wording import Wording

_LOG = logging.getLogger(__name__)

# Enough that starting the threads costs little, and few enough that rows keep coming.
BATCH_IMAGES = 32 * parallel.worker_count()
# File systems allow 255 bytes a name, or 143 when encrypted.
_STEM_BYTES = 100
_SECONDS_BETWEEN_DRIFT_CHECKS = 60


@dataclasses.dataclass
class Answer:
    """`more` has what `--explain` and `--draw` add."""

    shot: Shot
    prediction: Prediction
    more: dict[str, Any] = dataclasses.field(default_factory=dict)

    def fields(self) -> dict[str, Any]:
        """All of it, as JSON gives it."""
        fields = {"image": self.shot.name, **self.prediction.fields()}
        if self.shot.seconds is not None:
            fields["seconds"] = self.shot.seconds
        if self.shot.time:
            fields["time"] = self.shot.time
        return fields | self.more


class Answerer:
    """A model, with the options that the command was given. `then` is shown all its answers."""

    def __init__(
        self,
        model: ExportedModel,
        top_k: int | None = None,
        unknown_threshold: float | None = None,
        corrections: Corrections | None = None,
        then: Callable[[Sequence[Answer]], None] = lambda answers: None,
    ) -> None:
        self._then = then
        manifest = Manifest.read(model.path)
        self.model, self.kind = model, KINDS[manifest.kind]
        self.wording = Wording(self.kind, Confidence.of(manifest.run))
        self._predict = functools.partial(
            model.predict,
            top_k=top_k,
            unknown_threshold=unknown_threshold,
            correct=corrections,
            progress=False,
        )
        self._predict([])  # A wrong option is then refused before anything is awaited or written.

    def __call__(self, shots: Sequence[Shot], drift: DriftWatch | None = None) -> list[Answer]:
        predictions = self._predict([shot.image for shot in shots], watch=drift)
        self._then(answers := list(map(Answer, shots, predictions)))
        return answers


class DriftAlarm:
    """For a source without end. It judges a sample each minute, since judging all is slow."""

    def __init__(self, model: ExportedModel) -> None:
        self._model, self._next_check, self._has_drifted = model, 0.0, False
        self._watch: DriftWatch | None = None
        self._seen = 0

    def watch_for(self, images: int) -> DriftWatch | None:
        """Returns what to show the next `images` to, if they are sampled."""
        if self._seen >= MOST_IMAGES:
            self.check()
            self._watch, self._seen = None, 0
            self._next_check = time.monotonic() + _SECONDS_BETWEEN_DRIFT_CHECKS
        if time.monotonic() >= self._next_check:
            self._watch = self._watch or self._model.drift_watch()
            self._seen += images
        return self._watch

    def check(self) -> None:
        """Warns when the images begin to differ from the training images."""
        if self._watch and (verdict := self._watch.verdict()).state in ("steady", "drifted"):
            had_drifted, self._has_drifted = self._has_drifted, verdict.state == "drifted"
            if self._has_drifted and not had_drifted:
                _LOG.warning("%s", verdict.message)


def warn_of_unreadable(answers: Sequence[Answer]) -> int:
    """Names the images that could not be read, and returns how many they are."""
    failed = [answer for answer in answers if answer.prediction.error]
    for answer in failed:
        name, error = answer.shot.name, answer.prediction.error
        _LOG.warning("Skipping %s: %s", printable(name), printable(error))
    return len(failed)


def short_stem(path: Path) -> str:
    """Returns a stem to which a number and a suffix can be added on any file system."""
    return os.fsencode(path.stem)[:_STEM_BYTES].decode(sys.getfilesystemencoding(), "ignore")


def explained(model: ExportedModel, path: Path, picture: Path) -> dict[str, Any]:
    """Draws the evidence into `picture`, and returns the answer's further fields."""
    from train.reporting.explanation import draw_explanation

    explanation = model.explain(path)
    picture.parent.mkdir(parents=True, exist_ok=True)
    drawn = io.BytesIO()
    draw_explanation(path, explanation).save(drawn, "PNG")
    picture = atomic.write_without_replacing(picture, drawn.getvalue())
    reasons = [
        {"attribute": name, "lead": lead, "present": present, "place": explanation.place_of(name)}
        for name, lead, present in explanation.reasons
    ]
    return {
        "picture": str(picture),
        "runner_up": explanation.runner_up,
        "reasons": reasons,
        "views": explanation.views,
        "nearest": [
            {"image": example.name, "label": example.label} for example in explanation.nearest
        ],
    }
