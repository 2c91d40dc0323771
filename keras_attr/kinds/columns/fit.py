"""One answer for each of several label columns.

Each column has a few-shot fit of its own, over the same views. All are linear in those, so they
ship as one matrix. Labels are as for tags, with a tag for each value of each column.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.core.cross_validation import Fit
from keras_attr.core.steps import picked_by_row
from keras_attr.evaluation.expected import Expected, HeldOut, effective_images, wilson
from keras_attr.evaluation.folds import Fold, deal_folds, held_out_of
from keras_attr.evaluation.gate import Losses
from keras_attr.evaluation.policy import Policy, Verdicts
from keras_attr.heads.blending import Blender
from keras_attr.heads.embedding import Blend, Embedder, Views
from keras_attr.heads.novelty import Anchors, fit_threshold, held_out_familiarity
from keras_attr.kinds.classes.fit import FewShotFit
from keras_attr.kinds.classes.validation import OutOfFoldPredictions, expected_accuracy
from keras_attr.kinds.tags.head import Tags

_FOLDS = 10


class Column(NamedTuple):
    """`tags` are the places of its values, and `labels` index those, or are −1."""

    name: str
    tags: np.ndarray
    labels: np.ndarray
    fit: FewShotFit

    def labelled_part(self, fold: Fold) -> Fold:
        return Fold(*(rows[self.labels[rows] >= 0] for rows in fold))


class ColumnScore(NamedTuple):
    """One column's predictions. `places` index its images among all that were held out."""

    column: Column
    predictions: OutOfFoldPredictions
    places: np.ndarray


@dataclasses.dataclass(frozen=True)
class ColumnPredictions:
    """The held-out predictions of each column that has labels to hold out."""

    scores: list[ColumnScore]
    unknown: np.ndarray
    familiarity: np.ndarray

    def verdicts(self) -> tuple[Verdicts, np.ndarray]:
        confidence, (wrong, scored) = np.ones(len(self.unknown)), np.zeros((2, len(self.unknown)))
        for _, predictions, places in self.scores:
            confidence[places] *= predictions.probabilities
            wrong[places] += predictions.labels != predictions.predicted
            scored[places] += 1
        whole = np.flatnonzero(scored == len(self.scores))
        return Verdicts(confidence, wrong == 0, self.unknown, self.familiarity).take(whole), whole

    def losses(self, names: Sequence[str]) -> Losses:
        by_column = [
            (places, np.array(names)[column.tags[found.labels]], found.labels != found.predicted)
            for column, found, places in self.scores
        ]
        return Losses(*map(np.concatenate, zip(*by_column, strict=True)))


class ColumnFit(Fit[ColumnPredictions]):
    """Fits each column. `columns` names each tag's; the rest is as for `FewShotFit`.

    An `embedder` that scales the views already keeps doing so, for the columns that it has.
    """

    def __init__(
        self,
        embedder: Embedder,
        views: Views,
        labels: np.ndarray,
        names: Sequence[str],
        columns: Sequence[str],
        pool: np.ndarray | None = None,
        policy: Policy | None = None,
        plain_summaries: np.ndarray | None = None,
        image_weights: np.ndarray | None = None,
    ) -> None:
        earlier = next((piece for piece in embedder.projections if isinstance(piece, Blend)), None)
        self._blender, self._summaries = Blender(views, pool, scaled_as=earlier), views["summary"]
        self._embedder = dataclasses.replace(embedder, projections=(self._blender.unweighed,))
        self._names, self._column_of, self._policy = list(names), list(columns), policy or Policy()
        self._unknown_below: float | None = None
        self.columns, self.plain_scores = list[Column](), dict[str, float]()
        for name in dict.fromkeys(columns):
            tags = np.flatnonzero(np.array(columns) == name)
            given = labels[:, tags] == 1
            values = np.where(given.any(axis=1), given.argmax(axis=1), -1)
            fit = FewShotFit(
                embedder,
                views,
                values,
                [names[tag] for tag in tags.tolist()],
                plain_summaries=plain_summaries,
                policy=policy,
                shared=self._blender,
                image_weights=image_weights,
            )
            self.columns.append(Column(name, tags, values, fit))

    def make_folds(self, rows: np.ndarray, groups: np.ndarray, seed: int) -> list[Fold]:
        for column in self.columns:
            column.fit.groups = groups
        return deal_folds(rows, np.zeros(len(groups), int), groups, _FOLDS, seed)

    def tune(self, folds: list[Fold]) -> ColumnPredictions | None:
        scores, rows = [], held_out_of(folds)
        for column in self.columns:
            usable = _usable(column, folds)
            if predictions := column.fit.tune(usable):
                scores.append(ColumnScore(column, predictions, _places(rows, held_out_of(usable))))
        if not scores:
            return None
        familiar = np.concatenate([held_out_familiarity(self._summaries, *fold) for fold in folds])
        self._unknown_below = fit_threshold(familiar)
        return ColumnPredictions(scores, familiar < (self._unknown_below or -np.inf), familiar)

    def predict_fold(self, fold: Fold) -> ColumnPredictions:
        scores = [
            ColumnScore(
                column, column.fit.predict_fold(part), _places(fold.held_out, part.held_out)
            )
            for column in self.columns
            for part in _usable(column, [fold])
        ]
        familiar = held_out_familiarity(self._summaries, *fold)
        return ColumnPredictions(scores, familiar < (self._unknown_below or -np.inf), familiar)

    def merged(
        self, options: Sequence[ColumnPredictions], choices: np.ndarray
    ) -> ColumnPredictions:
        scores = []
        for alike in zip(*(option.scores for option in options), strict=True):
            column = next(c for c in self.columns if c.name == alike[0].column.name)
            places, predictions = alike[0].places, [score.predictions for score in alike]
            scores.append(ColumnScore(column, picked_by_row(predictions, choices[places]), places))
        return dataclasses.replace(picked_by_row(options, choices), scores=scores)

    def expected(self, predictions: ColumnPredictions, held_out: HeldOut) -> Expected | None:
        """Returns the mean of the columns' expected scores."""
        if not predictions.scores:
            return None
        each = list(self.each_expected(predictions, held_out).values())
        value, trivial = np.mean(
            [(column.value, column.trivial) for column in each], axis=0
        ).tolist()
        worths = [
            effective_images(score.predictions.labels, held_out.groups[score.places])
            for score in predictions.scores
        ]
        # The columns share their images, so together they count for no more than the usual one.
        images = held_out.worth * np.mean(worths)
        low, high = wilson(value, float(images))
        count = len(np.unique(np.concatenate([score.places for score in predictions.scores])))
        return Expected("column_average", value, low, high, count, held_out.method, trivial)

    def each_expected(
        self, predictions: ColumnPredictions, held_out: HeldOut
    ) -> dict[str, Expected]:
        return {
            column.name: expected_accuracy(
                of_column,
                HeldOut(held_out.rows[places], held_out.groups[places], held_out.folds),
                self.plain_scores.get(column.name),
                [self._names[tag] for tag in column.tags],
            )
            for column, of_column, places in predictions.scores
        }

    def plain(self, folds: Sequence[Fold]) -> float | None:
        usable = {column.name: _usable(column, folds) for column in self.columns}
        self.plain_scores = {
            c.name: c.fit.plain(usable[c.name]) for c in self.columns if usable[c.name]
        }
        return float(np.mean(list(self.plain_scores.values())))

    def fitted(self, rows: np.ndarray) -> tuple[Embedder, Tags]:
        """Joins the columns' heads into one. A value that no row has is left out."""
        heads = []
        for column in self.columns:
            labelled = rows[column.labels[rows] >= 0]
            if not len(labelled):
                continue
            embedder, classes = column.fit.fitted(labelled)
            (blend,) = embedder.projections
            assert isinstance(blend, Blend)
            head = Tags.of(classes.names, [blend.folded(classes.table.vectors)])
            heads.append(
                dataclasses.replace(
                    head,
                    slopes=classes.calibration.scale * head.slopes,
                    columns=dict.fromkeys(classes.names, column.name),
                )
            )
        head = heads[0]
        for more in heads[1:]:
            head = head.joined(more)
        return self._embedder, dataclasses.replace(
            head,
            anchors=Anchors.of_images(self._summaries[rows]),
            unknown_below=self._unknown_below,
            policy=self._policy,
        )


def _usable(column: Column, folds: Sequence[Fold]) -> list[Fold]:
    parts = map(column.labelled_part, folds)
    return [fold for fold in parts if len(fold.train) and len(fold.held_out)]


def _places(rows: np.ndarray, some: np.ndarray) -> np.ndarray:
    order = np.argsort(rows)
    return order[np.searchsorted(rows[order], some)]
