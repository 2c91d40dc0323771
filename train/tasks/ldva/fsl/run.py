"""Few-shot recognition.

1. Train the encoder with cross-entropy on the classes of `train`.
2. Encode every image once.
3. On `validation`, choose the summary's share of the score, and calibrate.
4. Score episodes on `test`, and then all classes at once, as they will be served.
5. Export the mean embedding of every class, after a refit if the recipe asks for one.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from input_pipelines import splits
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet
from keras_attr.classify.assessment import assess
from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.exam import Exam
from keras_attr.classify.familiarity import anchors_of, familiarity
from keras_attr.classify.folds import Fold
from keras_attr.classify.plain import plain_classes
from keras_attr.metrics import class_average_accuracy
from keras_attr.rows import unit_rows
from train.experiment.context import RunContext
from train.experiment.data import Data
from train.experiment.outcome import Findings, Outcome
from train.recipes.fields import FewShotRecipe
from train.tasks.ldva.classifiers import new_classifier, pretrained_backbone
from train.tasks.ldva.finishing import Finish, classifier_of
from train.tasks.ldva.fsl.episodes import Episodes, draw_episodes, earlier_rows
from train.tasks.ldva.fsl.findings import Trial, add_episodes, mean_accuracies
from train.tasks.ldva.fsl.heads import embedded, set_means
from train.tasks.ldva.inference import Encoded, Inference
from train.tasks.ldva.review import HeldOut, add_review, expected_accuracy
from train.tasks.ldva.scoring import add_marks, add_parts, add_spread
from train.tasks.ldva.training import LdvaTraining
from train.tasks.remembering import remember
from train.tasks.suspects import add_suspects

_VALIDATION_EPISODES = 300


def run(context: RunContext[FewShotRecipe], data: Data) -> Outcome:
    images, recipe = data.target, context.recipe
    training, everything = LdvaTraining(context, images), np.arange(len(images))
    trial_episodes = draw_episodes(images, VALIDATION, recipe, _VALIDATION_EPISODES, context.rng)
    rows = images.rows(TRAIN, VALIDATION) if recipe.train_on_validation else images.rows(TRAIN)
    inference = _fit(training, recipe, "train", rows, trial_episodes)

    with context.timed("score"):
        encoded = inference.encode(everything)

        def validated(share: float) -> tuple[float, float]:
            embeddings = embedded(recipe, images, encoded, rows, share)[1].embedding
            scores = list(mean_accuracies(embeddings, trial_episodes, recipe.distance).values())
            # Among equals, lean on the backbone, which has seen more than these classes.
            return float(np.mean(scores or [0])), share

        validation_score, share = max(map(validated, recipe.summary_shares))
        head, encoded = embedded(recipe, images, encoded, rows, share)
        validation, test = (
            _served(images, s, encoded, recipe.distance) for s in (VALIDATION, TEST)
        )
        assessment = assess([validation.exam], [test.exam], recipe.scale)

        findings = Findings()
        add_episodes(findings, context, [Trial(images, encoded.embedding)], encoded.summary)
        add_parts(findings, inference, encoded, "Parts on test images", images.rows(TEST))
        add_spread(findings, encoded.take(images.rows(TEST)), images.labels[images.rows(TEST)])
    findings.details |= {"summary_share": share, "validation": {"episodes": validation_score}}

    if recipe.refit:
        inference = _fit(training, recipe, "refit", everything, {})
        head, encoded = embedded(recipe, images, inference.encode(everything), everything, share)
    set_means(head, encoded.embedding, images.labels)
    unit_embeddings = encoded.embedding if head.metric == "cosine" else None
    summaries = encoded.summary.__getitem__
    record = remember(images, everything, summaries, recipe.kept_examples, unit_embeddings)

    if marks := assessment.marks:
        names, plain = [images.classes[label] for label in test.classes], None
        if images.is_folder and not recipe.fine_tune:
            guesses = plain_classes(encoded.summary, images.labels, test.fold)
            plain = class_average_accuracy(images.labels[test.fold.held_out], guesses)
        held_out = HeldOut(images, test.fold.held_out, marks, names)
        findings.expected = expected_accuracy(held_out, plain)
        findings.metrics["all_classes"] = marks.class_average
        add_marks(findings, marks, names)
        add_review(findings, held_out, summaries, record)
    else:
        findings.notes.append("Scores are left out: every class is too small to spare test images.")
    add_suspects(findings, images, encoded.summary)
    anchors = anchors_of(encoded.summary, images.labels)
    classifier = classifier_of(
        context, inference.model, Finish(head, assessment.calibration, anchors)
    )
    return Outcome(classifier, record, findings)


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

    exam: Exam
    classes: np.ndarray
    fold: Fold


def _served(images: ImageSet, split: str, encoded: Encoded, metric: str) -> _Served:
    """Every other group of a new class is its support."""
    rows = images.rows(split)
    shown = np.zeros(len(rows), bool)
    for label in splits.novel_classes(images, split):
        own = images.labels[rows] == label
        shown[own] = np.unique(images.groups[rows[own]], return_inverse=True)[1] % 2 == 0
    support, queries = np.concatenate([earlier_rows(images, split), rows[shown]]), rows[~shown]
    classes, taught = images.classes_in(support), images.labels[support]
    exam = Exam(
        ClassTable.of_means(encoded.embedding[support], taught, metric),
        encoded.embedding[queries],
        np.searchsorted(classes, images.labels[queries]),
        familiarity(encoded.summary[queries], anchors_of(encoded.summary[support], taught)),
    )
    return _Served(exam, classes, Fold(support, queries))
