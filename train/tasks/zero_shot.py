"""The zero-shot task and its data."""

import dataclasses
import logging

from input_pipelines import splits
from input_pipelines.for_fitting import dataset_of
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet
from keras_attr.errors import InputError
from keras_attr.kinds import KINDS
from keras_attr.kinds.zero_shot.fit import DescribedClasses
from train.experiment.context import RunContext
from train.experiment.data import Data, cautiously_grouped, class_table, open_target
from train.experiment.outcome import Outcome
from train.experiment.reader import Reader
from train.experiment.request import Needs, Request
from train.fitting import closed_form
from train.papers import recipe as paper
from train.papers.settings import ZeroShotRecipe
from train.recipes import Recipes
from train.recipes.fields import DescriptionSettings
from train.tasks import accurate, tuned
from train.tasks.task import Task

_LOG = logging.getLogger(__name__)


class ZeroShot(Task[ZeroShotRecipe]):
    name = "gzsl"
    recipes = Recipes(tuned.zero_shot, accurate.zero_shot, paper.zero_shot)
    needs = Needs(table="classes", published_class_split=True, takes_words=True, kind="zero_shot")
    closed_form_settings = DescriptionSettings

    def load(self, request: Request, recipe: ZeroShotRecipe) -> Data:
        if not request.dataset:
            raise InputError("--task gzsl needs a DATASET. For names alone, leave --task out.")
        images = open_target(request)
        if recipe.fits_in_closed_form(len(images)):
            images = _for_closed_form(images)
            _check_class_vectors(images, recipe)
            return Data(images, closed_form=True)
        has_unseen = len(splits.novel_classes(images, TEST)) > 0
        if images.has_user_split and not has_unseen:
            _LOG.info("The test split has no unseen class, so whole classes are added to it.")
        elif request.attributes and not request.splits and not has_unseen:
            # A plain classification set, whose own split holds out no class.
            images = splits.cleared(images)
        images = splits.for_zero_shot(cautiously_grouped(images), request.seed)
        _check_class_vectors(images, recipe)
        return Data(images)

    def run(self, context: RunContext[ZeroShotRecipe], data: Data) -> Outcome:
        if data.closed_form:
            images = data.target
            reader = Reader(context) if context.recipe.words else None
            dataset = dataclasses.replace(dataset_of(images), class_attributes=class_table(images))
            texts = reader.described(images) if reader else None
            return closed_form.run(context, KINDS["zero_shot"], dataset, reader, texts)
        from train.papers.context import TrainingContext
        from train.papers.ldva.gzsl.run import run

        return run(TrainingContext.of(context), data)


def _for_closed_form(images: ImageSet) -> ImageSet:
    images = splits.for_cross_validation(images)
    photographed = len(images.classes_in(images.rows(TRAIN, VALIDATION)))
    if photographed < 3:
        raise InputError(
            f"{images.name} has training photographs of {photographed} classes. Zero-shot needs 3: "
            "two to learn from while another is held out."
        )
    return images


def _check_class_vectors(images: ImageSet, recipe: ZeroShotRecipe) -> None:
    """Applying each stage's transform shows a table's faults before any training."""
    stages = [(TRAIN,), (TRAIN, VALIDATION), (TRAIN, VALIDATION, TEST)][: 3 if recipe.refit else 2]
    transforms = [
        DescribedClasses.fit(
            class_table(images), images.labels[images.rows(*known)], recipe.class_vectors
        ).transform
        for known in stages
    ]
    table, scored, exported = images.class_attributes or {}, transforms[1], transforms[-1]
    if problem := exported.dead_classes(table):
        raise InputError(f"{problem} Add an attribute that tells the classes apart.")
    if problem := scored.dead_classes(table):
        _LOG.warning("%s This lowers the scores, but does not affect the exported model.", problem)
    _LOG.info("%s", scored.describe())
