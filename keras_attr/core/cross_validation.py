"""The steps of every fit in closed form: folds, choosing, scoring, and the head that ships."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, ParamSpec, Protocol, TypeVar

import numpy as np
import threadpoolctl

from keras_attr.core.dataset import Dataset
from keras_attr.core.head import Fitted
from keras_attr.core.model import FeaturePipeline, FittedState, Model
from keras_attr.core.training import Training
from keras_attr.evaluation.expected import Expected, HeldOut
from keras_attr.evaluation.folds import Fold, enough_of, held_out_of
from keras_attr.evaluation.gate import Losses, Record
from keras_attr.evaluation.policy import Verdicts
from keras_attr.rows import floats, numbered

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class HeldOutPredictions(Protocol):
    """What every kind's answers for held-out images can say."""

    def losses(self, names: Sequence[str]) -> Losses:
        """`names` are those of the labels."""

    def verdicts(self) -> tuple[Verdicts, np.ndarray] | None:
        """Of the fully labelled images, and their places. None if no answer is just right."""


Predictions = TypeVar("Predictions", bound=HeldOutPredictions)


@dataclasses.dataclass(frozen=True)
class Evaluation(Generic[Predictions]):
    """What held-out predictions say. `predictions` has an entry for each of `held_out`'s rows."""

    predictions: Predictions
    held_out: HeldOut
    expected: Expected | None
    folds: Sequence[Fold] = ()

    def record(self, digests: np.ndarray, names: Sequence[str]) -> Record:
        """`digests` has one for each row of the fit."""
        places, classes, losses = self.predictions.losses(names)
        rows, groups = self.held_out.rows[places], numbered(self.held_out.groups)[places]
        return Record(digests[rows].astype(str), classes, floats(losses), groups).bounded()

    def verdicts(self) -> tuple[Verdicts | None, np.ndarray]:
        """With the group of each."""
        verdicts, places = self.predictions.verdicts() or (None, np.zeros(0, int))
        return verdicts, numbered(self.held_out.groups)[places]


class CurvePoint(NamedTuple):
    images: float
    score: float


class Fit(abc.ABC, Generic[Predictions]):
    """One kind of head, and the images that it may learn from. Rows number those images.

    Attributes:
        pipeline: if the fit chose how images are encoded. The model then owns it.
    """

    pipeline: FeaturePipeline | None = None

    @abc.abstractmethod
    def make_folds(self, rows: np.ndarray, groups: np.ndarray, seed: int) -> list[Fold]: ...

    @abc.abstractmethod
    def tune(self, folds: list[Fold]) -> Predictions | None:
        """Chooses settings and calibrates. Each fold is marked under what the others chose."""

    @abc.abstractmethod
    def predict_fold(self, fold: Fold) -> Predictions:
        """Under what `tune` chose."""

    @abc.abstractmethod
    def expected(self, predictions: Predictions, held_out: HeldOut) -> Expected | None: ...

    @abc.abstractmethod
    def plain(self, folds: Sequence[Fold]) -> float | None:
        """The score of a few lines of scikit-learn on the same folds."""

    @abc.abstractmethod
    def fitted(self, rows: np.ndarray) -> Fitted:
        """By the code that made each fold's head, so that what was scored is what ships."""

    def curve(self, evaluation: Evaluation[Predictions], groups: np.ndarray) -> list[CurvePoint]:
        """The same held-out images' score after learning from fewer, the largest last."""
        return []


def on_one_blas_thread(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """On a busy machine, many small decompositions spend ten times their work on waiting."""

    @functools.wraps(function)
    def limited(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        with threadpoolctl.threadpool_limits(1, "blas"):
            return function(*arguments, **options)

    return limited


def cross_validate(
    fit: Fit[Predictions], rows: np.ndarray, groups: np.ndarray, seed: int = 0
) -> Evaluation[Predictions] | None:
    """Tunes `fit`. None if no image can be held out."""
    dealt = fit.make_folds(rows, groups, seed)
    folds = enough_of(dealt)
    predictions = fit.tune(folds)
    return None if predictions is None else _evaluated(fit, predictions, folds, groups, len(dealt))


def score_split(fit: Fit[Predictions], split: Fold, groups: np.ndarray) -> Evaluation[Predictions]:
    """`fit` must have been tuned without the split's held-out images."""
    return _evaluated(fit, fit.predict_fold(split), [split], groups, 0)


def _evaluated(
    fit: Fit[Predictions],
    predictions: Predictions,
    folds: list[Fold],
    groups: np.ndarray,
    fold_count: int,
) -> Evaluation[Predictions]:
    rows = held_out_of(folds)
    held_out = HeldOut(rows, groups[rows], fold_count)
    return Evaluation(predictions, held_out, fit.expected(predictions, held_out), folds)


@dataclasses.dataclass(frozen=True)
class FitResult:
    """
    Attributes:
        rows: those that the model learned from.
        validation: by cross-validation, which chose and calibrated all that needed it.
        reported: on the test rows, if those can give the score, and otherwise the same.
    """

    training: Training
    fit: Any  # The kind's own `Fit`.
    state: FittedState
    rows: np.ndarray
    validation: Evaluation[Any] | None
    reported: Evaluation[Any] | None
    notes: list[str]

    @property
    def dataset(self) -> Dataset:
        return self.training.dataset

    @property
    def expected(self) -> Expected | None:
        return self.reported.expected if self.reported else None

    @property
    def model(self) -> Model:
        pipeline = self.fit.pipeline or self.training.recipe.pipeline
        assert pipeline
        return Model(pipeline, self.state)
