"""Tags without a source, by ridge regression on a frozen backbone's summary.

Cross-validation chooses the ridge and each tag's threshold. It also gives the scores, unless the
user has a test split. The export is shifted so that a probability of a half is each threshold.
"""

from collections.abc import Sequence

import numpy as np
import scipy.special

from input_pipelines.image_set import TEST, TRAIN, VALIDATION
from keras_attr.classify.folds import Fold, deal_folds
from keras_attr.classify.tags import TagFitter
from keras_attr.metrics.attributes import average_precisions
from keras_attr.models import AttributePredictor
from keras_attr.serving.training_record import TrainingRecord
from train.engine.inputs import summaries
from train.engine.threads import on_one_blas_thread
from train.experiment.context import RunContext
from train.experiment.data import Data
from train.experiment.outcome import Findings, Outcome
from train.recipes.fields import TransferRecipe
from train.tasks.learning_curve import add_learning_curve
from train.tasks.suspects import add_suspects
from train.tasks.transfer.baselines import cross_validated_baselines
from train.tasks.transfer.findings import Tagged, add_tag_mistakes, add_tag_scores
from train.tasks.transfer.words import TagReader

FOLDS = 5
_CURVE_SHARES = (1 / 8, 1 / 4, 1 / 2)


@on_one_blas_thread
def run(context: RunContext[TransferRecipe], data: Data) -> Outcome:
    images, recipe, labels = data.target, context.recipe, data.target.attributes
    assert labels is not None
    pool, test = images.rows(TRAIN, VALIDATION), images.rows(TEST)
    reader, own = TagReader(context, images) if recipe.words else None, summaries(context, images)
    features = reader.features(own) if reader else own
    with context.timed("train"):
        unstratified = np.zeros(len(images), int)
        folds = deal_folds(pool, unstratified, images.groups, FOLDS, context.request.seed)
        fitter = TagFitter(features, labels, folds, reader.words if reader else None)
        rows = np.arange(len(images)) if recipe.refit else pool
        fitted = fitter.model(rows)

    with context.timed("score"):
        if len(test):
            folds = [Fold(pool, test)]
            tagged = Tagged(images, test, fitter.model(pool).probabilities(features[test]))
        else:
            held_out = scipy.special.expit(fitter.held_out_margins())
            tagged = Tagged(images, fitter.held_out, held_out, len(folds))
        findings = Findings()
        findings.details |= {
            "chosen": [{"learning_rate": 0.0, "l2": fitted.ridge, "epochs": 0}],
            "target_images_trained_on": len(pool),
            "baseline": cross_validated_baselines(own, labels, folds),
        }
        add_tag_scores(findings, tagged, fitted.thresholds, context.rng("interval"))
        add_tag_mistakes(findings, tagged, features, pool)
        add_suspects(findings, images, features)
        if "average_precision" in findings.metrics:
            _add_learning_curve(findings, fitter, tagged, features, folds, context.rng("curve"))

    if reader:
        model = reader.predictor(fitted, findings)
    else:
        model = AttributePredictor(context.backbones.for_export(None), images.attribute_names)
        model.set_members([(fitted.kernel, fitted.bias)])
    return Outcome(
        model, TrainingRecord(frozenset(images.digests[rows])), findings, closed_form=True
    )


def _add_learning_curve(
    findings: Findings,
    fitter: TagFitter,
    tagged: Tagged,
    features: np.ndarray,
    folds: Sequence[Fold],
    rng: np.random.Generator,
) -> None:
    """The same held-out images, scored after learning from fewer."""
    full, curve = float(np.mean([len(fold.train) for fold in folds])), []
    for size in (round(share * full) for share in _CURVE_SHARES if share * full >= 4):
        models = [fitter.model(rng.permutation(fold.train)[:size]) for fold in folds]
        scores = [m.probabilities(features[f.held_out]) for m, f in zip(models, folds, strict=True)]
        precisions = average_precisions(tagged.labels, np.concatenate(scores))
        curve.append((float(size), float(np.nanmean(precisions))))
    curve.append((full, findings.metrics["average_precision"]))
    add_learning_curve(findings, curve, "Training images", "Average precision, %")
