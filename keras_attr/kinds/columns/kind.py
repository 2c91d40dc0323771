"""Several label columns, with one value each. They are stored as tags named "column: value"."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_attr.answers import Prediction
from keras_attr.core.cross_validation import Evaluation, FitResult
from keras_attr.core.dataset import Dataset
from keras_attr.core.head import HeadMetadata
from keras_attr.core.kind import Graded, Scored
from keras_attr.core.labels import BETWEEN, UNKNOWN, Labels
from keras_attr.core.lesson import Lesson
from keras_attr.core.report import (
    MOST_MISTAKES,
    add_evidence,
    add_suspects,
    add_trade_off,
    similar_rows,
)
from keras_attr.core.training import Training
from keras_attr.heads.evidence import in_words, named_shares
from keras_attr.kinds.classes.report import surest_mistakes
from keras_attr.kinds.columns.fit import ColumnFit, ColumnPredictions
from keras_attr.kinds.tags.head import Tags
from keras_attr.kinds.tags.kind import TagKind
from keras_attr.kinds.tags.lesson import column_of
from keras_attr.metrics.accuracy import class_average_accuracy
from keras_attr.names import name_key
from keras_attr.reporting.findings import Findings, Mistake, class_details
from keras_attr.words.text_encoder import TextEncoder


class ColumnKind(TagKind):
    id = "columns"
    task = "columns"
    title = "Label columns"
    purpose = "gives one answer for each column"
    labels = "columns"
    outputs = (*TagKind.outputs, "columns", "answers")

    def text_vectors(self, encoder: TextEncoder, names: Sequence[str]) -> None:
        return None

    def make_fit(self, training: Training) -> ColumnFit:
        dataset = training.dataset
        return ColumnFit(
            training.embedder,
            training.views,
            dataset.labels.values,
            dataset.labels.names,
            dataset.columns,
            training.pool,
            training.recipe.policy,
            training.plain_summaries,
            dataset.weights,
        )

    def report(self, result: FitResult, findings: Findings) -> None:
        _add_columns(findings, result.fit, result.reported, result.dataset.labels.names)
        if result.reported:
            _add_mistakes(
                findings, result.dataset, result.reported, result.training.views["summary"]
            )
        add_evidence(findings, result)
        add_trade_off(findings, result.validation)
        add_suspects(findings, result.dataset, result.training.views)

    def describe(self, prediction: Prediction) -> list[str]:
        return []

    def ranked(self, prediction: Prediction) -> list[tuple[str, float]]:
        return [
            pair for pair in super().ranked(prediction) if pair[0] in (prediction.present or ())
        ]

    def score(
        self, metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
    ) -> Scored:
        """Scores each column that the model has. A value that it lacks counts as a mistake."""
        graded = self.grade(metadata, labels, predictions)
        right = np.ones(len(predictions), bool)
        rows = []
        for column in dict.fromkeys(metadata.columns.values()):
            if not (found := [grade for grade in graded if _is_in(column, grade.truth)]):
                continue
            names = [grade.truth for grade in found] + [grade.answer for grade in found]
            values = Labels.of_classes([name[len(column + BETWEEN) :] for name in names])
            truths, answers = np.split(values.values, 2)
            right[[grade.row for grade in found]] &= truths == answers
            score = {"name": column, "class_average": class_average_accuracy(truths, answers)}
            rows.append(score | class_details(values.names, truths, answers))
        metrics = {f"column {row['name']}": row["class_average"] for row in rows}
        return Scored({"metrics": metrics, "columns": rows}, right)

    def grade(
        self, metadata: HeadMetadata, labels: Labels, predictions: Sequence[Prediction]
    ) -> list[Graded]:
        graded = []
        for row, tag in np.argwhere(labels.values == 1).tolist():
            truth, answers = labels.names[tag], predictions[row].answers or {}
            found = (f"{c}{BETWEEN}{value}" for c, value in answers.items() if _is_in(c, truth))
            graded.append(Graded.exact(row, truth, next(found, "no answer")))
        return graded

    def check_lesson(self, lesson: Lesson, head: Tags) -> None:
        super().check_lesson(lesson, head)
        for name in lesson.examples:
            column_of(name, head)

    def resolve(self, lesson: Lesson, head: Tags) -> Lesson:
        def with_its_column(name: str) -> str:
            column = column_of(name, head)
            return f"{column}{BETWEEN}{name.split(':', column.count(':') + 1)[-1].strip()}"

        # One value rules out the rest, so nothing need be said to be absent.
        return super().resolve(
            dataclasses.replace(lesson, absent={}).renamed(with_its_column), head
        )


def _is_in(column: str, name: str) -> bool:
    return name_key(name).startswith(name_key(column) + BETWEEN)


def _add_columns(
    findings: Findings,
    fit: ColumnFit,
    reported: Evaluation[ColumnPredictions] | None,
    names: Sequence[str],
) -> None:
    expected = fit.each_expected(reported.predictions, reported.held_out) if reported else {}
    scores = reported.predictions.scores if reported else []
    predictions = {score.column.name: score.predictions for score in scores}
    worth = reported.held_out.worth_an_image if reported else 1.0
    rows = findings.details["columns"] = list[dict[str, Any]]()
    for name, tags, _, column_fit in fit.columns:
        views = named_shares(column_fit.shares)
        rows.append({"name": name, "expected": None, "views": views, "classes": []})
        if name not in expected:
            findings.notes.append(f"{name} has no score: none of its labels could be held out.")
            continue
        values = [names[tag][len(name + BETWEEN) :] for tag in tags]
        rows[-1] |= class_details(
            values, predictions[name].labels, predictions[name].predicted, worth
        )
        rows[-1]["expected"] = dataclasses.asdict(expected[name])
        rows[-1]["headline"] = (
            f"{expected[name].sentence()} It judges this column {in_words(views)}."
        )
        findings.metrics[f"column {name}"] = expected[name].value
        if expected[name].is_no_better_than_trivial:
            findings.notes.append(f"Do not rely on {name}: it is not clearly better than a guess.")


def _add_mistakes(
    findings: Findings,
    dataset: Dataset,
    evaluation: Evaluation[ColumnPredictions],
    summaries: np.ndarray,
) -> None:
    """Each column's most confident mistakes, beside the most similar training images."""
    scores = evaluation.predictions.scores
    for column, predictions, places in scores:
        rows = evaluation.held_out.rows[places]
        names = [dataset.labels.names[tag] for tag in column.tags]
        labelled = dataset.train[column.labels[dataset.train] != UNKNOWN]
        for place in surest_mistakes(predictions, rows)[: max(MOST_MISTAKES // len(scores), 1)]:
            shown = (rows[place], *similar_rows(dataset, summaries, rows[place], labelled))
            image, *alike = (dataset.example(row, names[column.labels[row]]) for row in shown)
            answer, probability = predictions.predicted[place], predictions.probabilities[place]
            findings.mistakes.append(Mistake(image, names[answer], float(probability), alike))
