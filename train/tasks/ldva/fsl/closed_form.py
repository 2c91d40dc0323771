"""Few-shot recognition on a frozen backbone, without gradient descent.

1. Find the parts by clustering, and encode every image once.
2. Cross-validate the nearest mean, to choose the summary's share of the score and to calibrate.
3. Score on the user's test split if there is one, and otherwise by that cross-validation.
4. Export the mean embedding of every class.
"""

from collections.abc import Sequence

import numpy as np

from input_pipelines.image_set import TEST, TRAIN, VALIDATION
from keras_attr.classify.assessment import assess_folds, mark
from keras_attr.classify.calibration import Calibration
from keras_attr.classify.familiarity import anchors_of
from keras_attr.classify.folds import Fold, deal_folds, few_groups_of_each
from keras_attr.classify.nearest_mean import (
    Labelled,
    NearestMean,
    cross_validate,
    share_by_likeness,
)
from keras_attr.classify.plain import plain_classes
from keras_attr.metrics import class_average_accuracy
from train.engine.threads import on_one_blas_thread
from train.experiment.context import RunContext
from train.experiment.data import Data
from train.experiment.outcome import Findings, Outcome
from train.recipes.fields import FewShotRecipe
from train.tasks.ldva.finishing import classifier_of
from train.tasks.ldva.fsl.episodes import episode_trials
from train.tasks.ldva.fsl.findings import Trial, add_episodes
from train.tasks.ldva.fsl.heads import embedded, set_means
from train.tasks.ldva.review import HeldOut, add_review, expected_accuracy
from train.tasks.ldva.scoring import add_marks, add_parts
from train.tasks.ldva.training import LdvaTraining
from train.tasks.learning_curve import add_learning_curve
from train.tasks.remembering import remember

FOLDS = 10
_CURVE_POINTS = (1, 2, 5, 10, 20, 50, 100, 200, 500)
_CURVE_REPEATS = 5


@on_one_blas_thread
def run(context: RunContext[FewShotRecipe], data: Data) -> Outcome:
    images, recipe, seed = data.target, context.recipe, context.request.seed
    training, pool, test = (
        LdvaTraining(context, images),
        images.rows(TRAIN, VALIDATION),
        images.rows(TEST),
    )
    with context.timed("train"):
        inference, sample = training.start_in_closed_form(pool)
        encoded = inference.encode(np.arange(len(images)))
        labelled = Labelled(encoded.code, encoded.summary, images.labels, len(images.classes))
        folds = deal_folds(pool, images.labels, images.groups, FOLDS, seed)
        assert inference.model.encoder
        parts = np.asarray(inference.model.encoder.attend(sample["maps"])[1])
        preferred = share_by_likeness(parts, sample["summary"], recipe.summary_shares)
        share, exams = cross_validate(labelled, folds, recipe.summary_shares, preferred)
        assessment = assess_folds(exams, recipe.scale)
        rows = np.arange(len(images)) if recipe.refit else pool
        head, final = embedded(recipe, images, encoded, rows, share)
        set_means(head, final.embedding[rows], images.labels[rows])
        record = remember(
            images, rows, encoded.summary.__getitem__, recipe.kept_examples, final.embedding[rows]
        )

    with context.timed("score"):
        findings, marks = Findings(), assessment.marks
        validation = {"all_classes": marks.class_average} if marks else {}
        if len(test):
            folds = [Fold(pool, test)]
            marks = mark([NearestMean(labelled, folds[0]).exam(share)], assessment.calibration)
        if marks:
            scored = np.concatenate([fold.held_out for fold in folds])
            held_out = HeldOut(
                images, scored, marks, images.classes, 0 if len(test) else len(folds)
            )
            plain = np.concatenate(
                [plain_classes(encoded.summary, images.labels, f) for f in folds]
            )
            findings.expected = expected_accuracy(
                held_out, class_average_accuracy(marks.labels, plain)
            )
            findings.metrics["all_classes"] = marks.class_average
            add_marks(findings, marks, images.classes)
            add_review(findings, held_out, encoded.summary.__getitem__, record)
            _add_learning_curve(
                findings, labelled, images.groups, folds, share, context.rng("curve")
            )
        else:
            findings.notes.append("Scores are left out: no class has two distinct images.")
        trials = []
        for trial in episode_trials(images, seed):
            fit = NearestMean(labelled, Fold(trial.rows(TRAIN, VALIDATION), trial.rows(TEST)))
            trials.append(Trial(trial, fit.embeddings(share)))
        add_episodes(findings, context, trials, encoded.summary)
        add_parts(findings, inference, encoded, "The parts that were found", pool)
        # The folds choose the share, and no episode does.
        findings.details |= {"summary_share": share, "validation": validation | {"episodes": None}}

    anchors = anchors_of(encoded.summary[rows], images.labels[rows])
    classifier = classifier_of(context, inference.model, head, assessment.calibration, anchors)
    return Outcome(classifier, record, findings, closed_form=True)


def _add_learning_curve(
    findings: Findings,
    labelled: Labelled,
    groups: np.ndarray,
    folds: Sequence[Fold],
    share: float,
    rng: np.random.Generator,
) -> None:
    """The same held-out images, scored after learning from fewer."""
    labels, curve = labelled.labels, []
    full = np.mean([len(set(groups[fold.train])) for fold in folds]) / labelled.classes
    repeated = list(folds) * -(-_CURVE_REPEATS // len(folds))
    for count in (count for count in _CURVE_POINTS if count < 0.8 * full):
        fewer = [
            Fold(few_groups_of_each(f.train, labels, groups, count, rng), f.held_out)
            for f in repeated
        ]
        marks = mark([NearestMean(labelled, fold).exam(share) for fold in fewer], Calibration())
        assert marks
        curve.append((float(count), marks.class_average))
    curve.append((float(full), findings.metrics["all_classes"]))
    add_learning_curve(findings, curve, "Images a class", "Accuracy, %")
