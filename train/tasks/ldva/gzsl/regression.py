"""A zero-shot model in closed form, and the folds that rotate its unseen classes."""

import dataclasses

import numpy as np

from input_pipelines.image_set import ImageSet
from keras_attr.classify.alignment import regress, with_own_looks
from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.exam import Exam
from keras_attr.classify.familiarity import anchors_of, familiarity
from keras_attr.classify.folds import Fold, deal_folds
from keras_attr.classify.plain import plain_attributes
from keras_attr.rows import unit_rows
from train.tasks.ldva.gzsl.classes import DescribedClasses

_MOST_FOLDS = 10


class Regression:
    """Fitted on the backbone summaries of `rows`. The parts only lowered its scores."""

    def __init__(
        self, images: ImageSet, summaries: np.ndarray, rows: np.ndarray, kind: str
    ) -> None:
        self._labels, self._summaries = images.labels, summaries
        plain, labels = DescribedClasses.fit(images, rows, kind), images.labels[rows]
        among_seen = (np.cumsum(plain.seen) - 1)[labels]
        self.kernel, self.bias, emphasis = regress(
            summaries[rows], among_seen, plain.vectors[plain.seen]
        )
        transform = dataclasses.replace(plain.transform, emphasis=emphasis.round(6).tolist())
        described = DescribedClasses.under(transform, images, plain.seen)
        vectors = with_own_looks(described.vectors, self._embed(rows), labels)
        self.classes = dataclasses.replace(described, vectors=vectors)
        self.anchors = anchors_of(summaries[rows], labels)

    def exam(self, rows: np.ndarray, barred: np.ndarray | None = None) -> Exam:
        """Among all classes, but for the `barred` ones."""
        seen = self.classes.seen
        return Exam(
            without(self.classes.table(), barred),
            self._embed(rows),
            self._labels[rows],
            familiarity(self._summaries[rows], self.anchors),
            seen=seen,
            stand_ins=~seen,
        )

    def _embed(self, rows: np.ndarray) -> np.ndarray:
        return unit_rows(self._summaries[rows] @ self.kernel + self.bias).astype(np.float32)


def without(table: ClassTable, barred: np.ndarray | None) -> ClassTable:
    """Barred classes keep their numbers, and score below any other."""
    if barred is None:
        return table
    return table.shifted(np.where(np.isin(np.arange(len(table.vectors)), barred), -30.0, 0.0))


def rotate_classes(images: ImageSet, rows: np.ndarray, seed: int) -> list[Fold]:
    """Each fold holds out some classes whole, and some images of the others."""
    labels, groups = images.labels, images.groups
    classes = np.random.default_rng(seed).permutation(images.classes_in(rows))
    count = min(len(classes), _MOST_FOLDS)
    by_image, folds = deal_folds(rows, labels, groups, count, seed), []
    for at in range(count):
        held_out = rows[np.isin(labels[rows], classes[at::count])]
        if by_image:
            held_out = np.union1d(held_out, by_image[at % len(by_image)].held_out)
        train = rows[~np.isin(groups[rows], groups[held_out])]
        if len(images.classes_in(train)) > 1:
            folds.append(Fold(train, held_out))
    return folds


def plain_exam(
    images: ImageSet, summaries: np.ndarray, fold: Fold, kind: str, barred: np.ndarray | None = None
) -> Exam:
    """Ridge regression from the summary to the class vector."""
    classes, labels = DescribedClasses.fit(images, fold.train, kind), images.labels
    predicted = plain_attributes(summaries, classes.vectors[labels], fold)
    everyone_known = np.ones(len(fold.held_out))
    table = without(classes.table(), barred)
    return Exam(table, predicted, labels[fold.held_out], everyone_known, seen=classes.seen)
