"""A run in closed form, for any kind of model: fit it, and report."""

import dataclasses
import logging

from keras_attr import recipes
from keras_attr.core.dataset import Dataset
from keras_attr.core.fit import fit
from keras_attr.core.kind import Kind
from keras_attr.core.model import FeaturePipeline
from keras_attr.core.report import findings_of
from keras_attr.core.steps import Step
from keras_attr.core.training import USUAL_PARTS, FitRecipe, Texts
from keras_attr.preprocessing.contrast import Levels
from keras_attr.publishing import can_teach_again, parts_of_lessons
from train.experiment.context import RunContext
from train.experiment.encoders import open_encoder
from train.experiment.outcome import Outcome
from train.experiment.reader import Reader
from train.recipes.fields import Recipe

_LOG = logging.getLogger(__name__)


def run(
    context: RunContext[Recipe],
    kind: Kind,
    dataset: Dataset,
    reader: Reader | None = None,
    texts: Texts | None = None,
) -> Outcome:
    result = fit(dataset, kind, fit_recipe(context, kind, dataset.levels, reader, texts))
    with context.timed("score"):
        return Outcome(result.model, findings_of(result, kind))


def fit_recipe(
    context: RunContext[Recipe],
    kind: Kind,
    levels: Levels | None,
    reader: Reader | None = None,
    texts: Texts | None = None,
) -> FitRecipe:
    recipe, request = context.recipe, context.request
    with context.timed("prepare"):
        encoder = open_encoder(recipe, context.seed("backbone"), request.cache)
    size = "" if kind.amounts else f" at {recipe.image_size} px"  # Those kinds choose their own.
    _LOG.info(
        "The recipe is %s. The backbone is %s%s, in %s.",
        *(request.recipe, recipe.backbone, size, encoder.precision),
    )
    pipeline = FeaturePipeline(encoder, reader.second if reader else None, levels)
    parts = getattr(recipe, "parts", USUAL_PARTS)
    keys = [
        field.name for field in dataclasses.fields(kind.settings) if hasattr(recipe, field.name)
    ]
    return FitRecipe(
        pipeline,
        parts=parts_of_lessons(context.served, pipeline, parts) if context.served else parts,
        policy=request.policy,
        texts=texts,
        settings=kind.settings(**{key: getattr(recipe, key) for key in keys}),
        seed=request.seed,
        parts_seed=context.seed("closed form"),
        refit=recipe.refit,
        cache=recipe.cache_features,
        timed=context.timed,
        steps=_steps(context, kind, has_words=reader is not None),
        log=context.board.scalars,
        name=request.recipe,
        keeps_pictures=bool(recipe.kept_examples),
    )


def _steps(context: RunContext[Recipe], kind: Kind, has_words: bool) -> list[Step]:
    """The recipe's steps, but for those that would lose the served version's lessons."""
    recipe, served = context.recipe, context.served
    reader = recipe.reader if recipe.second_backbone and not has_words else None
    steps = list(recipes.steps_for(kind, reader, recipe.adapter_epochs))
    if "words" in context.request.overrides:
        steps = [step for step in steps if step.name != recipes.NAMES]
    if not (served and (served.manifest.taught or served.support.descriptions)):
        return steps
    needed = {recipes.SECOND_BACKBONE: "reader" in served.manifest.encoders}
    needed[recipes.NAMES] = bool(served.manifest.words)
    is_free = can_teach_again(served, context.request.cache)
    return [
        step._replace(is_required=needed.get(step.name, False))
        for step in steps
        if is_free or needed.get(step.name)
    ]
