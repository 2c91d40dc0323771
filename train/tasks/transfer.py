"""The attribute transfer task and its data."""

import dataclasses

import numpy as np

from input_pipelines import splits
from input_pipelines.for_fitting import dataset_of
from input_pipelines.image_set import SOURCE, TEST, TRAIN, VALIDATION, ImageSet
from keras_attr.core.labels import UNKNOWN
from keras_attr.errors import InputError
from keras_attr.kinds import KINDS
from train.experiment.context import RunContext
from train.experiment.data import Data, cautiously_grouped, no_images, open_source, open_target
from train.experiment.outcome import Outcome
from train.experiment.reader import Reader
from train.experiment.request import Needs, Request
from train.fitting import closed_form, names_alone
from train.papers import recipe as paper
from train.papers.settings import TransferRecipe
from train.papers.transfer.methods import DEFAULT_ALONE, DEFAULT_METHOD, METHODS
from train.recipes import Recipes
from train.recipes.fields import TagSettings
from train.tasks import accurate, tuned
from train.tasks.task import Task, needs_closed_form

_FEWEST_IMAGES = 4


class Transfer(Task[TransferRecipe]):
    name = "transfer"
    recipes = Recipes(tuned.transfer, accurate.transfer, paper.transfer)
    needs = Needs(
        "ignored",
        "ignored",
        table="attributes",
        sources="any",
        takes_words=True,
        kind="tags",
        methods=tuple(METHODS),
    )
    closed_form_settings = TagSettings

    def complete(self, request: Request) -> None:
        request.method = request.method or (DEFAULT_METHOD if request.source else DEFAULT_ALONE)
        if METHODS[request.method].other_domains and not request.source:
            raise InputError(
                f"{request.method} needs --source: domains with plenty of labels. "
                "Without any, use --method target-only."
            )

    def load(self, request: Request, recipe: TransferRecipe) -> Data:
        if not request.dataset:
            return no_images(request, fewest_names=1)
        target = open_target(request, keep_splits=False)
        if _in_closed_form(target, request, recipe):
            return Data(splits.for_cross_validation(target), closed_form=True)
        if request.asks_for_words:
            raise needs_closed_form("Using words")
        source, train, validation, test = recipe.target_split
        shares = {TEST: test, VALIDATION: validation, SOURCE: source, TRAIN: train}
        shares = {split: share for split, share in shares.items() if share}

        def dealt(images: ImageSet) -> ImageSet:
            return splits.by_group(images, shares, request.seed, use_labels=False)

        target = dealt(cautiously_grouped(target))
        if target.has_user_split and source and not request.splits:
            part = {SOURCE: source / (source + train), TRAIN: train / (source + train)}
            target = splits.by_group(target, part, request.seed, target.rows(TRAIN), False)
        if not target.rows(VALIDATION).size:
            part = {
                VALIDATION: validation / (validation + train),
                TRAIN: train / (validation + train),
            }
            target = splits.by_group(
                target, part, request.seed, target.rows(TRAIN), use_labels=False
            )
        for split in (TRAIN, VALIDATION):
            if (
                target.attributes is None
                or (target.attributes[target.rows(split)] == UNKNOWN).all()
            ):
                raise InputError(
                    f"{target.name} has too few labelled images: none is left for {split}."
                )
        method = METHODS[request.method or ""]
        if method.own_domain and not method.other_domains and len(target.attribute_names) < 2:
            raise InputError(f"{request.method} needs a second attribute to transfer from.")

        sources: list[ImageSet] = []
        for name in request.source:
            images = splits.cleared(open_source(request, name))
            rows = dealt(images).rows(SOURCE) if source else np.arange(len(images))
            images = splits.without_held_out(images.take(rows), target, VALIDATION, TEST)
            if not len(images):
                raise InputError(f"{name} has too few images to serve as a source.")
            # Two folders may share their last component, and tables go by name.
            taken = images.name in (target.name, *(other.name for other in sources))
            images = dataclasses.replace(images, name=name if taken else images.name)
            sources.append(images.with_splits(np.full(len(images), SOURCE, object)))
        return Data(target, tuple(sources))

    def run(self, context: RunContext[TransferRecipe], data: Data) -> Outcome:
        if data.closed_form:
            if not len(data.listed):
                return names_alone.tags(context)
            return _run_in_closed_form(context, data)
        from train.papers.context import TrainingContext
        from train.papers.transfer.run import run

        return run(TrainingContext.of(context), data)


def _in_closed_form(target: ImageSet, request: Request, recipe: TransferRecipe) -> bool:
    """Whether the run is fitted in closed form. The methods that transfer never are."""
    if not recipe.fits_in_closed_form(len(target)) or request.method != DEFAULT_ALONE:
        return False
    if len(set(target.groups[target.splits != TEST])) < _FEWEST_IMAGES:
        raise InputError(
            f"{target.name} has too few labelled images: tags need {_FEWEST_IMAGES} distinct ones."
        )
    return True


def _run_in_closed_form(context: RunContext[TransferRecipe], data: Data) -> Outcome:
    reader = Reader(context) if context.recipe.words else None
    by_attention = context.recipe.word_classifiers == "attention"
    texts = reader.tags(data.target.attribute_names, by_attention) if reader else None
    return closed_form.run(context, KINDS["tags"], dataset_of(data.target, "tags"), reader, texts)
