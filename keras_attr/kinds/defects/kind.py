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
from keras_attr.kinds.defects.head import DEFECT, GOOD, DefectAnswers, Defects
from keras_attr.kinds.defects.lesson import teach_defects
from keras_attr.kinds.defects.names import label_for
from keras_attr.kinds.defects.report import (
    add_odd_images,
    add_scores,
    add_test_images,
    defect_metrics,
)
from keras_attr.kinds.defects.survey import views_of
from keras_attr.kinds.defects.threshold import USUAL_FALSE_ALARMS, ExpectedAlarms
from keras_attr.preprocessing.framing import WHOLE
from keras_attr.reporting.findings import Findings


@dataclasses.dataclass(frozen=True)
class Settings:
    false_alarms: float = option(
        USUAL_FALSE_ALARMS,
        0.001,
        50,
        "PERCENT",
        "for defects: the share of good images that may be flagged; default: 5",
    )
    find: float = option(0.0, 0, 100, "PERCENT", "for defects: find this share of the known ones")


class DefectKind(Kind):
    id = "defects"
    task = "defects"
    climbs = False
    joins_alike = False
    teaches_options = True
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
        return DefectFit(training.dataset, recipe.pipeline, **vars(recipe.settings))

    def fitted_state(self, training: Training, fit: DefectFit, rows: np.ndarray) -> FittedState:
        return fit.model.state

    def report(self, result: FitResult, findings: Findings) -> None:
        bank, good = result.fit.bank, result.fit.good
        framing = bank.model.pipeline.framing
        if len(bank.rows) < len(good):
            findings.notes.append(
                f"It kept {len(bank.rows):,} of the {len(good):,} good images, which were enough."
            )
        findings.legend = "A red line goes around each place that looks defective."
        add_odd_images(findings, good.take(bank.rows), result.fit)
        findings.details["seeing"] = {
            "turned_references": bank.turns,
            "foreground_mask": bool(np.any(bank.model.state.head.finder.bank.foreground.kernel)),
            "window": None if framing.window == WHOLE else list(framing.window),
            "tiles": framing.tiles**2,
        }
        tested = (
            result.reported.predictions if result.reported and len(result.dataset.test) else None
        )
        add_scores(findings, result.fit, tested)
        if tested:
            add_test_images(findings, result.dataset.take(result.dataset.test), tested)

    def head_from(self, metadata: HeadMetadata, answers: DefectAnswers) -> Defects:
        return Defects.of(metadata, answers)

    def views(self, model: Model, dataset: Dataset) -> Views:
        pictures = [model.pipeline.pixels(dataset.read(row)) for row in range(len(dataset))]
        return views_of(model.pipeline, pictures)

    def answer(self, model: Model, dataset: Dataset) -> Answer:
        return inspected(model, dataset)

    def describe(self, prediction: Prediction) -> list[str]:
        kind = f", likely {prediction.defect_kind}" if prediction.defect_kind else ""
        return [
            f"{prediction.labels[0]}{kind}",
            f"Its score is {prediction.defect_score:.2f}. A score over 1 counts as a defect.",
        ]

    def ranked(self, prediction: Prediction) -> list[tuple[str, float]]:
        return []

    def score(
        self, metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
    ) -> Scored:
        two_classes = dataclasses.replace(metadata, classes=[GOOD, DEFECT])
        results, right = score_classes(two_classes, labels, predictions)
        scores = np.array([prediction.defect_score for prediction in predictions])
        return Scored(results | {"metrics": defect_metrics(labels.values == 1, scores)}, right)

    def check_lesson(self, lesson: Lesson, head: Defects) -> None:
        if (
            lesson.remove
            or lesson.described
            or lesson.attributes
            or lesson.absent
            or not lesson.append
        ):
            raise UsageError(
                "A model of defects can only be given more images, good or defective, or another "
                "threshold. So nothing was taught."
            )
        if len(lesson.options) > 1:
            raise UsageError("Give --false-alarms or --find, and not both.")

    def resolve(self, lesson: Lesson, head: Defects) -> Lesson:
        """A name such as "OK" must never become a kind of defect."""
        examples: dict[str, list[str]] = {}
        for name, digests in lesson.examples.items():
            examples.setdefault(label_for(name), []).extend(digests)
        return super().resolve(dataclasses.replace(lesson, examples=examples), head)

    def teach(self, state: FittedState, lesson: Lesson, embed: Embed, cache_dir: Path) -> Taught:
        return teach_defects(state, lesson, embed)
