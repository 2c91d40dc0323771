"""Zero-shot recognition on a frozen backbone, without gradient descent.

1. Hold out each photographed class in turn. It must be recognised from its attributes, against
   the other photographed classes and against every row that has no photographs.
2. Calibrate on those folds. They also give the scores, unless the user's test split can.
3. Fit on all the images for the export.
"""

import numpy as np

from input_pipelines import splits
from input_pipelines.image_set import TEST, TRAIN, VALIDATION
from keras_attr.classify.assessment import Marks, assess_folds, mark
from keras_attr.classify.folds import Fold
from keras_attr.layers import SemanticHead
from train.engine.threads import on_one_blas_thread
from train.experiment.context import RunContext
from train.experiment.data import Data
from train.experiment.outcome import Findings, Outcome
from train.recipes.fields import ZeroShotRecipe
from train.tasks.ldva.finishing import Finish, classifier_of
from train.tasks.ldva.gzsl.findings import add_contest, add_limits, warn_if_penalty_ruins
from train.tasks.ldva.gzsl.regression import Regression, plain_exam, rotate_classes
from train.tasks.ldva.gzsl.words import NameMixer
from train.tasks.ldva.review import HeldOut, add_review
from train.tasks.ldva.scoring import add_marks, add_parts
from train.tasks.ldva.training import LdvaTraining
from train.tasks.remembering import remember
from train.tasks.suspects import add_suspects


@on_one_blas_thread
def run(context: RunContext[ZeroShotRecipe], data: Data) -> Outcome:
    images, recipe, kind = data.target, context.recipe, context.recipe.class_vectors
    pool, test = images.rows(TRAIN, VALIDATION), images.rows(TEST)
    mixer, training = NameMixer(context, images), LdvaTraining(context, images)
    with context.timed("train"):
        inference, _ = training.start_in_closed_form(pool)
        encoded = inference.encode(np.arange(len(images)))
        features, folds = encoded.summary, rotate_classes(images, pool, context.request.seed)
        # The test split's own unseen classes take no part in calibrating, not even as rivals.
        barred = splits.novel_classes(images, TEST)
        exams = [
            Regression(images, features, f.train, kind).exam(f.held_out, barred) for f in folds
        ]
        exams = mixer.choose(exams, [fold.held_out for fold in folds])
        assessment = assess_folds(exams, recipe.scale)
        rows = np.arange(len(images)) if recipe.refit else pool
        final, calibration = Regression(images, features, rows, kind), assessment.calibration
        record = remember(images, rows, features.__getitem__, recipe.kept_examples)

    with context.timed("score"):
        findings, marks = Findings(), assessment.marks
        findings.details["validation"] = _scores(marks)
        plain = assess_folds([plain_exam(images, features, f, kind, barred) for f in folds], 1.0)
        plain_marks, fold_count = plain.marks, len(folds)
        if len(test):
            on_test = mark(
                [mixer.mix(Regression(images, features, pool, kind).exam(test), test)], calibration
            )
            if "h" in _scores(on_test):
                marks, folds, fold_count = on_test, [Fold(pool, test)], 0
                plain_marks = mark(
                    [plain_exam(images, features, folds[0], kind)], plain.calibration
                )
            else:
                findings.metrics |= {f"{k}_on_test": v for k, v in _scores(on_test).items()}
                findings.notes.append(
                    "Your test split cannot give H, which needs seen and unseen classes. So H "
                    "comes from cross-validating the other images."
                )
        if marks and marks.contest:
            scored = np.concatenate([fold.held_out for fold in folds])
            held_out = HeldOut(images, scored, marks, images.classes, fold_count)
            add_contest(findings, held_out, _scores(plain_marks).get("h"))
            findings.metrics["zsl"] = marks.contest.scores_of(marks.contest.best_unseen)["unseen"]
            add_marks(findings, marks, images.classes)
            add_review(findings, held_out, features.__getitem__, record)
        add_parts(findings, inference, encoded, "The parts that were found", pool)
        add_suspects(findings, images, features)
        add_limits(findings, images)
        findings.metrics["seen_penalty"] = calibration.seen_penalty
        warn_if_penalty_ruins(findings, mixer.mix(final.exam(rows), rows), calibration.seen_penalty)

    classes = final.classes
    head = SemanticHead(
        classes.vectors, reads="summary", scale=recipe.scale, class_names=images.classes
    )
    head.build({"summary": features.shape})
    head.projection[-1].set_weights([final.kernel, final.bias])
    finish = Finish(
        head,
        calibration,
        final.anchors,
        seen=[images.classes[label] for label in np.flatnonzero(classes.seen)],
        transform=classes.transform,
    )
    classifier = classifier_of(context, inference.model, mixer.finish(finish, findings))
    return Outcome(classifier, record, findings, closed_form=True)


def _scores(marks: Marks | None) -> dict[str, float]:
    return marks.contest.scores_of(marks.predictions) if marks and marks.contest else {}
