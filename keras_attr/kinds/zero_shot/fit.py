"""Zero-shot recognition in closed form, and what training by gradient shares with it.

Each photographed class is held out in turn. It must then be recognised from its attributes, against
the other photographed classes and against every row that has no photographs.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from keras_attr.core.cross_validation import Fit
from keras_attr.evaluation.expected import Expected, HeldOut, Interval, effective_images, wilson
from keras_attr.evaluation.folds import Fold, deal_folds
from keras_attr.heads.attribute_places import AttributePlaces
from keras_attr.heads.calibration import Calibration
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.class_vectors import ClassVectorTransform, Row
from keras_attr.heads.embedding import READING, UNIT, Dense, Embedder, Projection
from keras_attr.heads.novelty import Anchors, familiarity
from keras_attr.heads.text_fusion import TextFusion
from keras_attr.kinds.classes.fit import evidence_of
from keras_attr.kinds.classes.head import Classes
from keras_attr.kinds.classes.stacking import GzslScores
from keras_attr.kinds.classes.validation import (
    OutOfFoldPredictions,
    ValidationSet,
    gzsl_scores_of,
    predict_out_of_fold,
    predictions_for,
)
from keras_attr.kinds.zero_shot.alignment import regress, with_visual_means
from keras_attr.metrics.accuracy import harmonic_mean
from keras_attr.rows import numbered

# An unseen class tends to be recognised well or hardly at all, so however many of its images are
# scored, it tells about as much as this many independent ones.
_IMAGES_A_CLASS_IS_WORTH = 2.0
_MOST_FOLDS = 10
_UNFITTED_SCALE = 15.0
# The first is as good as none, and leaves the text's direction for teaching to read back.
_WORD_WEIGHTS = (1e-3, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 13.0)

Table = Mapping[str, Row]  # Every class's attributes, in the order of the labels.


@dataclasses.dataclass(frozen=True)
class DescribedClasses:
    """Every class's vector, under a transform that only the seen classes shaped."""

    rows: Table
    seen: np.ndarray
    transform: ClassVectorTransform
    vectors: np.ndarray

    @classmethod
    def fit(
        cls, table: Table, labels: np.ndarray, kind: str, hubness: float = 0.0
    ) -> "DescribedClasses":
        seen = np.isin(np.arange(len(table)), labels)
        seen_rows = {
            name: table[name] for name, is_seen in zip(table, seen, strict=True) if is_seen
        }
        transform = ClassVectorTransform.fit(seen_rows, kind, table)
        transform = dataclasses.replace(transform, hubness=hubness)
        return cls(table, seen, transform, transform(table))

    def emphasised(self, emphasis: np.ndarray) -> "DescribedClasses":
        transform = dataclasses.replace(self.transform, emphasis=emphasis.round(6).tolist())
        return DescribedClasses(self.rows, self.seen, transform, transform(self.rows))

    def among_seen(self, labels: np.ndarray) -> np.ndarray:
        return (np.cumsum(self.seen) - 1)[labels]

    def table(self, among: np.ndarray | slice = slice(None)) -> ClassTable:
        bias = self.transform.unseen_bias(self.vectors, self.vectors[self.seen]) * ~self.seen
        return ClassTable(self.vectors[among], bias[among])

    def places(
        self,
        maps_of: Callable[[np.ndarray], np.ndarray],
        rows: np.ndarray,
        labels: np.ndarray,
        seed: int,
    ) -> AttributePlaces:
        vectors = dataclasses.replace(self.transform, emphasis=[])(self.rows)
        names = self.transform.attribute_names
        return AttributePlaces.fit(maps_of, rows, labels, vectors, names, seed)

    def head(self, anchors: Anchors, calibration: Calibration, labels: np.ndarray) -> Classes:
        names, evidence = list(self.rows), evidence_of(labels, list(self.rows))
        seen = [names[label] for label in np.flatnonzero(self.seen)]
        return Classes(
            names, self.table(), anchors, calibration, seen, self.transform, evidence=evidence
        )


class Names(NamedTuple):
    """The classes' text vectors, and a function that gives rows' SigLIP image vectors."""

    texts: np.ndarray
    image_vectors: Callable[[np.ndarray], np.ndarray]
    text_fusion: TextFusion


class NameMixer:
    """Adds to a class's score `weight` times the cosine of its text with the image.

    Without `names` it changes nothing.
    """

    def __init__(self, names: Names | None) -> None:
        self._names, self.weight = names, _WORD_WEIGHTS[0]

    def choose(
        self,
        validation_sets: Sequence[ValidationSet],
        rows: Sequence[np.ndarray],
        rivals: np.ndarray | None = None,
    ) -> list[ValidationSet]:
        """Picks the weight with the best H on these validation sets, and returns them mixed."""
        if not (self._names and validation_sets):
            return list(validation_sets)
        image_vectors = [self._names.image_vectors(held_out) for held_out in rows]

        def mixed(weight: float) -> list[ValidationSet]:
            return [
                self._mixed(e, r, rivals, weight)
                for e, r in zip(validation_sets, image_vectors, strict=True)
            ]

        def best_h(weight: float) -> float:
            gzsl_scores = gzsl_scores_of(mixed(weight))
            return gzsl_scores.scores(gzsl_scores.best_penalty()).get("h", 0) if gzsl_scores else 0

        self.weight = max(_WORD_WEIGHTS, key=best_h)
        return mixed(self.weight)

    def mix(self, validation_set: ValidationSet, rows: np.ndarray) -> ValidationSet:
        if not (self._names and len(rows)):
            return validation_set
        return self._mixed(validation_set, self._names.image_vectors(rows), None, self.weight)

    def finish(self, embedder: Embedder, head: Classes) -> tuple[Embedder, Classes]:
        if not self._names:
            return embedder, head
        fusion = dataclasses.replace(self._names.text_fusion, weight=self.weight)
        table = self._table(head.table, None, self.weight)
        embedder = dataclasses.replace(embedder, projections=(*embedder.projections, READING))
        return embedder, dataclasses.replace(head, table=table, text_fusion=fusion)

    def _table(self, visual: ClassTable, rivals: np.ndarray | None, weight: float) -> ClassTable:
        assert self._names
        texts = self._names.texts if rivals is None else self._names.texts[rivals]
        return ClassTable(
            np.hstack([visual.vectors, weight * texts], dtype=np.float32), visual.bias
        )

    def _mixed(
        self,
        validation_set: ValidationSet,
        image_vectors: np.ndarray,
        rivals: np.ndarray | None,
        weight: float,
    ) -> ValidationSet:
        return dataclasses.replace(
            validation_set,
            table=self._table(validation_set.table, rivals, weight),
            embeddings=np.hstack([validation_set.embeddings, image_vectors]),
            text_width=image_vectors.shape[1],
        )


class ZeroShotFit(Fit[OutOfFoldPredictions]):
    """A regression on the backbone's summaries. The parts only lowered its scores.

    Args:
        kind: how `ClassVectorTransform` reads the `table`.
        barred: a test split's own unseen classes, which are not even rivals in calibrating.
    """

    def __init__(
        self,
        embedder: Embedder,
        summaries: np.ndarray,
        labels: np.ndarray,
        table: Table,
        kind: str = "auto",
        names: Names | None = None,
        barred: Sequence[int] | np.ndarray = (),
    ) -> None:
        self._embedder, self._summaries, self._labels = embedder, summaries, labels
        self._table, self._kind, self.mixer = table, kind, NameMixer(names)
        self._bars = np.where(np.isin(np.arange(len(table)), barred), -30.0, 0.0)
        self._calibration, self._folds = Calibration(_UNFITTED_SCALE), list[Fold]()

    def make_folds(self, rows: np.ndarray, groups: np.ndarray, seed: int) -> list[Fold]:
        """Each fold holds out some classes whole, and some images of the others."""
        labels, groups = self._labels, numbered(groups)
        classes = np.random.default_rng(seed).permutation(np.unique(labels[rows]))
        count = min(len(classes), _MOST_FOLDS)
        by_image, folds = deal_folds(rows, labels, groups, count, seed), []
        for index in range(count):
            held_out = rows[np.isin(labels[rows], classes[index::count])]
            if by_image:
                held_out = np.union1d(held_out, by_image[index % len(by_image)].held_out)
            train = rows[~np.isin(groups[rows], groups[held_out])]
            if len(np.unique(labels[train])) > 1:
                folds.append(Fold(train, held_out))
        return folds

    def tune(self, folds: list[Fold]) -> OutOfFoldPredictions | None:
        validation_sets = [self._barred(self._visual_set(fold)) for fold in folds]
        validation_sets = self.mixer.choose(validation_sets, [fold.held_out for fold in folds])
        self._calibration, predictions = predict_out_of_fold(validation_sets, _UNFITTED_SCALE)
        self._folds = folds
        return predictions

    def validation_set(self, fold: Fold) -> ValidationSet:
        return self.mixer.mix(self._visual_set(fold), fold.held_out)

    def predict_fold(self, fold: Fold) -> OutOfFoldPredictions:
        predictions = predictions_for([self.validation_set(fold)], self._calibration)
        assert predictions
        return predictions

    def expected(self, predictions: OutOfFoldPredictions, held_out: HeldOut) -> Expected | None:
        unphotographed = len(self._table) - len(np.unique(self._labels))
        return expected_h(
            predictions, held_out, len(self._table), unphotographed or predictions.unseen_classes
        )

    def plain(self, folds: Sequence[Fold]) -> float | None:
        validation_sets = [self._barred(self._plain_validation_set(fold)) for fold in self._folds]
        calibration, predictions = predict_out_of_fold(validation_sets, 1.0)
        if folds is not self._folds:
            predictions = predictions_for(
                [self._plain_validation_set(fold) for fold in folds], calibration
            )
        return predictions.zero_shot_scores.get("h") if predictions else None

    def fitted(self, rows: np.ndarray) -> tuple[Embedder, Classes]:
        return self.mixer.finish(*self._regressed(rows))

    def _regressed(self, rows: np.ndarray) -> tuple[Embedder, Classes]:
        summaries, labels = self._summaries[rows], self._labels[rows]
        plain = DescribedClasses.fit(self._table, labels, self._kind)
        found = regress(summaries, plain.among_seen(labels), plain.vectors[plain.seen])
        dense = Dense(found.kernel.astype(np.float32), found.bias.astype(np.float32))
        projection = Projection("summary", UNIT, layers=(dense,))
        classes = plain.emphasised(found.emphasis)
        vectors = with_visual_means(classes.vectors, projection({"summary": summaries}), labels)
        anchors = Anchors.of_classes(summaries, labels, list(self._table))
        classes = dataclasses.replace(classes, vectors=vectors)
        head = classes.head(anchors, self._calibration, labels)
        return dataclasses.replace(self._embedder, projections=(projection,)), head

    def _visual_set(self, fold: Fold) -> ValidationSet:
        embedder, head = self._regressed(fold.train)
        summaries = self._summaries[fold.held_out]
        seen = np.isin(np.arange(len(self._table)), self._labels[fold.train])
        return ValidationSet(
            head.table,
            embedder.embed({"summary": summaries}),
            self._labels[fold.held_out],
            familiarity(summaries, head.anchors.vectors),
            seen=seen,
            stand_ins=~seen,
        )

    def _plain_validation_set(self, fold: Fold) -> ValidationSet:
        """Ridge regression from the summary to the class vector."""
        from keras_attr.evaluation.baselines import (
            plain_attributes,  # scikit-learn is slow to import.
        )

        labels, everyone_known = self._labels, np.ones(len(fold.held_out))
        classes = DescribedClasses.fit(self._table, labels[fold.train], self._kind)
        predicted = plain_attributes(self._summaries, classes.vectors[labels], fold)
        return ValidationSet(
            classes.table(), predicted, labels[fold.held_out], everyone_known, classes.seen
        )

    def _barred(self, validation_set: ValidationSet) -> ValidationSet:
        """Lowers the barred classes' scores below all others, so that the numbering stays."""
        return dataclasses.replace(validation_set, table=validation_set.table.shifted(self._bars))


def expected_h(
    predictions: OutOfFoldPredictions, held_out: HeldOut, classes: int, others: int
) -> Expected | None:
    """Returns H and its interval, if it was measured. `others` counts the unseen classes."""
    if not predictions.gzsl_scores or "h" not in predictions.zero_shot_scores:
        return None
    groups, worth = held_out.groups, held_out.worth
    return Expected(
        "h",
        predictions.zero_shot_scores["h"],
        *h_interval(predictions.gzsl_scores, predictions.predicted, groups, worth, others),
        images=len(set(held_out.rows)),
        method=held_out.method + (" over classes and images" if held_out.folds else ""),
        trivial=100 / classes,
    )


def h_interval(
    gzsl_scores: GzslScores,
    predictions: np.ndarray,
    groups: np.ndarray,
    worth: float,
    other_classes: int = 0,
) -> Interval:
    """Returns H's interval. The held-out classes stand in for `other_classes`, if any."""
    scores = gzsl_scores.scores_of(predictions)
    seen = gzsl_scores.is_seen
    labels = gzsl_scores.labels
    seen_images = worth * effective_images(labels[seen], groups[seen])
    variance = 1 / (worth * effective_images(labels[~seen], groups[~seen]))
    if other_classes:
        stand_ins = len(np.unique(labels[~seen]))
        variance += (1 / stand_ins + 1 / other_classes) / _IMAGES_A_CLASS_IS_WORTH
    bounds = wilson(scores["unseen"], 1 / variance), wilson(scores["seen"], seen_images)
    low, high = map(harmonic_mean, *bounds)
    return low, high
