"""Few-shot recognition in closed form: the nearest class mean of the weighed, whitened views.

Kernel regression, the classes' words and a pile of unlabelled images may count too.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.core.cross_validation import CurvePoint, Evaluation, Fit
from keras_attr.evaluation.expected import Expected, HeldOut
from keras_attr.evaluation.folds import Fold, deal_folds, few_groups_of_each, held_out_of
from keras_attr.evaluation.policy import Policy
from keras_attr.heads.blending import Blender, Weights
from keras_attr.heads.calibration import Calibration
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.embedding import READING, Blend, Embedder, Views
from keras_attr.heads.kernel_scores import KernelScores
from keras_attr.heads.novelty import (
    EMBEDDING_SHARE,
    Anchors,
    anchors_of,
    combined_familiarity,
    familiarity,
)
from keras_attr.kinds.classes.head import Classes
from keras_attr.kinds.classes.validation import (
    OutOfFoldPredictions,
    ValidationSet,
    calibrate,
    expected_accuracy,
    log_losses,
    predict_out_of_fold,
    predictions_for,
)
from keras_attr.kinds.classes.words import EXAMPLE_BIAS, Words, named_bias_of
from keras_attr.metrics.accuracy import class_average_accuracy
from keras_attr.rows import class_means, floats, numbered, unit_rows

SUMMARY_SHARES = (0.0, 1.0)
_FOLDS = 10
_SLIGHT = 0.2  # Of the mean weight of a class's images.
_UNFITTED_SCALE = 15.0
_TEXT_FACTORS = (0.0, 0.4, 2.5)
_CURVE_POINTS = (1, 2, 5, 10, 20, 50, 100, 200, 500)
_CURVE_REPEATS, _MOST_CURVE_IMAGES = 5, 1200


class NearestMean(NamedTuple):
    """A class without images has zeros in the table."""

    blend: Blend
    table: ClassTable

    @classmethod
    def fit(
        cls,
        blender: Blender,
        weights: Weights,
        rows: np.ndarray,
        labels: np.ndarray,
        classes: int,
        unit: bool = True,
        image_weights: np.ndarray | None = None,
    ) -> "NearestMean":
        image_weights = _within_classes(
            np.ones(len(rows)) if image_weights is None else image_weights, labels
        )
        blend = dataclasses.replace(blender.blend(weights, rows, labels, image_weights), unit=unit)
        means = class_means(image_weights * unit_rows(blend.weighed(blender.scaled[rows])), labels)
        vectors = np.zeros((classes, means.shape[1]), np.float32)
        vectors[np.unique(labels)] = unit_rows(means)
        return cls(blend, ClassTable(vectors, np.zeros(classes, np.float32)))


class Candidate(NamedTuple):
    """One way to fit."""

    with_unlabelled: bool = False
    text_factor: float = 1.0  # Multiplies the weight that the words earn on the training images.

    def text_weight(self, has_kernel: bool) -> float:
        """The kernel's scores double the gaps between classes, so the words count double too."""
        return self.text_factor * (2 if has_kernel else 1)


class FewShotFit(Fit[OutOfFoldPredictions]):
    """Fits the nearest class mean. Each fold weighs the views on its own training images.

    Args:
        embedder: what gave the `views`.
        views: of the labelled images, and after them of any unlabelled ones.
        labels: each image's place in `names`. A class without images must have words.
        summary_shares: the summary's share stays within their range.
        plain_summaries: the first backbone's, if the views' summary holds two.
        pool: the labelled rows that the views may be centred on. By default all.
        shared: the views, if this is one column of several. The fit is then linear in them.
        allows_kernel: false for a model whose traced graph has no place for `KernelScores`.

    Attributes:
        groups: of the labelled images. Dealing folds sets them.
        shares: by view, its weight in what `fitted` gave last.
    """

    def __init__(
        self,
        embedder: Embedder,
        views: Views,
        labels: np.ndarray,
        names: Sequence[str],
        summary_shares: Sequence[float] = SUMMARY_SHARES,
        words: Words | None = None,
        plain_summaries: np.ndarray | None = None,
        pool: np.ndarray | None = None,
        policy: Policy | None = None,
        shared: Blender | None = None,
        image_weights: np.ndarray | None = None,
        allows_kernel: bool = True,
    ) -> None:
        self._embedder, self._labels, self._names, self.words = embedder, labels, names, words
        self.views = views
        self._summaries, self._policy = views["summary"], policy or Policy()
        self._image_weights = np.ones(len(self._summaries))
        if image_weights is not None:
            self._image_weights[: len(labels)] = image_weights / image_weights.mean()
        self._plain_summaries = views["summary"] if plain_summaries is None else plain_summaries
        self._unlabelled = np.arange(len(labels), len(self._summaries))
        centred_on = None if pool is None else np.concatenate([pool, self._unlabelled])
        self.blender, self._unit = shared or Blender(views, centred_on, summary_shares), not shared
        # A class that has only words has no mean embedding for an image to lie near.
        self._embedding_share = 0.0 if words or shared else EMBEDDING_SHARE
        if len(self._unlabelled):
            from keras_attr.heads.spreading import Graphs  # SciPy is slow to import.

            self._graphs = Graphs(self.blender, self._summaries)
        self._candidates = (
            [Candidate(True), Candidate()] if len(self._unlabelled) else [Candidate()]
        )
        if words:
            first = self._candidates[0]
            self._candidates += [first._replace(text_factor=factor) for factor in _TEXT_FACTORS]
        self.chosen, self._named_bias = self._candidates[0], named_bias_of([])
        self._calibration = Calibration(_UNFITTED_SCALE)
        self.groups, self.shares = np.arange(len(labels)), dict[str, float]()
        self._allows_kernel, self._has_kernel = allows_kernel and not shared, False

    def make_folds(self, rows: np.ndarray, groups: np.ndarray, seed: int) -> list[Fold]:
        self.groups = groups
        return deal_folds(rows, self._labels, groups, _FOLDS, seed)

    def tune(self, folds: list[Fold]) -> OutOfFoldPredictions | None:
        """Keeps the first candidate, unless another is clearly more accurate on the folds."""
        rows = held_out_of(folds)
        suits = KernelScores.suits(self._labels[rows], self.groups[rows])
        tries_kernel = self._allows_kernel and suits
        # These are indexed by fold, and then by candidate.
        visual = [self._visual_sets(fold, self._candidates, tries_kernel) for fold in folds]
        gains = _gains_from_offsets([sets[0] for sets in visual])
        self._has_kernel = bool(gains.sum() > 0)
        fused = [
            self._fused_sets(fold, visual, i, self._has_kernel) for i, fold in enumerate(folds)
        ]
        right = [np.array([trial.answers() == trial.labels for trial in sets]) for sets in fused]

        best = _clear_winner(right)
        self.chosen = self._candidates[best]
        self._named_bias = named_bias_of([sets[best] for sets in visual])
        self._calibration = calibrate(
            [sets[best] for sets in fused], _UNFITTED_SCALE, cautious=True
        )
        # Each fold is scored under what the other folds prefer.
        nested = []
        for index, fold in enumerate(folds):
            sets = fused[index]
            if (has_kernel := bool(gains.sum() > gains[index])) != self._has_kernel:
                sets = self._fused_sets(fold, visual, index, has_kernel)
            nested.append(sets[_clear_winner(_without(right, index))])
        return predict_out_of_fold(nested, _UNFITTED_SCALE)[1]

    def predict_fold(self, fold: Fold) -> OutOfFoldPredictions:
        visual = self._visual_sets(fold, [self.chosen], self._has_kernel)[0]
        fused = self._fused(visual, fold, self.chosen, self._named_bias)
        predictions = predictions_for([fused], self._calibration)
        assert predictions
        return predictions

    def expected(self, predictions: OutOfFoldPredictions, held_out: HeldOut) -> Expected:
        return expected_accuracy(predictions, held_out, names=self._names)

    def plain(self, folds: Sequence[Fold]) -> float:
        from keras_attr.evaluation.baselines import plain_classes  # scikit-learn is slow to import.

        guesses = [plain_classes(self._plain_summaries, self._labels, fold) for fold in folds]
        return class_average_accuracy(self._labels[held_out_of(folds)], np.concatenate(guesses))

    def fitted(self, rows: np.ndarray) -> tuple[Embedder, Classes]:
        weights, labels = self._weights(rows), self._labels[rows]
        self.shares = dict(zip(self.blender.blocks, weights.shares.tolist(), strict=True))
        blend, table = self._nearest_mean(rows, weights, self.chosen.with_unlabelled)
        embeddings = unit_rows(blend.weighed(self.blender.scaled[rows]))
        kernel_scores = self._kernel_scores(blend, rows) if self._has_kernel else None
        if self._allows_kernel and not kernel_scores:
            kernel_scores = KernelScores.none(embeddings.shape[1], len(self._names))
        head = Classes(
            list(self._names),
            table,
            Anchors.of_classes(self._summaries[rows], labels, self._names),
            dataclasses.replace(self._calibration, looks_share=self._embedding_share),
            evidence=evidence_of(labels, self._names, embeddings),
            policy=self._policy,
            kernel_scores=kernel_scores,
        )
        if not self.words:
            embedder = dataclasses.replace(self._embedder, projections=(blend,))
            return embedder, head.only([self._names[label] for label in np.unique(labels)])
        embedder = dataclasses.replace(self._embedder, projections=(blend, READING))
        return embedder, self._with_words(head, self.words, rows)

    def guessed(self, rows: np.ndarray) -> np.ndarray:
        """The rows of the unlabelled images that a model of `rows` learns from."""
        if not self.chosen.with_unlabelled:
            return rows[:0]
        learned = self._with_guesses(rows, self._weights(rows))[0]
        return learned[learned >= len(self._labels)]

    def curve(
        self, evaluation: Evaluation[OutOfFoldPredictions], groups: np.ndarray
    ) -> list[CurvePoint]:
        folds, labels, rng = evaluation.folds, self._labels, np.random.default_rng(0)
        groups, classes = numbered(groups), len(np.unique(labels))
        full = float(np.mean([len(np.unique(groups[fold.train])) for fold in folds])) / classes
        repeated, points = list(folds) * -(-_CURVE_REPEATS // len(folds)), []
        for count in _CURVE_POINTS:
            if count < 0.8 * full and count * classes <= _MOST_CURVE_IMAGES:
                fewer = [few_groups_of_each(f.train, labels, groups, count, rng) for f in repeated]
                splits = map(Fold, fewer, (fold.held_out for fold in repeated))
                predictions = OutOfFoldPredictions.joined(
                    [self.predict_fold(split) for split in splits]
                )
                points.append(CurvePoint(count, predictions.class_average))
        return [*points, CurvePoint(full, evaluation.predictions.class_average)]

    def _weights(self, rows: np.ndarray) -> Weights:
        # The views are weighed on the images that count.
        rows = rows[_within_classes(self._image_weights[rows], self._labels[rows])[:, 0] > _SLIGHT]
        return self.blender.weights(rows, self._labels[rows], self.groups[rows])

    def _with_guesses(self, rows: np.ndarray, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
        """Returns `rows` and the unlabelled rows whose class is clear, with their labels."""
        graph = self._graphs.under(weights)
        return graph.with_guesses((rows, self._labels[rows]), self._unlabelled)

    def _nearest_mean(
        self, rows: np.ndarray, weights: Weights, with_unlabelled: bool
    ) -> NearestMean:
        labels = self._labels[rows]
        if with_unlabelled:
            rows, labels = self._with_guesses(rows, weights)
        classes, by_image = len(self._names), self._image_weights[rows]
        return NearestMean.fit(self.blender, weights, rows, labels, classes, self._unit, by_image)

    def _kernel_scores(self, blend: Blend, rows: np.ndarray) -> KernelScores:
        labels, groups, by_image = self._labels[rows], self.groups[rows], self._image_weights[rows]
        weights, classes = _within_classes(by_image, labels)[:, 0], len(self._names)
        return KernelScores.fit(blend, self.blender.scaled[rows], labels, groups, weights, classes)

    def _visual_sets(
        self, fold: Fold, candidates: Sequence[Candidate], with_kernel: bool
    ) -> list[ValidationSet]:
        """Returns each candidate's validation set for the fold, without any words."""
        weights = self._weights(fold.train)
        labels = self._labels[fold.held_out]
        validation_sets = {}
        anchors = anchors_of(self._summaries[fold.train], self._labels[fold.train])
        anchored = familiarity(self._summaries[fold.held_out], anchors)
        for kind in {candidate.with_unlabelled for candidate in candidates}:
            blend, table = self._nearest_mean(fold.train, weights, kind)
            embeddings, familiar = blend.weighed(self.blender.scaled[fold.held_out]), anchored
            if self._embedding_share:
                _, cosines = table.best(embeddings)
                familiar = combined_familiarity(anchored, cosines, self._embedding_share)
            costs = self._policy.costs(self._names)
            offsets = self._kernel_scores(blend, fold.train)(embeddings) if with_kernel else None
            validation_sets[kind] = ValidationSet(
                table, embeddings, labels, familiar, costs=costs, offsets=offsets
            )
        return [validation_sets[candidate.with_unlabelled] for candidate in candidates]

    def _fused_sets(
        self, fold: Fold, visual: list[list[ValidationSet]], index: int, has_kernel: bool
    ) -> list[ValidationSet]:
        validation_sets = []
        for number, candidate in enumerate(self._candidates):
            found = visual[index][number]
            found = found if has_kernel else dataclasses.replace(found, offsets=None)
            if self.words:
                named_bias = named_bias_of([other[number] for other in _without(visual, index)])
                found = self._fused(found, fold, candidate, named_bias)
            validation_sets.append(found)
        return validation_sets

    def _fused(
        self, visual: ValidationSet, fold: Fold, candidate: Candidate, named_bias: float
    ) -> ValidationSet:
        if not (words := self.words):
            return visual
        weight = words.weight(fold.train, candidate.text_weight(visual.offsets is not None))
        return dataclasses.replace(
            visual,
            table=words.table(visual.table, fold.train, weight, named_bias),
            embeddings=np.hstack([visual.embeddings, words.image_vectors[fold.held_out]]),
        )

    def _with_words(self, visual: Classes, words: Words, rows: np.ndarray) -> Classes:
        weight = words.weight(rows, self.chosen.text_weight(self._has_kernel))
        fusion = dataclasses.replace(
            words.text_fusion, weight=weight.value, named_bias=self._named_bias
        )
        named = np.setdiff1d(np.arange(len(self._names)), self._labels[rows])
        named_anchors = fusion.named_anchors(
            [self._names[label] for label in named],
            words.texts[named],
            visual.anchors.vectors.shape[1],
            visual.unknown_below,
        )
        table = words.table(visual.table, rows, weight, self._named_bias)
        return dataclasses.replace(
            visual,
            table=table,
            kernel_scores=visual.kernel_scores
            and visual.kernel_scores.widened(table.vectors.shape[1]),
            anchors=visual.anchors.joined(named_anchors),
            calibration=dataclasses.replace(visual.calibration, example_bias=EXAMPLE_BIAS),
            text_fusion=fusion,
        )


def evidence_of(
    labels: np.ndarray, names: Sequence[str], unit_embeddings: np.ndarray | None = None
) -> dict[str, float]:
    """How many images each class stands for. Unit vectors that disagree add up to fewer."""
    present, counts = np.unique(labels, return_counts=True)
    if unit_embeddings is not None:
        counts = counts * np.linalg.norm(class_means(unit_embeddings, labels), axis=1)
    return {names[label]: float(count) for label, count in zip(present, counts, strict=True)}


def _within_classes(image_weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """As a column, with a mean of 1 in each class. Every class counts alike, whatever its size."""
    column = floats(image_weights[:, None])
    return column / class_means(column, labels)[numbered(labels)]


def _gains_from_offsets(validation_sets: list[ValidationSet]) -> np.ndarray:
    """By fold, how much likelier the offsets make its labels. That shows sooner than accuracy."""
    if not validation_sets or validation_sets[0].offsets is None:
        return np.zeros(len(validation_sets))
    without = [dataclasses.replace(fold, offsets=None) for fold in validation_sets]
    return log_losses(without) - log_losses(validation_sets)


def _without(items: list, index: int) -> list:
    return items[:index] + items[index + 1 :]


def _clear_winner(right: list[np.ndarray]) -> int:
    """Returns candidate 0, unless another leads it by two standard errors (McNemar's test)."""
    predictions = np.hstack(right).astype(int) if right else np.zeros((1, 1), int)
    leads = (predictions - predictions[0]).sum(axis=1)
    disagreements = (predictions != predictions[0]).sum(axis=1)
    return int(np.argmax(np.where(leads > 2 * np.sqrt(disagreements), leads, 0)))
