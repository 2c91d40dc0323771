"""Has the teacher label the images, in a way that leaves the student an honest score.

A teacher passes on what it has learned from an image even to a student that never sees that image.
So each fold of the student is taught by a teacher that was fitted again without that fold.
"""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_attr.core.cross_validation import score_split
from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit
from keras_attr.core.labels import Labels
from keras_attr.core.model import FittedState
from keras_attr.evaluation.folds import Fold
from keras_attr.evaluation.gate import Record
from keras_attr.heads.embedding import Views, take
from keras_attr.kinds import KINDS
from keras_attr.shrinking.images import Images
from keras_attr.shrinking.split import Split


class Answers(NamedTuple):
    """`values` has every image's label: its own if it has one. `rows` may be learned from.

    `record` has the teacher's losses on the labelled images that it was fitted without.
    """

    values: np.ndarray
    rows: np.ndarray
    record: Record


class Teacher:
    def __init__(self, images: Images, cache_dir: Path) -> None:
        self._images, self._state = images, images.teacher.state
        self._kind, self._names = KINDS[self._state.head.kind], self._state.head.names
        self.recipe = self._kind.recipe_of(self._state, self._names, cache_dir)

    def answers(self, held_out: np.ndarray | None = None) -> Answers:
        """Returns the labels of a teacher that knows nothing of the groups of `held_out`."""
        images, labelled = self._images, self._images.labelled
        rows, state, record = np.arange(len(images)), self._state, Record.none()
        if held_out is not None:
            rows = images.apart_from(held_out, among=rows)
            if len(labelled):
                state, record = self._fitted(Fold(rows[rows < len(labelled)], held_out))
        answer = state.answer(images.views)
        values = self._kind.as_labels(answer, state.head.names, self._names)
        if len(labelled):
            values[: len(labelled)] = labelled.labels.values
        return Answers(values, rows[(rows < len(labelled)) | ~answer["unknown"][rows]], record)

    def labels(self, values: np.ndarray) -> Labels:
        return Labels(tuple(self._names), values)

    def targets(self, labels: Labels) -> np.ndarray:
        """Returns the labels as `[N, K]`, for a network to learn."""
        dataset = Dataset.of_views({"summary": labels.values}, labels)
        return self._kind.targets(dataset, self.recipe.settings)

    def _fitted(self, fold: Fold) -> tuple[FittedState, Record]:
        labelled = self._images.labelled
        result = fit(dataclasses.replace(labelled, train=fold.train), self._kind, self.recipe)
        scored = score_split(result.fit, fold, labelled.groups)
        return result.state, scored.record(labelled.digests, self._names)


def student_dataset(
    images: Images,
    seen: np.ndarray,
    views: Views,
    split: Split,
    final: Answers,
    by_fold: list[Answers],
) -> Dataset:
    """Returns a data set with a row for each label that some teacher gave an image.

    `views` are the student's, of the rows `seen`. The spare images are its test rows.
    """
    teachers = [final, *by_fold]
    image_of = np.tile(seen, len(teachers))
    values = np.concatenate([answers.values[seen] for answers in teachers])
    keys = np.column_stack([image_of, values])
    _, firsts, row_of = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    row_of = row_of.reshape(len(teachers), -1)

    def rows(teacher: int, some: np.ndarray) -> np.ndarray:
        return row_of[teacher, np.isin(seen, some)]

    head = images.teacher.state.head
    columns = head.metadata().columns
    return Dataset(
        images.digests[image_of[firsts]],
        Labels(tuple(head.names), values[firsts]),
        images.groups[image_of[firsts]],
        train=rows(0, np.setdiff1d(final.rows, split.spare)),
        test=rows(0, np.intersect1d(final.rows, split.spare)),
        folds=[
            Fold(rows(number, answers.rows), rows(0, held_out))
            for number, (held_out, answers) in enumerate(zip(split.folds, by_fold, strict=True), 1)
        ],
        views=take(views, firsts % len(seen)),
        columns=[columns[name] for name in head.names if columns],
    )
