"""The steps of every fit in closed form: folds, choosing, scoring, and the head that ships."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from keras_attr.core.dataset import Dataset
from keras_attr.core.head import Fitted
from keras_attr.core.model import FeaturePipeline, FittedState, Model
from keras_attr.core.steps import StepResult, picked_by_row
from keras_attr.core.training import Training
from keras_attr.evaluation.expected import Expected, HeldOut
from keras_attr.evaluation.folds import Fold, enough_of, held_out_of
from keras_attr.evaluation.gate import Losses, Record
from keras_attr.evaluation.policy import Verdicts
from keras_attr.rows import floats, numbered


class HeldOutPredictions(Protocol):
    """One kind's predictions for held-out images."""

    def losses(self, names: Sequence[str]) -> Losses:
        """Returns the loss of each answer. `names` are the labels' names."""

    def verdicts(self) -> tuple[Verdicts, np.ndarray] | None:
        """Returns fully labelled images' verdicts and indices, if answers can be right."""


Predictions = TypeVar("Predictions", bound=HeldOutPredictions)


@dataclasses.dataclass(frozen=True)
class Evaluation(Generic[Predictions]):
    """Held-out predictions and their score, with one entry for each of `held_out.rows`."""

    predictions: Predictions
    held_out: HeldOut
    expected: Expected | None
    folds: Sequence[Fold] = ()

    def record(self, digests: np.ndarray, names: Sequence[str]) -> Record:
        """Returns the losses that the gate compares. `digests` covers all rows of the fit."""
        places, classes, losses = self.predictions.losses(names)
        rows, groups = self.held_out.rows[places], numbered(self.held_out.groups)[places]
        return Record(digests[rows].astype(str), classes, floats(losses), groups).bounded()

    def verdicts(self) -> tuple[Verdicts | None, np.ndarray]:
        """Returns the verdicts, and the group of each."""
        verdicts, places = self.predictions.verdicts() or (None, np.zeros(0, int))
        return verdicts, numbered(self.held_out.groups)[places]


class CurvePoint(NamedTuple):
    images: float
    score: float


class Fit(abc.ABC, Generic[Predictions]):
    """Fits and scores one kind of head. Rows are indices into its data set.

    Attributes:
        pipeline: if the fit chose how images are encoded. The model then owns it.
        is_slow: whether cross-validating is too slow to try doubtful groups both ways.
    """

    pipeline: FeaturePipeline | None = None
    is_slow = False

    @abc.abstractmethod
    def make_folds(self, rows: np.ndarray, groups: np.ndarray, seed: int) -> list[Fold]: ...

    @abc.abstractmethod
    def tune(self, folds: list[Fold]) -> Predictions | None:
        """Chooses settings and calibrates. Each fold is scored with the others' choice."""

    @abc.abstractmethod
    def predict_fold(self, fold: Fold) -> Predictions:
        """Trains with the tuned settings, and predicts the fold's held-out images."""

    @abc.abstractmethod
    def expected(self, predictions: Predictions, held_out: HeldOut) -> Expected | None: ...

    @abc.abstractmethod
    def plain(self, folds: Sequence[Fold]) -> float | None:
        """Returns the score of a plain scikit-learn baseline on the same folds."""

    @abc.abstractmethod
    def fitted(self, rows: np.ndarray) -> Fitted:
        """Returns the embedder and head for `rows`, fitted just as each fold's were."""

    def merged(self, options: Sequence[Predictions], choices: np.ndarray) -> Predictions:
        """Takes each held-out image's prediction from the option that `choices` names for it."""
        return picked_by_row(options, choices)

    def curve(self, evaluation: Evaluation[Predictions], groups: np.ndarray) -> list[CurvePoint]:
        """Returns the learning curve: the held-out score for growing training sets."""
        return []


def cross_validate(
    fit: Fit[Predictions],
    rows: np.ndarray,
    groups: np.ndarray,
    seed: int = 0,
    given: Sequence[Fold] = (),
) -> Evaluation[Predictions] | None:
    """Tunes `fit` and returns its out-of-fold evaluation, or None if nothing can be held out."""
    dealt = fit.make_folds(rows, groups, seed)  # This also tells the fit its groups.
    dealt = list(given) or dealt
    folds = enough_of(dealt)
    predictions = fit.tune(folds)
    return None if predictions is None else _evaluated(fit, predictions, folds, groups, len(dealt))


def score_split(fit: Fit[Predictions], split: Fold, groups: np.ndarray) -> Evaluation[Predictions]:
    """Evaluates one split. `fit` must have been tuned without its held-out images."""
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
    """What `fit` returns: the fitted state and its evaluations.

    Attributes:
        rows: those that the model learned from.
        validation: by cross-validation, which chose and calibrated all that needed it.
        reported: on the test rows if they can give the score, and otherwise `validation`.
        steps: what each of the recipe's steps bought.
    """

    training: Training
    fit: Any  # The kind's own `Fit`.
    state: FittedState
    rows: np.ndarray
    validation: Evaluation[Any] | None
    reported: Evaluation[Any] | None
    notes: list[str]
    steps: Sequence[StepResult] = ()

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
