"""Adds what the classes' names say to what their attributes do."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from input_pipelines.image_set import ImageSet
from keras_attr.classify.assessment import contest_of
from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.exam import Exam
from keras_attr.errors import InputError, first_few
from keras_attr.layers import WordsHead
from train.engine.reader import Reader
from train.experiment.context import RunContext
from train.experiment.outcome import Findings
from train.recipes.fields import ZeroShotRecipe
from train.tasks.ldva.finishing import Finish

# The first is as good as none, and leaves the text's direction for teaching to read back.
_WEIGHTS = (1e-3, 0.5, 1.0, 2.0, 3.0, 5.0, 8.0, 13.0)


class NameMixer:
    """A class's score gains `weight` times the cosine of its text with the image's reading.

    With `words=false` it changes nothing.
    """

    def __init__(self, context: RunContext[ZeroShotRecipe], images: ImageSet) -> None:
        self._images, self.weight = images, _WEIGHTS[0]
        self._reader = Reader(context) if context.recipe.words else None
        if self._reader:
            if strays := self._reader.with_given(images.classes)[len(images.classes) :]:
                raise InputError(f"The table of attributes has no row for {first_few(strays)}.")
            self._texts = self._reader.texts(images.classes)

    def choose(
        self, exams: Sequence[Exam], rows: Sequence[np.ndarray], rivals: np.ndarray | None = None
    ) -> list[Exam]:
        """Takes the weight with the best H on these validation exams, and gives them mixed."""
        if not (self._reader and exams):
            return list(exams)
        readings = [self._readings(own) for own in rows]

        def mixed(weight: float) -> list[Exam]:
            return [self._mixed(e, r, rivals, weight) for e, r in zip(exams, readings, strict=True)]

        def best_h(weight: float) -> float:
            contest = contest_of(mixed(weight))
            return contest.scores(contest.best_penalty()).get("h", 0) if contest else 0

        self.weight = max(_WEIGHTS, key=best_h)
        return mixed(self.weight)

    def mix(self, exam: Exam, rows: np.ndarray) -> Exam:
        if not (self._reader and len(rows)):
            return exam
        return self._mixed(exam, self._readings(rows), None, self.weight)

    def finish(self, looks: Finish, findings: Findings) -> Finish:
        if not self._reader:
            return looks
        findings.details["word_weight"] = self.weight
        findings.notes.append(
            "These scores also use the class names, which SigLIP may have met in pre-training. "
            "They are no match for published zero-shot scores."
        )
        table = self._table(ClassTable.of(looks.head), None, self.weight)
        return dataclasses.replace(
            looks,
            head=WordsHead.of(looks.head, table, self._images.classes),
            reader=self._reader.second_backbone(),
            trust=dataclasses.replace(
                self._reader.trust(self._texts, self.weight, None), reading_share=0.0
            ),
        )

    def _readings(self, rows: np.ndarray) -> np.ndarray:
        assert self._reader
        return self._reader.readings(self._images.take(rows))

    def _table(self, looks: ClassTable, rivals: np.ndarray | None, weight: float) -> ClassTable:
        texts = self._texts if rivals is None else self._texts[rivals]
        return ClassTable(np.hstack([looks.vectors, weight * texts], dtype=np.float32), looks.bias)

    def _mixed(
        self, exam: Exam, readings: np.ndarray, rivals: np.ndarray | None, weight: float
    ) -> Exam:
        embeddings = np.hstack([exam.embeddings, readings])
        return dataclasses.replace(
            exam,
            table=self._table(exam.table, rivals, weight),
            embeddings=embeddings,
            text_width=readings.shape[1],
        )
