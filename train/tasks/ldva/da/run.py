"""Unsupervised domain adaptation.

1. Train on the source's labels.
2. Go on with the target's training images too, labelled by the model itself.
3. Score both models on the target's test images: the only use of its labels.
4. If the recipe refits, adapt once more with every image of both.
"""

import dataclasses
from typing import Any

import numpy as np
import scipy.special
import scipy.stats

from input_pipelines import batches, loaders
from input_pipelines.image_set import TEST, TRAIN, UNKNOWN, VALIDATION, concatenate
from keras_attr.classify.assessment import assess
from keras_attr.classify.class_table import ClassTable
from keras_attr.classify.exam import Exam
from keras_attr.classify.familiarity import anchors_of, familiarity, fit_threshold
from keras_attr.layers import ClassifierHead
from keras_attr.models import SelfTraining
from keras_attr.serving.training_record import TrainingRecord
from train.engine.callbacks import Measure
from train.engine.loop import Trainer
from train.experiment.context import RunContext
from train.experiment.data import Data
from train.experiment.outcome import Findings, Outcome
from train.recipes.fields import AdaptationRecipe
from train.tasks.ldva.classifiers import new_classifier
from train.tasks.ldva.finishing import classifier_of
from train.tasks.ldva.inference import Inference, use_xla
from train.tasks.ldva.scoring import add_marks, add_parts
from train.tasks.ldva.training import LdvaTraining

_WATCHED_IMAGES = 2000
_PROJECTED_IMAGES = 500
_MOST_CHARTED_CLASSES = 20


def run(context: RunContext[AdaptationRecipe], data: Data) -> Outcome:
    source, target, recipe = data.sources[0], data.target, context.recipe
    # This copy of the target has no labels, so training cannot see them.
    training = LdvaTraining(context, concatenate([source, target]))
    labels = np.concatenate([source.labels, np.zeros(len(target), int)])
    labelled, validation = source.rows(TRAIN), source.rows(VALIDATION)
    unlabelled = len(source) + target.rows(TRAIN, VALIDATION)
    scored = target.rows(TEST)[target.labels[target.rows(TEST)] != UNKNOWN]
    test, truth = len(source) + scored, target.labels[scored]

    def new_head() -> ClassifierHead:
        return new_classifier(recipe, len(source.classes), source.classes)

    def validate(inference: Inference) -> dict[str, float]:
        watched = batches.thinned(validation, _WATCHED_IMAGES)
        return {"source_accuracy": 100 * np.mean(inference.guesses(watched) == labels[watched])}

    inference = training.fit(
        "source", new_head, labelled, labels, validate if len(validation) else None
    )
    model, before = inference.model, inference.guesses(test)
    _adapt(training, recipe, inference, "adapt", labelled, labels, unlabelled)

    with context.timed("score"):
        table = ClassTable.of(model.head)
        anchors, familiar = _anchors(context, inference, labelled, labels, unlabelled)
        # The scale needs labels, so it comes from the source; the threshold is the target's.
        stand_ins = (np.arange(len(table.vectors)) % 2 == 0) & (table.metric == "cosine")
        embeddings = inference.encode(validation).embedding
        on_source = Exam(table, embeddings, labels[validation], familiar, stand_ins=stand_ins)
        tested = inference.encode(test)
        on_target = Exam(table, tested.embedding, truth, familiarity(tested.summary, anchors))
        assessment = assess([on_source], [on_target], model.head.scale)

        findings, calibration = Findings(), assessment.calibration
        if marks := assessment.marks:
            findings.metrics["source_only"] = float(100 * np.mean(before == truth))
            findings.metrics["adapted"] = marks.accuracy
            add_marks(findings, marks, source.classes)
        else:
            findings.notes.append("Accuracy is left out: the target has no labelled test images.")
        watched = inference.encode(batches.thinned(unlabelled, _WATCHED_IMAGES))
        add_parts(findings, inference, watched, "Parts on target images", unlabelled)
        _project(context, inference, source.classes, labelled, unlabelled)

    if recipe.refit:
        labelled, unlabelled = np.split(np.arange(len(training.images)), [len(source)])
        _adapt(training, recipe, inference, "refit", labelled, labels, unlabelled)
        anchors, familiar = _anchors(context, inference, labelled, labels, unlabelled)
        calibration = dataclasses.replace(calibration, unknown_below=fit_threshold(familiar))
    classifier = classifier_of(context, model, new_head(), calibration, anchors)
    classifier.head.set_weights(model.head.get_weights())
    trained_on = training.images.digests[np.concatenate([labelled, unlabelled])]
    return Outcome(classifier, TrainingRecord(frozenset(trained_on)), findings)


def _adapt(
    training: LdvaTraining,
    recipe: AdaptationRecipe,
    inference: Inference,
    stage: str,
    labelled: np.ndarray,
    labels: np.ndarray,
    unlabelled: np.ndarray,
) -> None:
    context, model, load = training.context, inference.model, training.inputs.load
    steps = recipe.steps_for(max(len(labelled), len(unlabelled)))
    source_plan, label_of = training.plan(labelled, labels, steps), loaders.column(labels)

    def plan(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return source_plan(rng), batches.shuffled(unlabelled, steps, recipe.batch_size, rng)

    def assemble(rows: tuple[Any, Any], seed: Any) -> dict[str, Any]:
        target = load(rows[1])
        return {
            "source": training.distorted(load(rows[0]), seed),
            "labels": label_of(rows[0]),
            "target": target,
            "distorted_target": training.distorted(target, seed + np.array([1, 0])),
        }

    def watch(epoch: int) -> dict[str, float]:
        names, watched = model.head.class_names or [], batches.thinned(unlabelled, _WATCHED_IMAGES)
        shares = np.bincount(inference.guesses(watched), minlength=len(names)) / len(watched)
        if recipe.parts:
            context.board.image(stage, "parts", inference.overlays(watched), epoch + 1)
        charted = zip(names[:_MOST_CHARTED_CLASSES], shares, strict=False)
        balance = scipy.stats.entropy(shares, base=len(names))
        return {"pseudo_labels/balance": balance} | {f"class_share/{n}": s for n, s in charted}

    with context.timed(stage):
        floors = _floors(inference, unlabelled)
        training.compile(model, recipe.adapt_learning_rate, steps * recipe.adapt_epochs)
        with context.cluster.strategy.scope():
            student = SelfTraining(
                model, recipe.threshold, floors, recipe.protection, recipe.teacher_momentum
            )
        trainer = Trainer(context, student, use_xla(recipe, model))
        trainer.fit(stage, plan, assemble, recipe.adapt_epochs, [Measure(watch)])


def _floors(inference: Inference, unlabelled: np.ndarray) -> np.ndarray:
    """The shares that adaptation protects: a little less than the model now sees in the target.

    Large classes need no protection, and an overestimate would hold on to others' images, so no
    floor lies above an even share.
    """
    head = inference.model.head
    sample = inference.encode(batches.thinned(unlabelled, _WATCHED_IMAGES))
    scores = np.concatenate(list(ClassTable.of(head).chunks(sample.embedding)))
    shares = scipy.special.softmax(head.scale * scores, axis=1).mean(axis=0)
    return 0.9 * np.minimum(shares, 1 / len(shares))


def _anchors(
    context: RunContext[AdaptationRecipe],
    inference: Inference,
    labelled: np.ndarray,
    labels: np.ndarray,
    unlabelled: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Anchors for each class in both domains, and the familiarity of other target images."""
    source = batches.few_of_each(labelled, labels)
    target = context.rng("anchors").permutation(unlabelled)[:_WATCHED_IMAGES]
    summaries = inference.encode(np.concatenate([source, target])).summary
    shaping = len(source) + len(target[::2])
    # Negative, so that the target's classes get anchors of their own.
    classes = np.concatenate([labels[source], -1 - inference.guesses(target)])
    anchors = anchors_of(summaries[:shaping], classes[:shaping])
    return anchors, familiarity(summaries[shaping:], anchors)


def _project(
    context: RunContext[AdaptationRecipe],
    inference: Inference,
    classes: tuple[str, ...],
    labelled: np.ndarray,
    unlabelled: np.ndarray,
) -> None:
    source = batches.thinned(labelled, _PROJECTED_IMAGES)
    target = batches.thinned(unlabelled, _PROJECTED_IMAGES)
    rows = np.concatenate([source, target])
    columns = {
        "domain": ["source"] * len(source) + ["target"] * len(target),
        "predicted": [classes[label] for label in inference.guesses(rows)],
    }
    context.board.embeddings(inference.encode(rows).code, columns)
