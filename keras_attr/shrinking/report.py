"""Says what shrinking lost and gained."""

import dataclasses
import functools
import statistics
import timeit

import numpy as np

from keras_attr.core.cross_validation import FitResult
from keras_attr.core.model import Model
from keras_attr.errors import first_few
from keras_attr.evaluation.expected import Expected
from keras_attr.evaluation.gate import Change, Metric, Record
from keras_attr.kinds import KINDS
from keras_attr.names import counted

_AMPLE_PILE = 1000
_MANY_STRANGERS = 0.25


@dataclasses.dataclass(frozen=True)
class Outcome:
    """`teacher_records` has each fold's losses, and is empty if no labelled image was scored.

    `strangers` counts the images of the `pile` that the teacher calls unknown.
    """

    title: str
    teacher: Model
    student: Model
    result: FitResult
    teacher_records: list[Record]
    pile: int
    crops: int
    strangers: int

    @property
    def expected(self) -> Expected | None:
        validation = self.result.validation
        return validation.expected if validation and self.teacher_records else None

    def sentences(self) -> list[str]:
        sentences = [self._gains(), *self._agreement(), *self._scores(), *self._on_the_pile()]
        student, teacher = self.student.state.head, self.teacher.state.head
        if lost := [name for name in teacher.names if name not in student.names]:
            sentences.append(f"It has no image of {first_few(lost)}, so it never answers that.")
        return [
            *sentences,
            "A student cannot be taught. Teach the original model, and shrink it again.",
        ]

    def _gains(self) -> str:
        models = self.student, self.teacher
        size, old_size = map(_megabytes, models)
        if size >= old_size:
            return (
                f"The student is {self.title}, which is no smaller than its teacher. Use --to tiny "
                "for a smaller one."
            )
        time, old_time = map(_milliseconds, models)
        return (
            f"The student is {self.title}. Its backbone is {size:.1f} MB, and takes {time:.1f} "
            "ms for an image on this machine. That of its teacher, the original model, is "
            f"{old_size:.0f} MB and takes up to {old_time:.0f} ms."
        )

    def _agreement(self) -> list[str]:
        reported, dataset = self.result.reported, self.result.dataset
        if not reported or (self.teacher_records and reported is self.result.validation):
            return []
        record = reported.record(dataset.digests, dataset.labels.names)
        if not (same := Change.between(record, record, self._metric)):
            return []
        return [
            f"If the teacher's answers for {len(reported.held_out.rows):,} held-out images are "
            f"taken as the truth, the student {self._metric.in_words(same.after)}."
        ]

    def _scores(self) -> list[str]:
        if not self.teacher_records:
            return [
                "No labelled image could score it, so its accuracy is not known. "
                "`keras-attr compare` scores both models on a labelled folder."
            ]
        columns = zip(*(vars(fold).values() for fold in self.teacher_records), strict=True)
        metric, record = self._metric, self.student.state.support.record
        change = Change.between(Record(*map(np.concatenate, columns)), record, metric)
        assert change
        images = counted(len(set(record.digests)), "labelled image")
        return [
            f"On {images} that neither had learned from, the student "
            f"{metric.in_words(change.after)}, and the teacher {metric.in_words(change.before)}. "
            f"The difference is likely {metric.signed(change.low)} to "
            f"{metric.signed(change.high)}.",
            *([self.expected.sentence()] if self.expected else []),
        ]

    @property
    def _metric(self) -> Metric:
        return KINDS[self.student.state.head.kind].metric

    def _on_the_pile(self) -> list[str]:
        sentences = []
        if self.pile < 0.8 * _AMPLE_PILE:
            crops = f", so it also learned from {counted(self.crops, 'crop')}" if self.crops else ""
            sentences.append(
                f"The pile has {counted(self.pile, 'new image')}{crops}. More images bring a "
                f"student nearer to its teacher, and the first {_AMPLE_PILE:,} help most. They "
                "need no labels."
            )
        if self.strangers > _MANY_STRANGERS * self.pile:
            sentences.append(
                f"The teacher finds {self.strangers:,} of the pile's images unlike those that it "
                "knows, so they got no label. Check that this is the right pile."
            )
        return sentences


def _megabytes(model: Model) -> float:
    encoders = model.pipeline.encoders.values()
    return sum(encoder.graph_file().stat().st_size for encoder in encoders) / 1e6


def _milliseconds(model: Model) -> float:
    pixels = np.zeros((model.pipeline.side, model.pipeline.side, 3), np.uint8)
    encode = functools.partial(model.pipeline, pixels)
    return 1000 * statistics.median(timeit.repeat(encode, number=1, repeat=5))
