"""Numbers in closed form: a Gaussian process with a linear kernel for each view.

The views' weights, the noise and the scale are those under which the labels are likeliest. The
interval comes from the errors on held-out images, as in conformal prediction.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr._types import Answer
from keras_attr.core.cross_validation import Fit
from keras_attr.core.training import Training
from keras_attr.evaluation.expected import Expected, HeldOut
from keras_attr.evaluation.folds import Fold, deal_folds, held_out_of
from keras_attr.features.stored import joined
from keras_attr.heads.blending import MOST_WEIGHED_ROWS, Blender, likeliest_weights
from keras_attr.heads.embedding import Dense, Embedder, Scaling, Views, take
from keras_attr.heads.novelty import Anchors, NoveltyScorer, fit_threshold, held_out_familiarity
from keras_attr.kinds.numbers.head import (
    CircularScale,
    LinearBlend,
    NumberAnswers,
    Numbers,
    PowerScale,
    Scale,
    errors,
)
from keras_attr.kinds.numbers.scores import ExpectedError, NumberPredictions
from keras_attr.rows import floats, thinned

FEWEST_GROUPS = 4
COVERAGE = 0.9
USUAL_NOISE = 0.1
_FOLDS = 10
_FEWEST_FOR_OUTLIERS, _OUTLIER_SPANS = 12, 4
_POWERS = (1.0, 0.5, 0.05)  # The last is as good as a logarithm.


class Regression(NamedTuple):
    """`shares` has each view's weight, and `dense` takes what `blend` gives."""

    blend: LinearBlend
    dense: Dense
    scale: Scale
    shares: np.ndarray

    def answer(self, views: Views, reach: float = 0.0) -> Answer:
        return self.scale(self.blend(views) @ self.dense.kernel + self.dense.bias, reach)


class NumberFit(Fit[NumberPredictions]):
    """Fits the regression, and the width of its interval.

    Attributes:
        shares: by view, its weight in what `fitted` gave last.
    """

    def __init__(self, training: Training) -> None:
        dataset = training.dataset
        self._training, self._numbers = training, dataset.labels.values
        self._views, self._groups = training.views, dataset.groups
        self._period = training.recipe.settings.period
        self._image_weights = np.ones(len(dataset)) if dataset.weights is None else dataset.weights
        self._unweighed = _linear_blend(take(self._views, training.pool))
        self._scaled = floats(self._unweighed.scaled(self._views))
        self._validation: NumberPredictions | None = None
        self._unknown_below: float | None = None
        self.shares: dict[str, float] = {}

    def make_folds(self, rows: np.ndarray, groups: np.ndarray, seed: int) -> list[Fold]:
        self._groups = groups
        return deal_folds(rows, np.zeros(len(groups), int), groups, _FOLDS, seed)

    def tune(self, folds: list[Fold]) -> NumberPredictions | None:
        """Each fold's intervals come from the other folds' errors."""
        if not folds:
            return None
        regressions = [self._regression(fold.train) for fold in folds]
        views = [take(self._views, fold.held_out) for fold in folds]
        estimates = np.concatenate(
            [r.answer(v)["value"] for r, v in zip(regressions, views, strict=True)]
        )
        numbers = self._numbers[held_out_of(folds)]
        fold_of = np.repeat(np.arange(len(folds)), [len(fold.held_out) for fold in folds])
        answers = []
        for index, regression in enumerate(regressions):
            others = regression.scale.residuals(numbers, estimates)[fold_of != index]
            answers.append(regression.answer(views[index], _reach(others)))
        familiar = np.concatenate(
            [held_out_familiarity(self._views["summary"], *fold) for fold in folds]
        )
        self._unknown_below = fit_threshold(familiar)
        self._validation = self._predictions(folds, joined(answers), familiar)
        return self._validation

    def predict_fold(self, fold: Fold) -> NumberPredictions:
        regression = self._regression(fold.train)
        answer = regression.answer(take(self._views, fold.held_out), self._reach_for(regression))
        return self._predictions(
            [fold], answer, held_out_familiarity(self._views["summary"], *fold)
        )

    def expected(self, predictions: NumberPredictions, held_out: HeldOut) -> Expected:
        return ExpectedError.of(predictions, held_out)

    def plain(self, folds: Sequence[Fold]) -> float:
        """Ridge regression on the summary, with the penalty that suits it best."""
        from sklearn.linear_model import RidgeCV  # Slow to import.

        summaries, found = self._training.plain_summaries, []
        for train, held_out in folds:
            scale = self._scales(self._numbers[train])[0]
            ridge = RidgeCV(np.logspace(-2, 5, 15)).fit(
                summaries[train], scale.targets(self._numbers[train])
            )
            targets = ridge.predict(summaries[held_out]).reshape(len(held_out), -1)
            found.append(scale(targets, 0.0)["value"])
        return float(
            errors(self._numbers[held_out_of(folds)], np.concatenate(found), self._period).mean()
        )

    def fitted(self, rows: np.ndarray) -> tuple[Embedder, Numbers]:
        regression = self._regression(rows)
        self.shares = dict(zip(regression.blend.blocks(), regression.shares.tolist(), strict=True))
        novelty = NoveltyScorer.of(
            Anchors.of_images(self._views["summary"][rows]), self._unknown_below
        )
        reach = floats([self._reach_for(regression)])
        answers = NumberAnswers(regression.dense, regression.scale, reach, novelty)
        embedder = dataclasses.replace(self._training.embedder, projections=(regression.blend,))
        return embedder, Numbers(list(self._training.dataset.labels.names), answers, self._period)

    def _regression(self, rows: np.ndarray) -> Regression:
        rows = rows[~is_outlier(self._numbers[rows])]
        # Images of one thing agree in every view, which would pass for a view that explains all.
        firsts = rows[np.sort(np.unique(self._groups[rows], return_index=True)[1])]
        compared, blocks = thinned(firsts, MOST_WEIGHED_ROWS), self._unweighed.blocks().values()
        pieces = [self._scaled[compared, block] for block in blocks]
        kernels = np.array([piece @ piece.T for piece in pieces], np.float64)
        scales = self._scales(self._numbers[rows])
        trials = [_likeliest(kernels, scale, self._numbers[compared]) for scale in scales]
        best = int(np.argmax([likelihood for likelihood, _ in trials]))
        weights = trials[best][1] / trials[best][1][:-1].sum()
        factors = floats(np.repeat(np.sqrt(weights[:-1]), [piece.shape[1] for piece in pieces]))
        targets = scales[best].targets(self._numbers[rows])
        dense = ridge(self._scaled[rows] * factors, targets, weights[-1], self._image_weights[rows])
        blend = dataclasses.replace(self._unweighed, factors=factors)
        return Regression(blend, dense, scales[best], weights[:-1])

    def _scales(self, numbers: np.ndarray) -> list[Scale]:
        if self._period:
            return [CircularScale.of(numbers, self._period)]
        numbers = numbers if numbers.any() else self._numbers  # A fold may have only zeros.
        return [
            PowerScale.of(numbers, power) for power in _POWERS[: 1 if numbers.min() < 0 else None]
        ]

    def _reach_for(self, regression: Regression) -> float:
        assert self._validation
        return _reach(regression.scale.residuals(self._validation.numbers, self._validation.value))

    def _predictions(
        self, folds: list[Fold], answer: Answer, familiarity: np.ndarray
    ) -> NumberPredictions:
        guesses = [np.full(len(held_out), self._best_guess(train)) for train, held_out in folds]
        return NumberPredictions(
            self._numbers[held_out_of(folds)],
            **answer,
            unknown=familiarity < (self._unknown_below or -np.inf),
            period=self._period,
            guesses=np.concatenate(guesses),
        )

    def _best_guess(self, rows: np.ndarray) -> float:
        """The one answer for all images with the least error: the median, or that on a circle."""
        numbers = thinned(self._numbers[rows], MOST_WEIGHED_ROWS)
        return numbers[errors(numbers[:, None], numbers, self._period).mean(axis=0).argmin()]


def is_outlier(numbers: np.ndarray) -> np.ndarray:
    """Marks numbers like a slipped decimal point or -999, one of which would ruin least squares."""
    distinct = np.unique(numbers)
    if len(distinct) < _FEWEST_FOR_OUTLIERS:
        return np.zeros(len(numbers), bool)
    low, high = np.quantile(distinct, [0.1, 0.9], method="nearest")
    margin = _OUTLIER_SPANS * (high - low)
    most = high + margin
    if low >= 0:  # Counts and sizes have long tails, so it must be far in ratio too.
        offset = 0.1 * np.median(distinct)
        most = max(most, high * (high + offset) / (low + offset))
    return (numbers < low - margin) | (numbers > most)


def ridge(features: np.ndarray, targets: np.ndarray, noise: float, weights: np.ndarray) -> Dense:
    centre, mean = (np.average(array, axis=0, weights=weights) for array in (features, targets))
    roots = np.sqrt(weights / weights.mean())[:, None]
    features, targets = floats(roots * (features - floats(centre))), roots * (targets - mean)
    is_dual = len(features) < features.shape[1]
    gram = (features @ features.T if is_dual else features.T @ features).astype(np.float64)
    solved = np.linalg.solve(
        gram + noise * np.eye(len(gram)), targets if is_dual else features.T @ targets
    )
    kernel = features.T @ solved if is_dual else solved
    return Dense(floats(kernel), floats(mean - centre @ kernel))


def _linear_blend(views: Views) -> LinearBlend:
    """Returns a blend that centres each view, and gives all the same length on average."""
    scalings = []
    for view, centre, factors in Blender(views).unweighed.scalings:
        length = np.sqrt(np.square((views[view] - centre) * factors).sum(axis=1).mean())
        scalings.append(Scaling(view, centre, floats(factors / (length + 1e-6))))
    return LinearBlend(tuple(scalings))


def _likeliest(kernels: np.ndarray, scale: Scale, numbers: np.ndarray) -> tuple[float, np.ndarray]:
    """An image's log likelihood, and the weights of the views and of the noise that give it."""
    import scipy.linalg  # Slow to import.

    targets = scale.targets(numbers)
    targets = targets - targets.mean(axis=0)
    weights = np.append(np.full(len(kernels), 1 / len(kernels)), USUAL_NOISE)
    if not np.ptp(numbers):
        return 0.0, weights
    # `likeliest_weights` takes one-hot classes, whose columns are one more than they need be.
    columns = scipy.linalg.helmert(targets.shape[1] + 1)
    weights = likeliest_weights(kernels, targets @ columns, weights)
    contrasts = scipy.linalg.helmert(len(targets))
    covariance = contrasts @ np.tensordot(weights[:-1], kernels, 1) @ contrasts.T
    covariance += weights[-1] * np.eye(len(covariance))
    targets = contrasts @ targets
    misfit = np.mean(targets * np.linalg.solve(covariance, targets))
    spread = np.linalg.slogdet(covariance)[1] / len(covariance)
    return scale.log_slope(numbers) - (np.log(misfit) + spread) / 2, weights


def _reach(residuals: np.ndarray) -> float:
    """Returns the bound that a new image's residual stays under in `COVERAGE` of cases."""
    import scipy.special  # Slow to import.

    shown = len(residuals) / (len(residuals) + 1)
    if shown >= COVERAGE:
        return float(np.quantile(residuals, COVERAGE, method="weibull"))
    # So few show no such quantile, so the largest is stretched as a bell curve would have it.
    wanted, reached = scipy.special.erfinv([COVERAGE, shown])
    return float(residuals.max() * wanted / reached)
