"""What a person can act on after scoring: what to expect, the mistakes, and where to add images."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from keras_attr.answers import Prediction
from keras_attr.core.cross_validation import Evaluation
from keras_attr.core.dataset import Dataset
from keras_attr.core.head import HeadMetadata
from keras_attr.core.kind import Scored
from keras_attr.core.labels import Labels
from keras_attr.core.model import FittedState
from keras_attr.core.report import MOST_MISTAKES, NEAREST
from keras_attr.kinds.classes.validation import OutOfFoldPredictions, imprecise_classes
from keras_attr.metrics.accuracy import class_average_accuracy, harmonic_mean
from keras_attr.names import counted
from keras_attr.reporting.findings import Confusion, Findings, Mistake, class_details
from keras_attr.rows import numbered

_MOST_CHARTED_CLASSES = 20
_FEW_IMAGES = 5
_LAG = 10  # In points of recall, behind the average class.


def add_review(
    findings: Findings,
    dataset: Dataset,
    evaluation: Evaluation[OutOfFoldPredictions],
    names: Sequence[str],
    summaries: Callable[[np.ndarray], np.ndarray],
    state: FittedState,
    trained_on: Dataset | None = None,
) -> None:
    """Adds scores by class, and mistakes. `summaries` takes rows of `dataset`.

    The predictions' labels index `names`. Similar images come from `trained_on`, or else `dataset`.
    """
    predictions, rows = evaluation.predictions, evaluation.held_out.rows
    findings.metrics |= predictions.confidence_metrics() | _for_grades(predictions, names)
    findings.details |= class_details(
        names, predictions.labels, predictions.predicted, evaluation.held_out.worth_an_image
    )
    findings.confusion = _confusion(predictions, names)
    findings.record = evaluation.record(dataset.digests, names)
    if dataset.is_folder and trained_on is None:
        findings.details["needs_images"] = _needs_images(dataset, predictions, names)

    known, images = trained_on or dataset, state.support.images
    row_of = {digest: row for row, digest in enumerate(known.digests)}
    wrong = surest_mistakes(predictions, rows)
    for place, summary in zip(wrong, summaries(rows[wrong]), strict=True):
        alike = (row_of[digest] for digest in images.digests[images.nearest(summary)])
        others = (row for row in alike if known.groups[row] != dataset.groups[rows[place]])
        findings.mistakes.append(
            Mistake(
                dataset.example(rows[place]),
                names[predictions.predicted[place]],
                float(predictions.probabilities[place]),
                [known.example(row) for row in itertools.islice(others, NEAREST)],
            )
        )
    findings.details["mistakes"] = [
        {"image": m.image.name, "truth": m.image.label, "predicted": m.predicted}
        for m in findings.mistakes
    ]


def surest_mistakes(predictions: OutOfFoldPredictions, rows: np.ndarray) -> np.ndarray:
    """Returns the indices of the most confident mistakes, which are often wrong labels."""
    wrong = np.flatnonzero(predictions.labels != predictions.predicted)
    wrong = wrong[np.argsort(-predictions.probabilities[wrong], kind="stable")]
    # Zero-shot's cross-validation scores an image twice: with its class seen, and unseen.
    return wrong[np.sort(np.unique(rows[wrong], return_index=True)[1])][:MOST_MISTAKES]


def _for_grades(predictions: OutOfFoldPredictions, names: Sequence[str]) -> dict[str, float]:
    """Returns the share within one step, if the classes are named by whole numbers."""
    if len(names) < 3 or not all(name.isdecimal() for name in names):
        return {}
    steps = numbered(np.array(list(map(float, names))))
    is_near = abs(steps[predictions.labels] - steps[predictions.predicted]) <= 1
    return {"within_one_step": float(100 * is_near.mean())}


def _recalls(predictions: OutOfFoldPredictions) -> dict[int, float]:
    right = predictions.labels == predictions.predicted
    return {
        label: 100 * right[predictions.labels == label].mean()
        for label in np.unique(predictions.labels)
    }


def _confusion(predictions: OutOfFoldPredictions, names: Sequence[str]) -> Confusion:
    """Returns the confusion matrix of the classes with the lowest recall."""
    recalls = _recalls(predictions)
    truths = sorted(sorted(recalls, key=recalls.__getitem__)[:_MOST_CHARTED_CLASSES])
    guessed = predictions.predicted[
        np.isin(predictions.labels, truths) & ~np.isin(predictions.predicted, truths)
    ]
    others, counts = np.unique(guessed, return_counts=True)
    guesses = [*truths, *others[np.argsort(-counts)][: _MOST_CHARTED_CLASSES // 2]]
    table = [
        [np.sum(predictions.predicted[predictions.labels == truth] == guess) for guess in guesses]
        for truth in truths
    ]
    return Confusion(
        [names[label] for label in truths], [names[label] for label in guesses], np.array(table)
    )


def _needs_images(
    dataset: Dataset, predictions: OutOfFoldPredictions, names: Sequence[str]
) -> list[dict[str, str]]:
    """The classes whose further images would mend the most mistakes, and those with very few."""
    if predictions.gzsl_scores:
        # More images do nothing for how a class fares while it is held out.
        seen = predictions.gzsl_scores.is_seen
        predictions = dataclasses.replace(
            predictions, labels=predictions.labels[seen], predicted=predictions.predicted[seen]
        )
    labels = dataset.labels
    sizes = collections.Counter(
        labels.names[label] for label, _ in set(zip(labels.values, dataset.groups, strict=True))
    )
    recalls = _recalls(predictions)
    usual = np.mean(list(recalls.values()) or [0])
    needs: dict[str, str] = {}
    for label, recall in sorted(recalls.items(), key=lambda item: item[1]):
        answers = predictions.predicted[predictions.labels == label]
        if recall >= usual - _LAG:
            break
        name, rival = names[label], names[int(np.bincount(answers[answers != label]).argmax())]
        if 0 < 2 * sizes[rival] <= sizes[name]:
            needs.setdefault(rival, f"it has few images, and those of {name} are taken for it")
        else:
            needs[name] = f"only {recall:.0f}% of its {sizes[name]} images are recognised"
    for label, precision in imprecise_classes(predictions).items():
        if 0 < 2 * sizes[names[label]] <= max(sizes.values()):
            needs.setdefault(
                names[label],
                f"only {precision:.0f}% of the images that get this class belong to it",
            )
    flawless = {names[label] for label, recall in recalls.items() if recall == 100}
    for name in sorted(sizes.keys() - flawless):
        if sizes[name] < _FEW_IMAGES:
            needs.setdefault(name, f"it has only {counted(sizes[name], 'distinct image')}")
    return [{"name": name, "why": why} for name, why in needs.items()]


def add_unlabelled(findings: Findings, given: int, guessed: int) -> None:
    findings.details["unlabelled"] = {"images": given, "learned_from": guessed}
    findings.notes.append(
        f"Of {given:,} unlabelled images, {guessed:,} had a clear class and were learned from."
        if guessed
        else f"The {given:,} unlabelled images did not help, and are not in the model."
    )


def score_classes(metadata: HeadMetadata, labels: Labels, answers: Sequence[Prediction]) -> Scored:
    # The classes that the model lacks are numbered after its own, so it can never name one.
    truths = Labels.of_classes(labels.class_of_each(), metadata.classes)
    names, known = truths.names, len(metadata.classes)
    place = {name: label for label, name in enumerate(names)}
    predictions = OutOfFoldPredictions(
        labels=truths.values,
        predicted=np.array([place[answer.labels[0]] for answer in answers]),
        probabilities=np.array([answer.probabilities[0] for answer in answers]),
        unknown=np.array([answer.unknown for answer in answers]),
        gzsl_scores=None,
        familiarity=np.ones(len(answers)),
    )
    given, predicted = predictions.labels, predictions.predicted
    metrics = {"accuracy": predictions.accuracy, "class_average": predictions.class_average}
    metrics |= predictions.confidence_metrics() | _for_grades(predictions, names)
    seen = np.isin(names, metadata.seen)[given]
    if seen.any() and not seen.all():
        halves = {"unseen": ~seen, "seen": seen}
        both = {
            n: class_average_accuracy(given[rows], predicted[rows]) for n, rows in halves.items()
        }
        metrics |= both | {"h": harmonic_mean(**both)}
    lacking = {
        "classes": list(names[known:]),
        "images": int(np.sum(given >= known)),
        "flagged_unknown": int(predictions.unknown[given >= known].sum()),
    }
    results = {"metrics": metrics, "lacking": lacking} | class_details(names, given, predicted)
    return Scored(results, given == predicted)
