"""Any number of tags an image: a ridge regression on the images' views."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_attr._types import Answer
from keras_attr.answers import Prediction
from keras_attr.core.cross_validation import Fit, FitResult
from keras_attr.core.head import HeadMetadata
from keras_attr.core.kind import Graded, Kind, LabelForm, Scored
from keras_attr.core.labels import UNKNOWN, Labels
from keras_attr.core.lesson import Embed, Lesson, Taught
from keras_attr.core.model import FittedState
from keras_attr.core.report import add_evidence, add_named, add_suspects, add_trade_off
from keras_attr.core.support_set import SupportSet
from keras_attr.core.training import FitRecipe, Texts, Training
from keras_attr.heads.blending import Blender
from keras_attr.heads.embedding import READING
from keras_attr.heads.evidence import named_shares
from keras_attr.kinds.tags.fit import TagFit
from keras_attr.kinds.tags.head import TagAnswers, Tags
from keras_attr.kinds.tags.lesson import teach_tags
from keras_attr.kinds.tags.report import add_tag_mistakes, add_tag_scores, score_tags
from keras_attr.kinds.tags.ridge import RIDGE
from keras_attr.kinds.tags.words import TagWords, directions_of, unfitted_tags
from keras_attr.names import name_key
from keras_attr.reporting.findings import Findings
from keras_attr.words.text_encoder import TextEncoder


class TagKind(Kind):
    id = "tags"
    task = "transfer"
    title = "Tags"
    purpose = "learns tags"
    noun = "tags"
    labels: LabelForm = "tags"
    outputs: tuple[str, ...] = ("labels", "probabilities", "priorities", "present")
    top_k = None
    shows_attention = False
    takes_policy = True

    def text_vectors(self, encoder: TextEncoder, names: Sequence[str]) -> np.ndarray | None:
        return encoder.tag_directions(names, {})

    def recipe_of(self, state: FittedState, names: Sequence[str], cache_dir: Path) -> FitRecipe:
        fusion, texts = state.head.text_fusion, None
        if fusion:
            texts = Texts(list(names), directions_of(state, names, cache_dir), fusion)
        return dataclasses.replace(super().recipe_of(state, names, cache_dir), texts=texts)

    def as_labels(self, answer: Answer, names: Sequence[str], wanted: Sequence[str]) -> np.ndarray:
        by_name = dict(zip(names, answer["present"].T, strict=True))
        absent = np.zeros(len(answer["present"]), bool)
        return np.column_stack([by_name.get(name, absent) for name in wanted]).astype(np.int8)

    def make_fit(self, training: Training) -> Fit[Any]:
        labels, texts, embedder = training.dataset.labels, training.recipe.texts, training.embedder
        if not embedder.projections:  # A lesson keeps those of the model's other tags.
            blend = Blender(training.views, training.pool).unweighed
            embedder = dataclasses.replace(
                embedder, projections=(blend, READING) if texts else (blend,)
            )
        return TagFit(
            embedder,
            training.views,
            labels.values,
            labels.names,
            TagWords(texts.vectors[: len(labels.names)], texts.sources) if texts else None,
            training.plain_summaries,
            training.recipe.policy,
            training.dataset.weights,
        )

    def fitted_state(self, training: Training, fit: Any, rows: np.ndarray) -> FittedState:
        labels, texts = training.dataset.labels, training.recipe.texts
        embedder, head = fit.fitted(rows)
        flags = labels.values[rows][:, list(map(labels.names.index, head.names))].astype(np.int8)
        if texts:
            named = slice(len(labels.names), None)
            more = unfitted_tags(texts.names[named], texts.vectors[named], head.kernel.shape[1])
            head = dataclasses.replace(head.joined(more), text_fusion=texts.text_fusion)
            flags = np.pad(flags, ((0, 0), (0, len(more.names))), constant_values=UNKNOWN)
        images = training.dataset.support_images(rows, flags, training.needed_views(embedder, rows))
        return FittedState(embedder, head, SupportSet.of_tags(images))

    def report(self, result: FitResult, findings: Findings) -> None:
        dataset, reported, head = result.dataset, result.reported, result.state.head
        names, views = dataset.labels.names, result.training.views
        assert reported and isinstance(head, Tags)
        findings.details |= {
            "chosen": [{"learning_rate": 0.0, "l2": RIDGE, "epochs": 0}],
            "target_images_trained_on": len(dataset.train),
            "baseline": result.fit.baselines,
        }
        add_tag_scores(
            findings, reported.predictions, head.only(names), reported.held_out.worth_an_image
        )
        for row, shares in zip(findings.details["attributes"], result.fit.shares, strict=True):
            row["views"] = named_shares(shares)
        add_evidence(findings, result)
        add_trade_off(findings, result.validation)
        add_tag_mistakes(findings, dataset, reported, views["summary"], dataset.train)
        add_suspects(findings, dataset, views)
        add_named(findings, head.names[len(names) :])

    def head_from(self, metadata: HeadMetadata, answers: TagAnswers) -> Tags:
        return Tags(
            metadata.classes,
            answers.kernel,
            answers.bias,
            answers.slopes,
            answers.offsets,
            answers.thresholds,
            metadata.anchors(answers.novelty.anchors),
            metadata.unknown_below,
            metadata.text_fusion,
            metadata.taught,
            metadata.policy,
            metadata.columns,
        )

    def describe(self, prediction: Prediction) -> list[str]:
        present = ", ".join(prediction.present or ["none"])
        return [f"Present: {present}"]

    def score(
        self, metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
    ) -> Scored:
        return score_tags(metadata, labels, predictions)

    def grade(
        self, metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
    ) -> list[Graded]:
        """`metadata` names every tag that is to be graded."""
        known, graded = set(map(name_key, metadata.classes)), []
        for row, tag in np.argwhere(labels.values != UNKNOWN).tolist():
            if name_key(name := labels.names[tag]) in known:
                is_present = name_key(name) in map(name_key, predictions[row].present or ())
                words = (f"not {name}", name)
                graded.append(Graded.exact(row, words[labels.values[row, tag]], words[is_present]))
        return graded

    def check_lesson(self, lesson: Lesson, head: Tags) -> None:
        lesson.check_words_and_attributes(head)

    def teach(self, state: FittedState, lesson: Lesson, embed: Embed, cache_dir: Path) -> Taught:
        return teach_tags(self, state, lesson, embed, cache_dir)

    def labelled_images(self, state: FittedState, name: str) -> set[str]:
        """A tag that the data lacks needs every example."""
        is_known = name_key(name) in map(name_key, state.head.names)
        return set(state.support.trained_on) if is_known else set()
