"""A number for each image, with its 90% interval."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from keras_attr._types import Answer
from keras_attr.answers import Prediction
from keras_attr.core.cross_validation import FitResult
from keras_attr.core.dataset import Dataset
from keras_attr.core.head import HeadMetadata
from keras_attr.core.kind import Graded, Kind, MetricName, Scored, option
from keras_attr.core.labels import Labels
from keras_attr.core.lesson import Embed, Lesson, Taught
from keras_attr.core.model import FittedState
from keras_attr.core.report import MOST_MISTAKES, add_evidence, similar_rows
from keras_attr.core.support_set import SupportSet
from keras_attr.core.training import FitRecipe, Training
from keras_attr.errors import UsageError, first_few
from keras_attr.heads.evidence import named_shares
from keras_attr.kinds.numbers.fit import FEWEST_GROUPS, NumberFit, is_outlier
from keras_attr.kinds.numbers.head import CircularScale, NumberAnswers, Numbers
from keras_attr.kinds.numbers.lesson import number_in, teach_numbers
from keras_attr.kinds.numbers.scores import ExpectedError, MeanError, NumberPredictions
from keras_attr.names import counted, rounded
from keras_attr.reporting import pictures
from keras_attr.reporting.findings import Findings, Mistake
from keras_attr.rows import thinned


@dataclasses.dataclass(frozen=True)
class Settings:
    period: float = option(
        0.0, 0, math.inf, "N", "for numbers that go round a circle: its length, such as 360"
    )


class NumberKind(Kind):
    id = "numbers"
    task = "numbers"
    title = "Numbers"
    purpose = "estimates a number for each image"
    noun = ""
    labels = "numbers"
    settings = Settings
    metric = MeanError()
    expected = ExpectedError
    outputs = ("value", "low", "high")
    keras_output = "value"
    top_k = None
    wording = ("{value}", "The true number lies between {low} and {high}, nine times in ten.")
    metric_names: ClassVar[Mapping[str, MetricName]] = {
        "mae": MetricName("Mean error", "How far an answer is from the true number", False),
        "interval_holds": MetricName(
            "Within the range",
            "How often the true number lies in an answer's range; the aim is 90%",
        ),
        "interval_width": MetricName(
            "Width of the range", "How wide an answer's range is on average", False
        ),
    }

    def encode(self, dataset: Dataset, recipe: FitRecipe) -> Training:
        numbers, period = dataset.labels.values[dataset.train], recipe.settings.period
        groups = len(set(dataset.groups[dataset.train]))
        if groups < FEWEST_GROUPS or not np.ptp(numbers):
            raise UsageError(
                f"Numbers need {FEWEST_GROUPS} distinct images to learn from, and two different "
                f"values. Received {counted(groups, 'distinct image')} and "
                f"{counted(len(set(numbers)), 'value')}."
            )
        if period < 0 or 0 < period < np.ptp(numbers):
            raise UsageError(
                f"The numbers run from {numbers.min():g} to {numbers.max():g}, which does not fit "
                f"in a period of {period:g}."
            )
        return super().encode(dataset, recipe)

    def targets(self, dataset: Dataset, settings: Settings) -> np.ndarray:
        numbers = dataset.labels.values
        if settings.period:
            return CircularScale.of(numbers, settings.period).targets(numbers)
        # By rank, so that one far number cannot wreck the backbone.
        known = np.sort(numbers[dataset.train])
        return 3 * (np.searchsorted(known, numbers)[:, None] / len(known) - 0.5)

    def recipe_of(self, state: FittedState, names: Sequence[str], cache_dir: Path) -> FitRecipe:
        return FitRecipe(
            embedder=state.embedder, settings=Settings(**state.head.metadata().settings)
        )

    def as_labels(self, answer: Answer, names: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
        return answer["value"].astype(np.float64)

    def make_fit(self, training: Training) -> NumberFit:
        return NumberFit(training)

    def fitted_state(self, training: Training, fit: NumberFit, rows: np.ndarray) -> FittedState:
        embedder, head = fit.fitted(rows)
        numbers, views = training.dataset.labels.values[rows], training.needed_views(embedder, rows)
        images = training.dataset.support_images(rows, numbers, views)
        return FittedState(embedder, head, SupportSet.of_all(images, ()))

    def report(self, result: FitResult, findings: Findings) -> None:
        assert result.reported
        dataset, predictions = result.dataset, result.reported.predictions
        findings.metrics |= predictions.metrics()
        outliers = result.rows[is_outlier(dataset.labels.values[result.rows])]
        if len(outliers):
            findings.notes.append(
                f"The numbers of {first_few(dataset.file_names[outliers])} lie far from all "
                "others. They count in the score, but were not learned from. Check them for a "
                "typing mistake."
            )
        findings.details["views"] = named_shares(result.fit.shares)
        findings.pictures["The estimate against the truth"] = _plot(
            predictions, dataset.labels.names[0]
        )
        for place in np.argsort(-predictions.errors, kind="stable")[: MOST_MISTAKES // 2]:
            row = result.reported.held_out.rows[place]
            alike = similar_rows(dataset, result.training.views["summary"], row, dataset.train)
            answer = rounded(predictions.value[place])
            findings.mistakes.append(
                Mistake(dataset.example(row), answer, None, list(map(dataset.example, alike)))
            )
        findings.details["mistakes"] = [
            {
                "image": mistake.image.name,
                "truth": mistake.image.label,
                "predicted": mistake.predicted,
            }
            for mistake in findings.mistakes
        ]
        add_evidence(findings, result)

    def head_from(self, metadata: HeadMetadata, answers: NumberAnswers) -> Numbers:
        return Numbers(metadata.classes, answers, metadata.settings["period"], metadata.taught)

    def score(
        self, metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
    ) -> Scored:
        return Scored({"metrics": _gathered(metadata, labels, predictions).metrics()})

    def grade(
        self, metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
    ) -> list[Graded]:
        found = _gathered(metadata, labels, predictions)
        return [
            Graded(row, labels.names[0], labels.text(row), rounded(found.value[row]), error)
            for row, error in enumerate(found.errors.tolist())
        ]

    def check_lesson(self, lesson: Lesson, head: Numbers) -> None:
        asks_for_more = lesson.remove or lesson.absent or lesson.described or lesson.attributes
        if asks_for_more or not lesson.append:
            raise UsageError(
                "A model of numbers can only be given more images with their numbers. To correct "
                "an image's number, teach that image again."
            )
        for name in lesson.examples:
            number_in(name)

    def teach(self, state: FittedState, lesson: Lesson, embed: Embed, cache_dir: Path) -> Taught:
        return teach_numbers(self, state, lesson, embed, cache_dir)


def _gathered(
    metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
) -> NumberPredictions:
    fields = ("value", "low", "high", "unknown")
    answers = {name: np.array([getattr(found, name) for found in predictions]) for name in fields}
    return NumberPredictions(labels.values, **answers, period=metadata.settings["period"])


def _plot(predictions: NumberPredictions, name: str) -> np.ndarray:
    """On a circle, each estimate is drawn on the side that is nearest to the truth."""
    rows = thinned(np.arange(len(predictions.value)), 1000)
    numbers, value = predictions.numbers[rows], predictions.value[rows]
    reaches = abs(np.stack([predictions.low[rows], predictions.high[rows]]) - value)
    if period := predictions.period:
        value = value - period * np.round((value - numbers) / period)
    figure = pictures.small_figure()
    axes = figure.subplots()
    axes.axline((numbers[0], numbers[0]), slope=1, color="grey", linewidth=1)
    axes.errorbar(
        numbers, value, reaches, fmt="o", markersize=3, ecolor="#3b74c433", color="#3b74c4"
    )
    axes.set_xlabel(f"True {name}", parse_math=False)
    axes.set_ylabel("The model's estimate, with its range")
    return pictures.render(figure)
