"""One class an image: the nearest class mean of the weighed views."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_attr.answers import Prediction
from keras_attr.core.cross_validation import Fit, FitResult
from keras_attr.core.head import HeadMetadata
from keras_attr.core.kind import Kind, Scored
from keras_attr.core.labels import Labels
from keras_attr.core.lesson import Embed, Lesson, Taught
from keras_attr.core.model import FittedState
from keras_attr.core.report import add_evidence, add_named, add_parts, add_suspects, add_trade_off
from keras_attr.core.support_set import SupportSet
from keras_attr.core.training import FitRecipe, Texts, Training
from keras_attr.errors import UsageError
from keras_attr.features.stored import joined
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.evidence import named_shares
from keras_attr.heads.novelty import fit_scene_detector
from keras_attr.kinds.classes.first_opinion import fit_first_opinion
from keras_attr.kinds.classes.fit import SUMMARY_SHARES, FewShotFit
from keras_attr.kinds.classes.head import ClassAnswers, Classes
from keras_attr.kinds.classes.lesson import teach_classes
from keras_attr.kinds.classes.report import add_review, add_unlabelled, score_classes
from keras_attr.kinds.classes.words import Words
from keras_attr.metrics.accuracy import class_average_accuracy
from keras_attr.names import name_key
from keras_attr.reporting.findings import Findings
from keras_attr.rows import unit_rows
from keras_attr.words.text_encoder import TextEncoder


@dataclasses.dataclass(frozen=True)
class Settings:
    summary_shares: tuple[float, ...] = SUMMARY_SHARES
    allows_kernel: bool = True


class ClassKind(Kind):
    id = "classes"
    task = "fsl"
    title = "Classes"
    purpose = "learns the classes from their images alone"
    settings: type[Any] = Settings
    takes_policy = True

    def text_vectors(self, encoder: TextEncoder, names: Sequence[str]) -> np.ndarray | None:
        return encoder.class_vectors(names, {})

    def recipe_of(self, state: FittedState, names: Sequence[str], cache_dir: Path) -> FitRecipe:
        head, texts = state.head, None
        assert isinstance(head, Classes)
        if head.text_fusion:
            texts = Texts(head.names, head.visual_and_text_vectors()[1], head.text_fusion)
        shares = tuple(state.support.summary_shares) or SUMMARY_SHARES
        settings = Settings(shares, allows_kernel=head.kernel_scores is not None)
        recipe = super().recipe_of(state, names, cache_dir)
        return dataclasses.replace(recipe, texts=texts, settings=settings)

    def make_fit(self, training: Training) -> Fit[Any]:
        dataset, recipe, views = training.dataset, training.recipe, training.views
        labels, texts, words = dataset.labels.values, recipe.texts, None
        if texts:
            words = Words(unit_rows(views["reading"]), texts.vectors, labels, texts.text_fusion)
        if dataset.unlabelled:
            views = joined([views, training.views_of(dataset.unlabelled)])
        return FewShotFit(
            training.embedder,
            views,
            labels,
            texts.names if texts else dataset.labels.names,
            recipe.settings.summary_shares,
            words,
            training.plain_summaries,
            training.pool,
            recipe.policy,
            image_weights=dataset.weights,
            allows_kernel=recipe.settings.allows_kernel,
        )

    def fitted_state(self, training: Training, fit: Any, rows: np.ndarray) -> FittedState:
        dataset, recipe = training.dataset, training.recipe
        embedder, head = fit.fitted(rows)
        if dataset.scenes:
            scenes = training.views_of(dataset.scenes)["summary"]
            detector = fit_scene_detector(training.views["summary"][rows], scenes)
            head = dataclasses.replace(head, scene=detector)
        if "backbone" in training.views and recipe.settings.allows_kernel:
            head = dataclasses.replace(head, first_opinion=fit_first_opinion(training, head, rows))
        labels = np.array(dataset.labels.names, str)[dataset.labels.values[rows]]
        images = dataset.support_images(rows, labels, training.needed_views(embedder, rows))
        guessed = fit.guessed(rows)
        pile = (
            {name: fit.views[name][guessed] for name in embedder.viewed} if len(guessed) else None
        )
        support = SupportSet.of_all(images, recipe.settings.summary_shares, pile)
        if dataset.unlabelled:
            support = support.having_seen(dataset.unlabelled.digests[guessed - len(dataset)])
        return FittedState(embedder, head, support)

    def report(self, result: FitResult, findings: Findings) -> None:
        dataset, training, fit = result.dataset, result.training, result.fit
        texts, validation = training.recipe.texts, result.validation
        names = texts.names if texts else dataset.labels.names
        if result.reported:
            findings.metrics["all_classes"] = result.reported.predictions.class_average
            summaries = training.views["summary"].__getitem__
            add_review(findings, dataset, result.reported, names, summaries, result.state)
        else:
            findings.notes.append("Scores are left out: no class has two distinct images.")
        add_parts(findings, training)
        add_evidence(findings, result)
        add_trade_off(findings, validation)
        add_suspects(findings, dataset, training.views)
        scores = {"all_classes": validation.predictions.class_average} if validation else {}
        views = named_shares(fit.shares)
        findings.details |= {
            "validation": scores,
            "views": views,
            "summary_share": views["summary"] + views.get("second_backbone", 0),
        }
        if dataset.unlabelled:
            add_unlabelled(findings, len(dataset.unlabelled), len(fit.guessed(result.rows)))
        if (words := fit.words) and (fusion := result.state.head.text_fusion):
            alone = (words.image_vectors @ words.texts.T).argmax(axis=1)
            findings.metrics["words_alone"] = class_average_accuracy(words.labels, alone)
            findings.details["word_weight"] = fusion.weight
            add_named(findings, names[len(dataset.labels.names) :])

    def head_from(self, metadata: HeadMetadata, answers: ClassAnswers) -> Classes:
        table = ClassTable(answers.vectors, answers.bias, metadata.metric)
        anchors = metadata.anchors(answers.novelty.anchors)
        head = Classes.of(metadata, table, anchors, answers.novelty.scene)
        return dataclasses.replace(
            head, kernel_scores=answers.kernel_scores, first_opinion=answers.first_opinion
        )

    def score(
        self, metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
    ) -> Scored:
        return score_classes(metadata, labels, predictions)

    def check_lesson(self, lesson: Lesson, head: Classes) -> None:
        lesson.check_words_and_attributes(head, takes_attributes=bool(head.transform))
        if lesson.absent:
            raise UsageError("Only a tag can be absent. This model gives one class an image.")
        if lesson.examples and head.table.metric == "dot":
            raise UsageError("This model's dense classifier cannot learn a class from examples.")
        others = set(map(name_key, (*head.names, *lesson.attributes, *lesson.examples)))
        for name in lesson.described:
            if (
                head.text_fusion
                and head.text_fusion.named_bias is None
                and name_key(name) not in others
            ):
                raise UsageError(
                    f"This zero-shot model needs attributes or examples for {name!r}. It then "
                    "reads the name too."
                )

    def teach(self, state: FittedState, lesson: Lesson, embed: Embed, cache_dir: Path) -> Taught:
        return teach_classes(self, state, lesson, embed, cache_dir)

    def resolve(self, lesson: Lesson, head: Classes) -> Lesson:
        # A seen class that was removed keeps its spelling, and with that its penalty.
        return super().resolve(lesson, dataclasses.replace(head, names=[*head.seen, *head.names]))

    def photographed(self, head: Classes) -> list[str]:
        vectors = head.visual_and_text_vectors()[0]
        return [name for name, vector in zip(head.names, vectors, strict=True) if vector.any()]
