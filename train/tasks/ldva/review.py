"""What a person can act on after scoring: what to expect, the mistakes, and where to add images."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from input_pipelines.image_set import ImageSet
from keras_attr.classify import intervals
from keras_attr.classify.assessment import Marks
from keras_attr.serving.training_record import TrainingRecord
from train.experiment.expected import Expected
from train.experiment.outcome import Confusion, Findings, Mistake
from train.tasks.remembering import Summaries, examples_of

_MOST_MISTAKES = 24
_NEAREST = 3
_MOST_CHARTED_CLASSES = 20
_FEW_IMAGES = 5


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """`marks` of these `rows` of `images`, whose labels index `names`."""

    images: ImageSet
    rows: np.ndarray
    marks: Marks
    names: Sequence[str]
    folds: int = 0  # Of a cross-validation; 0 for a test split.

    @property
    def method(self) -> str:
        return f"{self.folds}-fold cross-validation" if self.folds else "a test split"

    @property
    def worth(self) -> float:
        return intervals.CROSS_VALIDATED if self.folds else 1.0


def expected_accuracy(held_out: HeldOut, plain: float | None = None) -> Expected:
    marks, groups = held_out.marks, held_out.images.groups[held_out.rows]
    images = held_out.worth * intervals.effective_images(marks.labels, groups)
    return Expected(
        "class_average",
        marks.class_average,
        *intervals.wilson(marks.class_average, images),
        images=len(held_out.rows),
        method=held_out.method,
        trivial=100 / len(np.unique(marks.labels)),
        plain=plain,
    )


def add_review(
    findings: Findings, held_out: HeldOut, summaries: Summaries, record: TrainingRecord
) -> None:
    """`summaries` takes rows of the held-out images, and `record` is the exported model's."""
    findings.mistakes = _mistakes(held_out, summaries, record)
    findings.confusion = _confusion(held_out)
    findings.details["mistakes"] = [
        {"image": m.image.name, "truth": m.image.label, "predicted": m.predicted}
        for m in findings.mistakes
    ]
    if held_out.images.is_folder:
        findings.details["needs_images"] = _needs_images(held_out)


def _mistakes(held_out: HeldOut, summaries: Summaries, record: TrainingRecord) -> list[Mistake]:
    """The most confident first, since those are the likeliest to be wrong labels."""
    marks, images = held_out.marks, held_out.images
    wrong = np.flatnonzero(marks.labels != marks.predictions)
    wrong = wrong[np.argsort(-marks.probabilities[wrong], kind="stable")]
    # Zero-shot's cross-validation scores an image twice: with its class seen, and unseen.
    wrong = wrong[np.sort(np.unique(held_out.rows[wrong], return_index=True)[1])][:_MOST_MISTAKES]
    rows, mistakes = held_out.rows[wrong], []
    for at, row, image in zip(wrong, rows, examples_of(images, rows, summaries(rows)), strict=True):
        own_group = set(images.images[images.groups == images.groups[row]])
        nearest = record.nearest(image.summary, _NEAREST + len(own_group))
        others = [example for example in nearest if example.name not in own_group][:_NEAREST]
        predicted = held_out.names[marks.predictions[at]]
        mistakes.append(Mistake(image, predicted, float(marks.probabilities[at]), others))
    return mistakes


def _recalls(marks: Marks) -> dict[int, float]:
    right = marks.labels == marks.predictions
    return {label: 100 * right[marks.labels == label].mean() for label in np.unique(marks.labels)}


def _confusion(held_out: HeldOut) -> Confusion:
    """Among many classes, of those with the lowest recall and what they are taken for most."""
    marks, recalls = held_out.marks, _recalls(held_out.marks)
    truths = sorted(sorted(recalls, key=recalls.__getitem__)[:_MOST_CHARTED_CLASSES])
    guessed = marks.predictions[np.isin(marks.labels, truths) & ~np.isin(marks.predictions, truths)]
    others, counts = np.unique(guessed, return_counts=True)
    guesses = [*truths, *others[np.argsort(-counts)][: _MOST_CHARTED_CLASSES // 2]]
    table = [
        [np.sum(marks.predictions[marks.labels == truth] == guess) for guess in guesses]
        for truth in truths
    ]
    names = held_out.names
    return Confusion([names[at] for at in truths], [names[at] for at in guesses], np.array(table))


def _needs_images(held_out: HeldOut) -> list[dict[str, str]]:
    """Photographed classes that have few images, or lag ten points behind the rest."""
    images, marks = held_out.images, held_out.marks
    if marks.contest:
        # More images do nothing for how a class fares while it is held out.
        seen = marks.contest.is_seen
        marks = dataclasses.replace(
            marks, labels=marks.labels[seen], predictions=marks.predictions[seen]
        )
    recalls = {held_out.names[label]: recall for label, recall in _recalls(marks).items()}
    usual, needs = np.mean(list(recalls.values()) or [0]), []
    for label in images.classes_in(np.arange(len(images))):
        name, count = images.classes[label], len(set(images.groups[images.labels == label]))
        recall = recalls.get(name, 100.0)
        if recall < usual - 10:
            needs.append((recall, name, f"only {recall:.0f}% of its {count} images are recognised"))
        elif count < _FEW_IMAGES:
            needs.append((recall, name, f"it has only {count} distinct image(s)"))
    return [{"name": name, "why": why} for _, name, why in sorted(needs)]
