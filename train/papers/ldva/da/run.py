"""Unsupervised domain adaptation.

1. Train on the source's labels.
2. Go on with the target's training images too, labelled by the model itself.
3. Judge without the target's labels which of the two models to export.
4. Score and compare both on the target's test images: the only use of its labels.
5. If the recipe refits and adapting was kept, adapt once more with every image, and judge again.
"""

import dataclasses

import numpy as np

from input_pipelines.for_fitting import dataset_of
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, concatenate
from keras_attr.core.cross_validation import Evaluation
from keras_attr.core.labels import UNKNOWN
from keras_attr.core.model import FittedState
from keras_attr.core.report import add_suspects
from keras_attr.evaluation.baselines import plain_classes
from keras_attr.evaluation.expected import HeldOut
from keras_attr.evaluation.folds import Fold
from keras_attr.heads.novelty import Anchors, familiarity, fit_threshold
from keras_attr.kinds.classes.fit import evidence_of
from keras_attr.kinds.classes.head import Classes
from keras_attr.kinds.classes.report import add_review
from keras_attr.kinds.classes.validation import (
    ValidationSet,
    calibrate,
    expected_accuracy,
    predictions_for,
)
from keras_attr.layers import ClassifierHead
from keras_attr.metrics import class_average_accuracy
from keras_attr.reporting.findings import Findings
from keras_attr.rows import few_of_each, thinned
from train.experiment.data import Data
from train.experiment.outcome import Outcome
from train.fitting.verdict import WATCHED_IMAGES, decide
from train.papers.context import TrainingContext
from train.papers.ldva.classifiers import new_classifier
from train.papers.ldva.da.adapting import adapt
from train.papers.ldva.da.comparing import Comparison
from train.papers.ldva.da.judge import Judge
from train.papers.ldva.inference import Inference
from train.papers.ldva.scoring import add_parts
from train.papers.ldva.training import LdvaTraining
from train.papers.settings import AdaptationRecipe

_PROJECTED_IMAGES = 500


def run(context: TrainingContext[AdaptationRecipe], data: Data) -> Outcome:
    source, target, recipe = data.sources[0], data.target, context.recipe
    # This copy of the target has no labels, so training cannot see them.
    training = LdvaTraining(context, concatenate([source, target]))
    labels = np.concatenate([source.labels, np.zeros(len(target), int)])
    labelled = source.rows(TRAIN)
    validation = source.rows(VALIDATION)
    unlabelled = len(source) + target.rows(TRAIN, VALIDATION)
    scored = target.rows(TEST)[target.labels[target.rows(TEST)] != UNKNOWN]
    test = len(source) + scored
    truth = target.labels[scored]

    def new_head() -> ClassifierHead:
        return new_classifier(recipe, len(source.classes), source.classes)

    def validate(inference: Inference) -> dict[str, float]:
        watched = thinned(validation, WATCHED_IMAGES)
        return {"source_accuracy": 100 * np.mean(inference.guesses(watched) == labels[watched])}

    inference = training.fit(
        "source", new_head, labelled, labels, validate if len(validation) else None
    )
    model = inference.model
    findings = Findings()
    with context.timed("score"):
        source_only = model.get_weights()
        before = inference.guesses(test)
        judge = Judge(inference, labelled, validation, labels, unlabelled)
        comparison = Comparison(
            inference, labelled, test, np.concatenate([source.labels, target.labels])
        )
    adapt(training, recipe, inference, "adapt", labelled, labels, unlabelled)

    with context.timed("score"):
        after = inference.guesses(test)
        comparison.add_to(findings, source.classes)
        keeps_adapted = decide(findings, judge.evidence(), recipe.fall_back)
        if not keeps_adapted:
            model.set_weights(source_only)
        table = model.head.table()
        anchors, familiar = _anchors(context, inference, labelled, labels, unlabelled)
        # The scale needs labels, so it comes from the source; the threshold is the target's.
        stand_ins = (np.arange(len(table.vectors)) % 2 == 0) & (table.metric == "cosine")
        embeddings = inference.encode(validation).embedding
        on_source = ValidationSet(
            table, embeddings, labels[validation], familiar, stand_ins=stand_ins
        )
        tested = inference.encode(test)
        on_target = ValidationSet(
            table, tested.embedding, truth, familiarity(tested.summary, anchors.vectors)
        )
        calibration = calibrate([on_source], model.head.scale)
        if predictions := predictions_for([on_target], calibration):
            findings.metrics["source_only"] = float(100 * np.mean(before == truth))
            findings.metrics["adapted"] = float(100 * np.mean(after == truth))
            findings.metrics["exported"] = predictions.accuracy
        else:
            findings.notes.append("Accuracy is left out: the target has no labelled test images.")
        watched = inference.encode(thinned(unlabelled, WATCHED_IMAGES))
        add_parts(findings, inference, watched, "Parts on target images", unlabelled)
        _project(context, inference, source.classes, labelled, unlabelled)

    refit_dropped = not keeps_adapted
    if recipe.refit and keeps_adapted:
        scored_weights = model.get_weights()
        all_source, all_target = np.split(np.arange(len(training.images)), [len(source)])
        adapt(training, recipe, inference, "refit", all_source, labels, all_target)
        if recipe.fall_back and (objection := judge.evidence().objection()):
            model.set_weights(scored_weights)
            refit_dropped = True
            findings.notes.append(f"The refit on all images was dropped: {objection}.")
        else:
            labelled, unlabelled = all_source, all_target
            anchors, familiar = _anchors(context, inference, labelled, labels, unlabelled)
            calibration = dataclasses.replace(calibration, unknown_below=fit_threshold(familiar))
    evidence = evidence_of(labels[labelled], source.classes)
    head = Classes(
        list(source.classes), model.head.table(), anchors, calibration, evidence=evidence
    )
    # The source's rows come first, so they have the same numbers in training.
    support = inference.support(source, labelled).having_seen(training.images.digests[unlabelled])
    state = FittedState(inference.embedder(), head, support)
    if source.is_folder:
        add_suspects(
            findings, dataset_of(source), {"summary": inference.summaries(np.arange(len(source)))}
        )
    if predictions:
        held_out = HeldOut(scored, target.groups[scored])
        plain = None
        if not recipe.fine_tune:
            plain = _plain_baseline(inference, source.rows(TRAIN), labels, test, truth)
        findings.expected = expected_accuracy(predictions, held_out, plain, source.classes)
        add_review(
            findings,
            dataset_of(target),
            Evaluation(predictions, held_out, findings.expected),
            source.classes,
            lambda rows: inference.summaries(len(source) + rows),
            state,
            trained_on=dataset_of(source),
        )
    outcome = context.outcome(model.backbone, state, findings, training.images.levels)
    return dataclasses.replace(outcome, refit_dropped=refit_dropped)


def _plain_baseline(
    inference: Inference,
    labelled: np.ndarray,
    labels: np.ndarray,
    test: np.ndarray,
    truth: np.ndarray,
) -> float:
    """Logistic regression on the source's summaries, scored on the target."""
    rows = np.concatenate([labelled, test])
    fold = Fold(*np.split(np.arange(len(rows)), [len(labelled)]))
    return class_average_accuracy(
        truth, plain_classes(inference.summaries(rows), labels[rows], fold)
    )


def _anchors(
    context: TrainingContext[AdaptationRecipe],
    inference: Inference,
    labelled: np.ndarray,
    labels: np.ndarray,
    unlabelled: np.ndarray,
) -> tuple[Anchors, np.ndarray]:
    """Anchors for each class in both domains, and the familiarity of other target images."""
    source = few_of_each(labelled, labels)
    target = context.rng("anchors").permutation(unlabelled)[:WATCHED_IMAGES]
    summaries = inference.encode(np.concatenate([source, target])).summary
    shaping = len(source) + len(target[::2])
    # The target's classes are numbered after the source's, to get anchors of their own.
    names = inference.model.head.class_names or []
    classes = np.concatenate([labels[source], len(names) + inference.guesses(target)])
    anchors = Anchors.of_classes(summaries[:shaping], classes[:shaping], 2 * names)
    return anchors, familiarity(summaries[shaping:], anchors.vectors)


def _project(
    context: TrainingContext[AdaptationRecipe],
    inference: Inference,
    classes: tuple[str, ...],
    labelled: np.ndarray,
    unlabelled: np.ndarray,
) -> None:
    source = thinned(labelled, _PROJECTED_IMAGES)
    target = thinned(unlabelled, _PROJECTED_IMAGES)
    rows = np.concatenate([source, target])
    columns = {
        "domain": ["source"] * len(source) + ["target"] * len(target),
        "predicted": [classes[label] for label in inference.guesses(rows)],
    }
    context.board.embeddings(inference.encode(rows).code, columns)
