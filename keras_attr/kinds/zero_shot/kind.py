"""Zero-shot: the attributes are regressed on the summary, and then it is a model of classes."""

import dataclasses

import numpy as np

from keras_attr.core.cross_validation import FitResult
from keras_attr.core.dataset import Dataset
from keras_attr.core.head import HeadMetadata
from keras_attr.core.lesson import Lesson
from keras_attr.core.model import FittedState
from keras_attr.core.report import add_parts, add_suspects
from keras_attr.core.support_set import SupportImages, SupportSet
from keras_attr.core.training import FitRecipe, Training, encode, sample_of
from keras_attr.evaluation.folds import Fold
from keras_attr.heads.embedding import Embedder, Parts
from keras_attr.heads.part_discovery import fit_parts
from keras_attr.kinds.classes.head import Classes
from keras_attr.kinds.classes.kind import ClassKind
from keras_attr.kinds.classes.report import add_review
from keras_attr.kinds.zero_shot.fit import DescribedClasses, Names, ZeroShotFit
from keras_attr.kinds.zero_shot.report import add_gzsl_scores, add_limits, warn_if_penalty_ruins
from keras_attr.reporting.findings import Findings
from keras_attr.rows import unit_rows


@dataclasses.dataclass(frozen=True)
class Settings:
    class_vectors: str = "auto"


class ZeroShotKind(ClassKind):
    id = "zero_shot"
    task = "gzsl"
    title = "Zero-shot recognition"
    purpose = "learns classes from their attributes"
    settings = Settings
    takes_policy = False
    climbs = False

    def encode(self, dataset: Dataset, recipe: FitRecipe) -> Training:
        """The parts only show where the model looks, so the views are the summary alone."""
        encoded, parts = encode(dataset, recipe, maps=True), recipe.parts
        if not isinstance(parts, Parts):
            maps = sample_of(encoded, dataset.train, recipe.parts_seed)["maps"]
            parts = fit_parts(maps, parts, recipe.parts_seed)
        return Training(dataset, recipe, Embedder(parts), encoded.views(Embedder()), encoded)

    def make_fit(self, training: Training) -> ZeroShotFit:
        dataset, texts, names = training.dataset, training.recipe.texts, None
        if texts:
            image_vectors = unit_rows(training.views["reading"])
            fusion = dataclasses.replace(texts.text_fusion, reading_share=0.0)
            names = Names(texts.vectors, image_vectors.__getitem__, fusion)
        labels = dataset.labels.values
        return ZeroShotFit(
            training.embedder,
            training.views["summary"],
            labels,
            dataset.class_attributes,
            training.recipe.settings.class_vectors,
            names,
            barred=np.setdiff1d(labels[dataset.test], labels[dataset.train]),
        )

    def fitted_state(self, training: Training, fit: ZeroShotFit, rows: np.ndarray) -> FittedState:
        dataset, summaries = training.dataset, training.views["summary"][rows]
        labels = np.array(dataset.labels.names)[dataset.labels.values[rows]]
        support = SupportSet.of_classes(dataset.digests[rows], labels, summaries.__getitem__)
        state, encoded = FittedState(*fit.fitted(rows), support), training.encoded
        assert encoded
        table, labels = dataset.class_attributes, dataset.labels.values
        classes = DescribedClasses.fit(table, labels[rows], training.recipe.settings.class_vectors)
        seed = training.recipe.parts_seed
        places = classes.places(lambda some: encoded.read(some)["maps"], rows, labels, seed)
        return state.with_head(places=places)

    def report(self, result: FitResult, findings: Findings) -> None:
        dataset, validation, reported = result.dataset, result.validation, result.reported
        names, summaries = dataset.labels.names, result.training.views["summary"]
        findings.details["validation"] = (
            validation.predictions.zero_shot_scores if validation else {}
        )
        if len(dataset.test) and reported is validation:
            on_test = result.fit.predict_fold(Fold(dataset.train, dataset.test)).zero_shot_scores
            findings.metrics |= {f"{name}_on_test": score for name, score in on_test.items()}
        if reported and (scores := reported.predictions.gzsl_scores):
            add_gzsl_scores(findings, reported.predictions, names)
            if reported.predictions.unseen_classes:
                findings.metrics["zsl"] = scores.scores_of(scores.best_unseen)["unseen"]
            add_review(findings, dataset, reported, names, summaries.__getitem__, result.state)
        add_parts(findings, result.training)
        add_suspects(findings, dataset, {"summary": summaries})
        head = result.state.head
        assert isinstance(head, Classes)
        add_limits(findings, dataset, head)
        trained_on = result.fit.validation_set(Fold(result.rows, result.rows))
        warn_if_penalty_ruins(findings, trained_on, head.calibration.seen_penalty)

    def resolve(self, lesson: Lesson, head: Classes) -> Lesson:
        lesson, transform = super().resolve(lesson, head), head.transform
        assert transform
        rows = {name: transform.completed(name, row) for name, row in lesson.attributes.items()}
        return dataclasses.replace(lesson, attributes=rows)

    def why_no_drift(self, metadata: HeadMetadata, images: SupportImages) -> str | None:
        if set(metadata.classes) <= set(images.labels):
            return None
        return "a zero-shot model has no images of some of its classes"
