"""Few-shot recognition.

1. Train the encoder with cross-entropy on the classes of `train`.
2. Encode every image once.
3. On `validation`, choose the summary's share of the score, and calibrate.
4. Score episodes on `test`, and then all classes at once, as they will be served.
5. Export the mean embedding of every class, after a refit if the recipe asks for one.
"""

import dataclasses
from collections.abc import Mapping

import numpy as np

from input_pipelines import splits
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet
from keras_attr.classify.assessment import assess
from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.exam import Exam
from keras_attr.classify.familiarity import anchors_of, familiarity
from keras_attr.layers import NearestMeanHead
from keras_attr.rows import unit_rows
from keras_attr.serving.training_record import TrainingRecord
from train.experiment.context import RunContext
from train.experiment.data import Data
from train.experiment.outcome import Findings, Outcome
from train.recipes.fields import FewShotRecipe
from train.tasks.ldva.classifiers import new_classifier, pretrained_backbone
from train.tasks.ldva.finishing import classifier_of
from train.tasks.ldva.fsl.episodes import Episodes, draw_episodes, earlier_rows
from train.tasks.ldva.fsl.findings import add_episodes, mean_accuracies
from train.tasks.ldva.inference import Encoded, Inference
from train.tasks.ldva.scoring import add_marks, add_parts
from train.tasks.ldva.training import LdvaTraining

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
            embeddings = _embed(recipe, images, encoded, rows, share)[1].embedding
            scores = list(mean_accuracies(embeddings, trial_episodes, recipe.distance).values())
            # Among equals, lean on the backbone, which has seen more than these classes.
            return float(np.mean(scores or [0])), share

        validation_score, share = max(map(validated, recipe.summary_shares))
        head, encoded = _embed(recipe, images, encoded, rows, share)
        validation, _ = _exam(images, VALIDATION, encoded, recipe.distance)
        test, test_classes = _exam(images, TEST, encoded, recipe.distance)
        assessment = assess([validation], [test], recipe.scale)

        findings = Findings()
        add_episodes(findings, context, images, encoded)
        if marks := assessment.marks:
            findings.metrics["all_classes"] = marks.class_average
            add_marks(findings, marks, [images.classes[label] for label in test_classes])
        else:
            findings.notes.append(
                "Scores are left out: every class is too small to spare test images."
            )
        add_parts(findings, inference, encoded, "Parts on test images", images.rows(TEST))
    findings.details |= {"summary_share": share, "validation": {"episodes": validation_score}}

    if recipe.refit:
        inference = _fit(training, recipe, "refit", everything, {})
        head, encoded = _embed(recipe, images, inference.encode(everything), everything, share)
    means = ClassTable.of_means(encoded.embedding, images.labels, head.metric)
    head.class_means.assign(means.vectors)
    anchors = anchors_of(encoded.summary, images.labels)
    classifier = classifier_of(context, inference.model, head, assessment.calibration, anchors)
    return Outcome(classifier, TrainingRecord(frozenset(images.digests)), findings)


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
    return training.fit(
        stage,
        lambda: new_classifier(recipe, len(base)),
        rows,
        labels,
        validate if episodes else None,
        backbone,
    )


def _embed(
    recipe: FewShotRecipe, images: ImageSet, encoded: Encoded, trained_on: np.ndarray, share: float
) -> tuple[NearestMeanHead, Encoded]:
    """A head for all classes, and the images with its embeddings."""
    names = [images.classes[label] for label in np.unique(images.labels)]
    head = NearestMeanHead(len(names), recipe.distance, share, class_names=names)
    inputs = {"code": encoded.code, "summary": encoded.summary}
    head.build({name: values.shape for name, values in inputs.items()})
    if recipe.whiten:
        known = {name: values[trained_on] for name, values in inputs.items()}
        head.adapt(known, images.labels[trained_on])
    return head, dataclasses.replace(encoded, embedding=np.asarray(head.embed(inputs)))


def _exam(images: ImageSet, split: str, encoded: Encoded, metric: str) -> tuple[Exam, np.ndarray]:
    """All classes at once, and which they are. Every other group of a new class is its support."""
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
    return exam, classes
