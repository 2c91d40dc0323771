"""Fits a model of defects and looks through the pile with it, in the background.

That takes a pass of the backbone for each image, which is too slow for a request to wait for.
"""

import contextlib
import dataclasses
import logging
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.blas import on_one_blas_thread
from keras_attr.core.cross_validation import FitResult
from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit
from keras_attr.core.labels import UNKNOWN, Labels
from keras_attr.core.model import Model
from keras_attr.core.training import FitRecipe
from keras_attr.errors import InputError, first_line
from keras_attr.evaluation.folds import Fold
from keras_attr.kinds import KINDS
from keras_attr.kinds.defects.learning import held_out_scores
from keras_attr.reporting.findings import rate
from train.curation.encoding import PileEncoder
from train.curation.learning import DefectEstimate, Estimate
from train.curation.pile import Pile

_LOG = logging.getLogger(__name__)
_KIND = KINDS["defects"]
_IMAGES_A_STEP = 6
_SCORED_BETWEEN_FITS = 12  # Else steady labelling would leave no time to look at new images.


class Job(NamedTuple):
    """`dataset` names its images in `file_names`. `candidates` are the images to score."""

    dataset: Dataset
    candidates: Sequence[str]


@dataclasses.dataclass(frozen=True)
class Inspection:
    """A score over 1 is a defect. Some `scores` may come from earlier models."""

    job: Job
    model: Model
    estimate: DefectEstimate
    odd: Sequence[str]  # The good images that look defective.
    scores: Mapping[str, float]


class _Stopped(Exception):
    pass


class Inspector:
    """Works on the job that it was given last. `latest` is what it has found so far."""

    def __init__(self, pile: Pile, encoder: PileEncoder, stop: threading.Event) -> None:
        self._pile, self._encoder, self._stop = pile, encoder, stop
        self._job: Job | None = None
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self.latest: Inspection | None = None
        self.failure: str | None = None
        self.fits = 0  # How many have ended.

    @property
    def is_behind(self) -> bool:
        """Whether `latest` has yet to learn from the last job."""
        return not self.failure and self._job is not (self.latest and self.latest.job)

    def work_on(self, job: Job) -> None:
        with self._lock:
            self._job, self.failure = job, None
            if not self._thread:
                self._thread = threading.Thread(target=self._work, daemon=True)
                self._thread.start()

    def join(self) -> None:
        if thread := self._thread:
            thread.join()

    @on_one_blas_thread
    def _work(self) -> None:
        job = None
        while True:
            with self._lock:
                if self._job is None or self._job is job or self._stop.is_set():
                    self._thread = None
                    return
                job = self._job
            try:
                self._inspect(job)
            except _Stopped:
                continue
            except Exception as error:  # The page must say so, and not wait for ever.
                self.failure, self.fits = first_line(error), self.fits + 1
                _LOG.warning("The model of defects failed: %s", self.failure)

    def _inspect(self, job: Job) -> None:
        names = job.dataset.file_names
        read, test = self._reader(names.tolist()), job.dataset.test
        dataset = dataclasses.replace(job.dataset, read=read, test=test[:0])
        result = fit(dataset, _KIND, FitRecipe(self._encoder.pipeline_for_defects()))
        odd = result.fit.good.file_names[result.fit.bank.rows[result.fit.threshold.odd]].tolist()
        scores = self.latest.scores if self.latest else {}
        self.latest = Inspection(job, result.model, _estimate(result, test), odd, scores)
        self.fits += 1
        # New images go first, and then those that looked worst to an earlier model.
        waiting = sorted(job.candidates, key=lambda name: -scores.get(name, np.inf))
        for start in range(0, len(waiting), _IMAGES_A_STEP):
            if self._job is not job and start >= _SCORED_BETWEEN_FITS:
                return
            step = waiting[start : start + _IMAGES_A_STEP]
            with contextlib.suppress(OSError, InputError):  # A file has gone since it was listed.
                scores = {**scores, **self._scores(result.model, step)}
            self.latest = dataclasses.replace(self.latest, scores=scores)

    def _scores(self, model: Model, names: list[str]) -> dict[str, float]:
        rows, labels = np.arange(len(names)), Labels((), np.full(len(names), UNKNOWN))
        images = Dataset(np.array(names), labels, rows, rows, read=self._reader(names))
        return dict(zip(names, _KIND.answer(model, images)["defect_score"].tolist(), strict=True))

    def _reader(self, names: Sequence[str]) -> Callable[[int], bytes]:
        read = self._pile.reader(names)

        def read_unless_stopped(row: int) -> bytes:
            if self._stop.is_set():
                raise _Stopped
            self._pile.wait_for_turn()
            return read(row)

        return read_unless_stopped


def _estimate(result: FitResult, test: np.ndarray) -> DefectEstimate:
    """From the test images, or else from leaving out each training image in turn."""
    if len(test):
        tested = result.fit.predict_fold(Fold(result.dataset.train, test))
        scores = tested.answers["defect_score"]
        return DefectEstimate(
            _flagged(scores[tested.is_defect]), _flagged(scores[~tested.is_defect])
        )
    threshold = result.fit.threshold
    alarms = Estimate(threshold.false_alarms, threshold.low, threshold.high, threshold.images)
    return DefectEstimate(_flagged(held_out_scores(result.fit.head.finder)), alarms)


def _flagged(scores: np.ndarray) -> Estimate | None:
    found = rate(int(np.sum(scores > 1)), len(scores))
    return Estimate(found["value"], found["low"], found["high"], len(scores)) if found else None
