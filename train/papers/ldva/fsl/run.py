"""Few-shot recognition.

1. Train the encoder with cross-entropy on the classes of `train`.
2. Encode every image once.
3. On `validation`, choose the summary's share of the score, and calibrate.
4. Score episodes on `test`, and then all classes at once, as they will be served.
5. Export the mean embedding of every class, after a refit if the recipe asks for one.
"""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from input_pipelines import splits
from input_pipelines.for_fitting import dataset_of
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet
from keras_attr.core.cross_validation import Evaluation
from keras_attr.core.model import FittedState
from keras_attr.core.report import add_suspects
from keras_attr.evaluation.baselines import plain_classes
from keras_attr.evaluation.expected import HeldOut
from keras_attr.evaluation.folds import Fold
from keras_attr.heads.class_table import ClassTable
from keras_attr.heads.embedding import UNIT, Embedder, Projection
from keras_attr.heads.novelty import Anchors, anchors_of, familiarity
from keras_attr.heads.whitening import Whitening
from keras_attr.kinds.classes.fit import evidence_of
from keras_attr.kinds.classes.head import Classes
from keras_attr.kinds.classes.report import add_review
from keras_attr.kinds.classes.validation import (
    ValidationSet,
    calibrate,
    expected_accuracy,
    predictions_for,
)
from keras_attr.metrics import class_average_accuracy
from keras_attr.reporting.findings import Findings
from keras_attr.rows import unit_rows
from train.experiment.data import Data
from train.experiment.outcome import Outcome
from train.papers.context import TrainingContext
from train.papers.ldva.classifiers import new_classifier, pretrained_backbone
from train.papers.ldva.fsl.episodes import Episodes, draw_episodes, earlier_rows
from train.papers.ldva.fsl.findings import add_episodes, mean_accuracies
from train.papers.ldva.inference import Encoded, Inference
from train.papers.ldva.scoring import add_parts, add_spread
from train.papers.ldva.training import LdvaTraining
from train.papers.settings import FewShotRecipe

_VALIDATION_EPISODES = 300


def run(context: TrainingContext[FewShotRecipe], data: Data) -> Outcome:
    images = data.target
    recipe = context.recipe
    findings = Findings()
    training = LdvaTraining(context, images)
    everything = np.arange(len(images))
    trial_episodes = draw_episodes(images, VALIDATION, recipe, _VALIDATION_EPISODES, context.rng)
    rows = images.rows(TRAIN, VALIDATION) if recipe.train_on_validation else images.rows(TRAIN)
    inference = _fit(training, recipe, "train", rows, trial_episodes)

    with context.timed("score"):
        encoded = inference.encode(everything)

        def validated(share: float) -> tuple[float, float]:
            embeddings = _embedded(recipe, encoded, images.labels, rows, share)[1].embedding
            scores = list(mean_accuracies(embeddings, trial_episodes, recipe.distance).values())
            # Among equals, lean on the backbone, which has seen more than these classes.
            return float(np.mean(scores or [0])), share

        validation_score, share = max(map(validated, recipe.summary_shares))
        projections, encoded = _embedded(recipe, encoded, images.labels, rows, share)
        validation, test = (
            _served(images, s, encoded, recipe.distance) for s in (VALIDATION, TEST)
        )
        calibration = calibrate([validation.validation_set], recipe.scale)
        add_episodes(findings, context, images, encoded.embedding, encoded.summary)
        add_parts(findings, inference, encoded, "Parts on test images", images.rows(TEST))
        add_spread(findings, encoded.take(images.rows(TEST)), images.labels[images.rows(TEST)])
    findings.details |= {"summary_share": share, "validation": {"episodes": validation_score}}

    if recipe.refit:
        inference = _fit(training, recipe, "refit", everything, {})
        encoded = inference.encode(everything)
        projections, encoded = _embedded(recipe, encoded, images.labels, everything, share)
    unit_embeddings = encoded.embedding if recipe.distance == "cosine" else None
    head = Classes(
        [images.classes[label] for label in np.unique(images.labels)],
        ClassTable.of_means(encoded.embedding, images.labels, recipe.distance),
        Anchors.of_classes(encoded.summary, images.labels, images.classes),
        calibration,
        evidence=evidence_of(images.labels, images.classes, unit_embeddings),
    )
    state = FittedState(
        inference.embedder(projections), head, inference.support(images, everything)
    )

    if predictions := predictions_for([test.validation_set], calibration):
        names = [images.classes[label] for label in test.classes]
        scored = test.fold.held_out
        plain = None
        if images.is_folder and not recipe.fine_tune:
            guesses = plain_classes(encoded.summary, images.labels, test.fold)
            plain = class_average_accuracy(images.labels[scored], guesses)
        held_out = HeldOut(scored, images.groups[scored])
        findings.expected = expected_accuracy(predictions, held_out, plain, names)
        findings.metrics["all_classes"] = predictions.class_average
        evaluation = Evaluation(predictions, held_out, findings.expected)
        add_review(
            findings, dataset_of(images), evaluation, names, encoded.summary.__getitem__, state
        )
    else:
        findings.notes.append("Scores are left out: every class is too small to spare test images.")
    add_suspects(findings, dataset_of(images), {"summary": encoded.summary})
    return context.outcome(inference.model.backbone, state, findings, images.levels)


def _embedded(
    recipe: FewShotRecipe, encoded: Encoded, labels: np.ndarray, train: np.ndarray, share: float
) -> tuple[tuple[Projection, ...], Encoded]:
    """The nearest mean's projections, and the images with their embeddings."""
    views, pieces = {"code": encoded.code, "summary": encoded.summary}, []
    for (name, values), view_share in zip(views.items(), (1 - share, share), strict=True):
        if view_share:
            whitening = Whitening.none(values.shape[1])
            whitening = Whitening.fit(values[train], labels[train]) if recipe.whiten else whitening
            length = UNIT * view_share**0.5 if recipe.distance == "cosine" else None
            pieces.append(Projection(name, length, whitening))
    embeddings = Embedder(None, tuple(pieces)).embed(views)
    return tuple(pieces), dataclasses.replace(encoded, embedding=embeddings)


def _fit(
    training: LdvaTraining,
    recipe: FewShotRecipe,
    stage: str,
    rows: np.ndarray,
    episodes: Mapping[str, Episodes],
) -> Inference:
    base = training.images.classes_in(rows)
    labels = np.searchsorted(base, training.images.labels)

    def validate(inference: Inference) -> dict[str, float]:
        used = np.unique(np.concatenate([r.ravel() for pair in episodes.values() for r in pair]))
        among_used = {
            name: Episodes(np.searchsorted(used, support), np.searchsorted(used, queries))
            for name, (support, queries) in episodes.items()
        }
        code = inference.encode(used).code
        code = unit_rows(code) if recipe.distance == "cosine" else code
        return mean_accuracies(code, among_used, recipe.distance)

    backbone = None
    if recipe.pretrain_epochs:
        backbone = pretrained_backbone(training, recipe, stage, rows, labels)
    inference = training.fit(
        stage,
        lambda: new_classifier(recipe, len(base)),
        rows,
        labels,
        validate if episodes else None,
        backbone,
    )
    return training.with_turns(inference.model) if recipe.turns else inference


class _Served(NamedTuple):
    """All classes at once, as they will be served. The exam's labels index `classes`."""

    validation_set: ValidationSet
    classes: np.ndarray
    fold: Fold


def _served(images: ImageSet, split: str, encoded: Encoded, metric: str) -> _Served:
    """Every other group of a new class is its support."""
    rows = images.rows(split)
    shown = np.zeros(len(rows), bool)
    for label in splits.novel_classes(images, split):
        in_class = images.labels[rows] == label
        shown[in_class] = np.unique(images.groups[rows[in_class]], return_inverse=True)[1] % 2 == 0
    support = np.concatenate([earlier_rows(images, split), rows[shown]])
    queries = rows[~shown]
    classes = images.classes_in(support)
    taught = images.labels[support]
    validation_set = ValidationSet(
        ClassTable.of_means(encoded.embedding[support], taught, metric),
        encoded.embedding[queries],
        np.searchsorted(classes, images.labels[queries]),
        familiarity(encoded.summary[queries], anchors_of(encoded.summary[support], taught)),
    )
    return _Served(validation_set, classes, Fold(support, queries))
