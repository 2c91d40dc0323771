"""What a run on tags reports."""

import itertools
from collections.abc import Sequence

import numpy as np

from keras_attr.answers import Prediction
from keras_attr.core.cross_validation import Evaluation
from keras_attr.core.dataset import Dataset
from keras_attr.core.head import HeadMetadata
from keras_attr.core.kind import Scored
from keras_attr.core.labels import UNKNOWN, Labels
from keras_attr.core.report import MOST_MISTAKES, similar_rows
from keras_attr.kinds.tags.fit import TagPredictions
from keras_attr.kinds.tags.head import Tags
from keras_attr.metrics.attributes import attribute_scores, average_precisions
from keras_attr.names import name_key
from keras_attr.reporting.findings import Findings, Mistake, rate


def tag_rows(
    names: list[str], predictions: TagPredictions, worth: float = 1.0
) -> list[dict[str, object]]:
    """Each tag's scores, with None for those that its labels cannot give."""
    columns = attribute_scores(predictions.labels, predictions.present)
    columns["average_precision"] = average_precisions(predictions.labels, predictions.probabilities)
    has, lacks = predictions.labels == 1, predictions.labels == 0
    missed = (has & ~predictions.present).sum(axis=0)
    raised = (lacks & predictions.present).sum(axis=0)
    return [
        {"name": name}
        | {k: None if np.isnan(v[tag]) else v[tag].item() for k, v in columns.items()}
        | {
            "misses": rate(missed[tag], has[:, tag].sum(), worth),
            "false_alarms": rate(raised[tag], lacks[:, tag].sum(), worth),
        }
        for tag, name in enumerate(names)
    ]


def add_tag_scores(
    findings: Findings, predictions: TagPredictions, head: Tags, worth: float = 1.0
) -> None:
    findings.metrics |= predictions.metrics()
    findings.details["attributes"] = [
        row | {"sources": [], "threshold": float(threshold)}
        for row, threshold in zip(
            tag_rows(head.names, predictions, worth), head.thresholds, strict=True
        )
    ]
    if "f1" not in findings.metrics:
        findings.notes.append("F-measure is left out: no test image has a positive label.")


def add_tag_mistakes(
    findings: Findings,
    dataset: Dataset,
    evaluation: Evaluation[TagPredictions],
    summaries: np.ndarray,
    train: np.ndarray,
) -> None:
    """Each image's most confident mistake, beside the most similar of the `train` rows."""
    predictions, labels = evaluation.predictions, dataset.labels
    findings.record = evaluation.record(dataset.digests, labels.names)
    is_wrong = (predictions.labels != UNKNOWN) & (predictions.present != predictions.labels)
    confidence = np.where(is_wrong, abs(predictions.probabilities - predictions.labels), 0)
    surest = np.argsort(-confidence.max(axis=1), kind="stable")[:MOST_MISTAKES]
    for place in surest[is_wrong[surest].any(axis=1)]:
        row, tag = evaluation.held_out.rows[place], confidence[place].argmax()
        flags = labels.values[:, tag]
        words = {1: labels.names[tag], 0: f"not {labels.names[tag]}"}
        nearest = similar_rows(dataset, summaries, row, train[flags[train] != UNKNOWN])
        image, *alike = (dataset.example(shown, words[flags[shown]]) for shown in (row, *nearest))
        mistake = Mistake(image, words[1 - flags[row]], float(confidence[place, tag]), alike)
        findings.mistakes.append(mistake)


def score_tags(metadata: HeadMetadata, labels: Labels, answers: Sequence[Prediction]) -> Scored:
    """Scores the tags that the model has, and leaves out any others."""
    spelling = {name_key(name): name for name in metadata.classes}
    is_known = [name_key(name) in spelling for name in labels.names]
    names = [spelling[name_key(name)] for name in itertools.compress(labels.names, is_known)]
    by_name = (dict(zip(answer.labels, answer.probabilities, strict=True)) for answer in answers)
    predictions = TagPredictions(
        labels=labels.values[:, is_known],
        probabilities=np.array([[found[name] for name in names] for found in by_name]),
        present=np.array([[name in (a.present or ()) for name in names] for a in answers]),
        unknown=np.array([answer.unknown for answer in answers]),
        familiarity=np.ones(len(answers)),
    )
    metrics = predictions.metrics() | {"flagged_unknown": float(100 * predictions.unknown.mean())}
    right = (predictions.labels == UNKNOWN) | (predictions.labels == predictions.present)
    return Scored(
        {"metrics": metrics, "attributes": tag_rows(names, predictions)}, right.all(axis=1)
    )
