"""The parts of a run's report that kinds of model share."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_attr import parallel
from keras_attr.blas import on_one_blas_thread
from keras_attr.core.cross_validation import CurvePoint, Evaluation, FitResult
from keras_attr.core.dataset import Dataset
from keras_attr.core.kind import Kind
from keras_attr.core.steps import StepResult
from keras_attr.core.suspects import LEAD_OF_WRONG, wrong_labels
from keras_attr.core.training import Training
from keras_attr.errors import first_few
from keras_attr.evaluation.expected import Expected
from keras_attr.evaluation.policy import TradeOff
from keras_attr.heads.class_vectors import ClassVectorTransform
from keras_attr.heads.embedding import Views
from keras_attr.heads.evidence import evidence_for, in_words
from keras_attr.metrics.parts import part_centroids
from keras_attr.names import counted
from keras_attr.preprocessing.files import load_image
from keras_attr.reporting import pictures
from keras_attr.reporting.atlas import ATLAS_IMAGES, IMAGE_SIDE, atlas_of
from keras_attr.reporting.findings import Findings, Shown, SuspectLabel
from keras_attr.rows import floats, thinned, unit_rows

MOST_MISTAKES, NEAREST = 24, 3
_MAPS_AT_ONCE = 32
_USUAL_POWER = 0.35
_EVIDENCE_IMAGES, _CURVE_POINTS, _MOST_SUSPECTS = 4, 60, 12


@on_one_blas_thread
def findings_of(result: FitResult, kind: Kind) -> Findings:
    """Gathers what a run reports. `fit` does not, since the plain baseline is slow."""
    findings, reported = Findings(notes=list(result.notes)), result.reported
    add_steps(findings, result.steps)
    if reported and reported.expected:
        plain = result.fit.plain(reported.folds)
        findings.expected = dataclasses.replace(reported.expected, plain=plain)
        if curve := result.fit.curve(reported, result.dataset.groups):
            findings.details["learning_curve"] = [point._asdict() for point in curve]
        if gain := gain_from_twice_the_labels(reported.expected, curve):
            findings.details["twice_the_labels"] = gain
    kind.report(result, findings)
    add_atlas_of(findings, result.training)
    return findings


def add_steps(findings: Findings, steps: Sequence[StepResult]) -> None:
    findings.details["steps"] = [
        dataclasses.asdict(step) | {"sentence": step.sentence()} for step in steps
    ]


def gain_from_twice_the_labels(expected: Expected, curve: Sequence[CurvePoint]) -> float | None:
    """Mistakes fall about as a power of the images. The curve's own power is noisy by itself."""
    if expected.metric != "class_average" or expected.is_no_better_than_trivial:
        return None
    power = _USUAL_POWER
    if len(curve) > 1:
        images, scores = np.transpose(curve[-3:])
        slope = np.polyfit(np.log(images), np.log(101 - scores), 1)[0]
        power = (power + float(np.clip(-slope, 0, 1))) / 2
    return (100 - expected.value) * (1 - 2**-power)


def add_parts(findings: Findings, training: Training) -> None:
    dataset = training.dataset
    assert training.encoded
    rows = thinned(dataset.train, pictures.SHEET_IMAGES)
    attention = training.embedder.views(training.encoded.read(rows))["attention"]
    if attention.size:
        pixels = [load_image(dataset.read(row), pictures.TILE, dataset.levels) for row in rows]
        findings.pictures["The parts that were found"] = pictures.part_sheet(pixels, attention)


def add_atlas(
    findings: Findings, dataset: Dataset, rows: np.ndarray, codes: np.ndarray, centres: np.ndarray
) -> None:
    """`codes` and `centres` are of `rows`, as `atlas_of` takes them."""
    labels, by_label, by_attribute = dataset.labels.take(rows), {}, {}
    if labels.kind != "numbers":
        by_label = dict(zip(labels.names, labels.as_tags().values.T == 1, strict=True))
    if (table := dataset.class_attributes) and labels.kind == "classes" and labels.known.all():
        transform = ClassVectorTransform.fit(table)
        vectors = transform({name: table[name] for name in labels.names})[labels.values]
        by_attribute = dict(zip(transform.attribute_names, vectors.T, strict=True))

    def pixels(place: int) -> np.ndarray:
        return load_image(dataset.read(rows[place]), IMAGE_SIDE, dataset.levels)

    findings.atlas = atlas_of(codes, centres, pixels, by_label, by_attribute)


def add_atlas_of(findings: Findings, training: Training) -> None:
    parts, rows = training.embedder.parts, thinned(training.dataset.train, ATLAS_IMAGES)
    if not (parts and parts.vectors is not None and training.encoded):
        return
    codes, centres = [], []
    for some in np.array_split(rows, -(-len(rows) // _MAPS_AT_ONCE)):
        views = training.embedder.views(training.encoded.read(some))
        codes.append(views["code"].reshape(len(some), len(parts.vectors), -1))
        centres.append(part_centroids(views["attention"]))
    add_atlas(findings, training.dataset, rows, np.concatenate(codes), np.concatenate(centres))


def add_evidence(findings: Findings, result: FitResult) -> None:
    """Adds a few images with their answer, the views that decided it, and a map of where."""
    dataset, pipeline, state = result.dataset, result.model.pipeline, result.state

    def shown(row: int) -> Shown:
        content = dataset.read(row)
        pixels = pipeline.pixels(content)
        features = pipeline(pixels, details=True)
        views = state.embedder(features)
        answer = views | state.head.answers()(views)
        explanation, lead = state.head.explain({name: batch[0] for name, batch in answer.items()})
        assert lead is not None
        shares, places = evidence_for(state.embedder, lead, features, pixels)
        picture = pictures.spotlight(load_image(content, pictures.TILE, pipeline.levels), places)
        return Shown(dataset.file_names[row], explanation.winner, in_words(shares), picture)

    rows = thinned(dataset.train, _EVIDENCE_IMAGES)
    findings.evidence = list(parallel.in_order(shown, rows, parallel.worker_count()))


def add_trade_off(findings: Findings, validation: Evaluation[Any] | None) -> None:
    """Adds the curve of accuracy against the share of images that are answered."""
    verdicts, groups = validation.verdicts() if validation else (None, np.zeros(0))
    if not (verdicts and len(groups)):
        return
    curve = TradeOff.of(verdicts, groups)
    places = np.unique(np.linspace(0, len(curve.answered) - 1, _CURVE_POINTS).round().astype(int))
    places = places[: len(curve.answered)]
    points = zip(curve.answered[places].tolist(), curve.wrong[places].tolist(), strict=True)
    findings.details["answered_against_right"] = [
        {"answered": 100 * answered / curve.total, "right": 100 * (1 - wrong / answered)}
        for answered, wrong in points
    ]


def add_named(findings: Findings, named: Sequence[str]) -> None:
    if named:
        findings.details["not_measured"] = list(named)
        findings.notes.append(
            f"{counted(len(named), 'name has', 'names have')} no example images, and so no score: "
            f"{first_few(named)}."
        )


def add_suspects(findings: Findings, dataset: Dataset, views: Views) -> None:
    """Adds the labels that are likeliest to be wrong. No score or model depends on them."""
    if not dataset.is_folder:
        return
    found, unchecked = wrong_labels(dataset.labels, views, dataset.groups)
    names = dataset.file_names
    findings.suspects = [
        SuspectLabel(names[row], label, suggested, dataset.thumbnail(row))
        for row, label, suggested, _ in found[:_MOST_SUSPECTS]
    ]
    findings.details["suspects"] = [
        {"image": names[row], "label": label, "suggested": suggested, "score": lead}
        for row, label, suggested, lead in found[:_MOST_SUSPECTS]
    ]
    if alarming := [wrong for wrong in found if wrong.lead > LEAD_OF_WRONG]:
        row, label, suggested, _ = alarming[0]
        findings.notes.append(
            f"{counted(len(alarming), 'label looks', 'labels look')} wrong, such as {names[row]}, "
            f"which is labelled {label} and looks like {suggested}. The report shows the worst, "
            "and `keras-attr audit` lists them all."
        )
    if unchecked:
        findings.notes.append(unchecked)


def similar_rows(
    dataset: Dataset, summaries: np.ndarray, row: int, among: np.ndarray
) -> np.ndarray:
    """Returns the few of `among` that are most like an image, outside its group."""
    others = among[dataset.groups[among] != dataset.groups[row]]
    cosines = unit_rows(floats(summaries[others])) @ summaries[row]
    return others[np.argsort(-cosines)[:NEAREST]]
