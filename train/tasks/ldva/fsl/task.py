"""The few-shot task and its data."""

from __future__ import annotations

from typing import TYPE_CHECKING

from input_pipelines import splits
from input_pipelines.image_set import TEST, TRAIN, VALIDATION, ImageSet
from keras_attr.errors import InputError, first_few
from train.experiment.data import Data, no_images, open_target
from train.experiment.request import Request
from train.recipes import Recipes, accurate, paper, tuned
from train.recipes.fields import FewShotRecipe
from train.tasks.ldva.fsl.episodes import episode_source, episode_trials
from train.tasks.ldva.fsl.unlabelled import with_unlabelled
from train.tasks.task import Needs, Task, needs_closed_form

if TYPE_CHECKING:
    from train.experiment.context import RunContext
    from train.experiment.outcome import Outcome


class FewShot(Task[FewShotRecipe]):
    name = "fsl"
    recipes = Recipes(tuned.few_shot, accurate.few_shot, paper.few_shot)
    needs = Needs(published_class_split=True, takes_unlabelled=True, takes_words=True)

    def load(self, request: Request, recipe: FewShotRecipe) -> Data:
        if not request.dataset:
            return no_images(request, fewest_names=2)
        images = open_target(request)
        if images.own_split and not request.splits:
            images = splits.without_stray_classes(images)
        if _in_closed_form(images, recipe):
            images = splits.for_cross_validation(images)
        else:
            images = _with_three_splits(images, request, recipe)
        if len(images.classes_in(images.rows(TRAIN))) < 2:
            raise InputError(
                f"Few-shot training needs two classes, and {images.name} gives fewer: "
                f"{first_few(images.classes)}. If the classes lie one folder further down, give "
                "that folder; if they are in the files' names, add --labels-from-names."
            )
        most_unlabelled = recipe.most_unlabelled if _in_closed_form(images, recipe) else 0
        if request.unlabelled and not most_unlabelled:
            raise needs_closed_form("--unlabelled")
        if request.asks_for_words and not _in_closed_form(images, recipe):
            raise needs_closed_form("Using words")
        data = with_unlabelled(images, request, most_unlabelled)
        if not recipe.shrink_episodes:
            # Without a test split, episodes are drawn within the folds of a cross-validation.
            trial, *_ = episode_trials(data.target, request.seed) or [data.target]
            source = episode_source(trial, TEST)
            source.require(max(recipe.ways), max(recipe.shots), recipe.queries)
        return data

    def run(self, context: RunContext[FewShotRecipe], data: Data) -> Outcome:
        from train.tasks import names_alone
        from train.tasks.ldva.fsl import closed_form, run

        if not context.request.dataset:
            return names_alone.classes(context)
        way = closed_form if _in_closed_form(data.listed, context.recipe) else run
        return way.run(context, data)


def _in_closed_form(images: ImageSet, recipe: FewShotRecipe) -> bool:
    holds_out_classes = recipe.hold_out == "classes" or len(splits.novel_classes(images, TEST))
    return recipe.fits_in_closed_form(len(images)) and not holds_out_classes


def _with_three_splits(images: ImageSet, request: Request, recipe: FewShotRecipe) -> ImageSet:
    by_class = recipe.hold_out == "classes"
    has_new_classes = len(splits.novel_classes(images, TEST)) > 0
    if not (request.splits or images.own_split) and by_class != has_new_classes:
        # The data's own split holds out the other thing.
        images = splits.cleared(images)
        images = splits.by_class(images, request.seed) if by_class else images
    if images.rows("").size or not images.rows(VALIDATION).size:
        images = splits.with_validation(images, request.seed)
    return images
