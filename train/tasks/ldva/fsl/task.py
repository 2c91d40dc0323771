"""The few-shot task and its data."""

from __future__ import annotations

from typing import TYPE_CHECKING

from input_pipelines import splits
from input_pipelines.image_set import TEST, TRAIN, VALIDATION
from keras_attr.errors import InputError, first_few
from train.experiment.data import Data, open_target
from train.experiment.request import Request
from train.recipes import Recipes, accurate, paper, tuned
from train.recipes.fields import FewShotRecipe
from train.tasks.ldva.fsl.episodes import episode_source
from train.tasks.task import Needs, Task

if TYPE_CHECKING:
    from train.experiment.context import RunContext
    from train.experiment.outcome import Outcome


class FewShot(Task[FewShotRecipe]):
    name = "fsl"
    recipes = Recipes(tuned.few_shot, accurate.few_shot, paper.few_shot)
    needs = Needs(published_class_split=True)

    def load(self, request: Request, recipe: FewShotRecipe) -> Data:
        images = open_target(request)
        by_class = recipe.hold_out == "classes"
        has_new_classes = len(splits.novel_classes(images, TEST)) > 0
        if images.own_split and not request.splits:
            images = splits.without_stray_classes(images)
        elif not request.splits and by_class != has_new_classes:
            # The data's own split holds out the other thing.
            images = splits.cleared(images)
            images = splits.by_class(images, request.seed) if by_class else images
        if images.rows("").size or not images.rows(VALIDATION).size:
            images = splits.with_validation(images, request.seed)
        if len(images.classes_in(images.rows(TRAIN))) < 2:
            raise InputError(
                f"Few-shot training needs two classes, and {images.name} gives fewer: "
                f"{first_few(images.classes)}. If the classes lie one folder further down, give "
                "that folder; if they are in the files' names, add --labels-from-names."
            )
        data = Data(images)
        if not recipe.shrink_episodes:
            source = episode_source(data.target, TEST)
            source.require(max(recipe.ways), max(recipe.shots), recipe.queries)
        return data

    def run(self, context: RunContext[FewShotRecipe], data: Data) -> Outcome:
        from train.tasks.ldva.fsl.run import run

        return run(context, data)
