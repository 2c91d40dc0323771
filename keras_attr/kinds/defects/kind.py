"""Defects of any kind: whatever lies far from every patch of the good images."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from keras_attr._types import Answer
from keras_attr.answers import Prediction
from keras_attr.core.cross_validation import FitResult
from keras_attr.core.dataset import Dataset
from keras_attr.core.head import HeadMetadata
from keras_attr.core.kind import Kind, MetricName, Scored, option
from keras_attr.core.labels import Labels
from keras_attr.core.lesson import Embed, Lesson, Taught
from keras_attr.core.model import FittedState, Model
from keras_attr.core.training import FitRecipe, Training
from keras_attr.errors import UsageError
from keras_attr.heads.embedding import PATCHES, Views
from keras_attr.kinds.classes.report import score_classes
from keras_attr.kinds.defects.fit import DefectFit, inspected
from keras_attr.kinds.defects.head import GOOD, DefectAnswers, Defects
from keras_attr.kinds.defects.lesson import teach_defects
from keras_attr.kinds.defects.report import (
    add_odd_images,
    add_scores,
    add_test_images,
    defect_metrics,
)
from keras_attr.kinds.defects.survey import views_of
from keras_attr.kinds.defects.threshold import USUAL_FALSE_ALARMS, ExpectedAlarms
from keras_attr.names import name_key
from keras_attr.preprocessing.framing import WHOLE
from keras_attr.reporting.findings import Findings


@dataclasses.dataclass(frozen=True)
class Settings:
    false_alarms: float = option(
        USUAL_FALSE_ALARMS, 0.001, 50, "PERCENT", "for defects: of good images; default: 5"
    )


class DefectKind(Kind):
    id = "defects"
    task = "defects"
    climbs = False
    title = "Defects"
    purpose = "finds any kind of defect from the good images alone"
    labels = "good_or_defect"
    settings = Settings
    expected = ExpectedAlarms
    outputs = ("labels", "probabilities", "defect", "defect_score", "heat_map")
    keras_output = "defect_score"
    metric_names: ClassVar[Mapping[str, MetricName]] = {
        "false_alarms": MetricName("False alarms", "Good images that were flagged"),
        "defects_found": MetricName("Defects found", "Defective images that were flagged"),
        "auroc": MetricName(
            "AUROC", "How often a defective image scores above a good one; 50 is chance"
        ),
        "pixel_auroc": MetricName("Pixel AUROC", "The same for single pixels, against your masks"),
    }

    def encode(self, dataset: Dataset, recipe: FitRecipe) -> Training:
        """Encodes nothing yet, since the fit first chooses the window and the tiles."""
        return Training(dataset, recipe, PATCHES, {})

    def make_fit(self, training: Training) -> DefectFit:
        recipe = training.recipe
        assert recipe.pipeline
        return DefectFit(training.dataset, recipe.pipeline, recipe.settings.false_alarms)

    def fitted_state(self, training: Training, fit: DefectFit, rows: np.ndarray) -> FittedState:
        return fit.bank.model.state

    def report(self, result: FitResult, findings: Findings) -> None:
        bank, good = result.fit.bank, result.fit.good
        framing = bank.model.pipeline.framing
        if len(bank.rows) < len(good):
            findings.notes.append(
                f"{len(bank.rows):,} of the {len(good):,} good images were enough."
            )
        findings.legend = "A red line goes around each place that scores over the threshold."
        add_odd_images(findings, good.take(bank.rows), bank)
        findings.details["seeing"] = {
            "turned_references": bank.turns,
            "foreground_mask": bool(np.any(bank.model.state.head.finder.bank.foreground.kernel)),
            "window": None if framing.window == WHOLE else list(framing.window),
            "tiles": framing.tiles**2,
        }
        tested = result.reported.predictions if result.reported else None
        add_scores(findings, bank, tested)
        if tested:
            add_test_images(findings, result.dataset.take(result.dataset.test), tested)

    def head_from(self, metadata: HeadMetadata, answers: DefectAnswers) -> Defects:
        return Defects(answers, metadata.taught)

    def views(self, model: Model, dataset: Dataset) -> Views:
        pictures = [model.pipeline.pixels(dataset.read(row)) for row in range(len(dataset))]
        return views_of(model.pipeline, pictures)

    def answer(self, model: Model, dataset: Dataset) -> Answer:
        return inspected(model, dataset)

    def describe(self, prediction: Prediction) -> list[str]:
        score = prediction.defect_score
        return [
            f"{prediction.labels[0]}: its score is {score:.2f}, and anything over 1 is a defect"
        ]

    def score(
        self, metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
    ) -> Scored:
        results, right = score_classes(metadata, labels, predictions)
        scores = np.array([prediction.defect_score for prediction in predictions])
        return Scored(results | {"metrics": defect_metrics(labels.values == 1, scores)}, right)

    def check_lesson(self, lesson: Lesson, head: Defects) -> None:
        is_only_examples = lesson.append and not (
            lesson.remove or lesson.described or lesson.attributes
        )
        if not is_only_examples or list(map(name_key, lesson.examples)) != [GOOD]:
            raise UsageError(
                f"A model of defects can only be given more images of {GOOD!r}, so nothing was "
                "taught. Leave the defective images out: they are for `evaluate`."
            )

    def teach(self, state: FittedState, lesson: Lesson, embed: Embed, cache_dir: Path) -> Taught:
        return teach_defects(state, lesson, embed)
