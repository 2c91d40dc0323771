"""The few-shot task and its data."""

import dataclasses

from input_pipelines import splits
from input_pipelines.for_fitting import dataset_of
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet
from keras_attr.errors import InputError, first_few
from keras_attr.kinds import KINDS
from train.experiment.context import RunContext
from train.experiment.data import Data, cautiously_grouped, no_images, open_target
from train.experiment.outcome import Outcome
from train.experiment.reader import Reader
from train.experiment.request import Needs, Request
from train.fitting import closed_form, names_alone
from train.papers import recipe as paper
from train.papers.ldva.fsl.episodes import episode_source
from train.papers.settings import FewShotRecipe
from train.recipes import Recipes
from train.recipes.fields import ClassSettings
from train.tasks import accurate, tuned
from train.tasks.task import Task, needs_closed_form
from train.tasks.unlabelled import with_unlabelled


class FewShot(Task[FewShotRecipe]):
    name = "fsl"
    recipes = Recipes(tuned.few_shot, accurate.few_shot, paper.few_shot)
    needs = Needs(published_class_split=True, takes_unlabelled=True, takes_words=True)
    closed_form_settings = ClassSettings

    def load(self, request: Request, recipe: FewShotRecipe) -> Data:
        if not request.dataset:
            return no_images(request, fewest_names=2)
        images = open_target(request)
        if images.has_user_split and not request.splits:
            images = splits.without_stray_classes(images)
        holds_out_classes = recipe.hold_out == "classes" or len(splits.novel_classes(images, TEST))
        is_closed_form = recipe.fits_in_closed_form(len(images)) and not holds_out_classes
        if is_closed_form:
            images = splits.for_cross_validation(images)
        else:
            images = _with_three_splits(cautiously_grouped(images), request, recipe)
        if len(images.classes_in(images.rows(TRAIN))) < 2:
            raise InputError(
                f"Few-shot training needs two classes, and {images.name} gives fewer: "
                f"{first_few(images.classes)}. If the classes lie one folder further down, give "
                "that folder; if they are in the files' names, add --labels-from-names. If all "
                "are good parts, --task defects finds the bad ones."
            )
        most_unlabelled = recipe.most_unlabelled if is_closed_form else 0
        if request.unlabelled and not most_unlabelled:
            raise needs_closed_form("--unlabelled")
        if request.asks_for_words and not is_closed_form:
            raise needs_closed_form("Using words")
        data = with_unlabelled(images, request, most_unlabelled)
        if not (is_closed_form or recipe.shrink_episodes):
            if not len(splits.novel_classes(images, TEST)):
                raise InputError(
                    "Episodes test the model on new classes. Add --set hold_out=classes."
                )
            source = episode_source(data.target, TEST)
            source.require(max(recipe.ways), max(recipe.shots), recipe.queries)
        return dataclasses.replace(data, closed_form=is_closed_form)

    def run(self, context: RunContext[FewShotRecipe], data: Data) -> Outcome:
        if data.closed_form:
            return (
                _in_closed_form(context, data) if len(data.listed) else names_alone.classes(context)
            )
        from train.papers.context import TrainingContext
        from train.papers.ldva.fsl.run import run

        return run(TrainingContext.of(context), data)


def _in_closed_form(context: RunContext[FewShotRecipe], data: Data) -> Outcome:
    names = data.target.classes
    reader = Reader(context) if context.recipe.words else None
    pile = dataset_of(data.unlabelled) if data.unlabelled else None
    dataset = dataclasses.replace(dataset_of(data.target), unlabelled=pile)
    texts = reader.classes(names) if reader else None
    return closed_form.run(context, KINDS["classes"], dataset, reader, texts)


def _with_three_splits(images: ImageSet, request: Request, recipe: FewShotRecipe) -> ImageSet:
    by_class = recipe.hold_out == "classes"
    has_new_classes = len(splits.novel_classes(images, TEST)) > 0
    if not (request.splits or images.has_user_split) and by_class != has_new_classes:
        # The data's own split holds out the other thing.
        images = splits.cleared(images)
        images = splits.by_class(images, request.seed) if by_class else images
    if images.rows("").size or not images.rows(VALIDATION).size:
        images = splits.with_validation(images, request.seed)
    return images
